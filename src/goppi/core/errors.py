"""What goes wrong, and where in a user's files it went wrong."""

from collections.abc import Iterable, Mapping
from typing import Literal

from msgspec import Struct


class Location:
    """Where an item was written: its file, its first line and the line of each of its keys."""

    __slots__ = ("file", "key_lines", "line")

    def __init__(self, file: str, line: int = 0, key_lines: Mapping[str, int] | None = None) -> None:
        self.file = file
        self.line = line
        self.key_lines = key_lines or {}

    def of(self, key: str) -> "Location":
        return Location(self.file, self.key_lines.get(key, self.line))

    def problem(self, message: str, severity: "Severity" = "error") -> "Problem":
        return Problem(self.file, self.line, message, severity)

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


Severity = Literal["error", "warning", "note"]


class Problem(Struct, frozen=True):
    """One finding in a file. The message says what is wrong and how to fix it."""

    file: str
    line: int
    message: str
    severity: Severity = "error"

    def __str__(self) -> str:
        return f"{Location(self.file, self.line)}: {self.message}"


class GoppiError(Exception):
    """The root of every error that goppi raises on purpose. Its text is written for the user."""


class UsageError(GoppiError):
    """The caller asked for something that cannot be done as asked."""


class NoWorkspace(UsageError):
    def __init__(self) -> None:
        super().__init__("There is no agent-harness/ here or above. Run `goppi init`, or name one with -w DIR.")


class ConfigError(UsageError):
    """Files do not load. Carries every error found, not only the first."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = list(problems)
        super().__init__("\n".join(map(str, self.problems)))


class ProviderError(GoppiError):
    """The model's provider or the machine failed. The agent is not to blame, so its trial is `error`."""


class QuotaReached(ProviderError):
    """A host's account is used up for now, so further trials would fail in the same way."""


class StoreError(GoppiError):
    """The store cannot be reached, read or written."""


class Refused(GoppiError):
    """The request was understood, and the state of things does not allow it."""


def describe_error(error: BaseException) -> str:
    """goppi's own errors are sentences. Any other comes after its type, and may be too broken to print."""
    try:
        text = str(error)
    except Exception:
        text = ""
    return text if isinstance(error, GoppiError) else f"{type(error).__name__}: {text}".removesuffix(": ")


def raise_on_errors(problems: Iterable[Problem]) -> None:
    if errors := [problem for problem in problems if problem.severity == "error"]:
        raise ConfigError(errors)


def nearest(name: str, valid: Iterable[str], cutoff: float = 0.6) -> str | None:
    import difflib

    matches = difflib.get_close_matches(name, list(valid), n=1, cutoff=cutoff)
    return matches[0] if matches else None


def suggest(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the nearest valid name, or else lists them."""
    names = sorted(valid)
    if match := nearest(name, names):
        return f"Did you mean '{match}'?"
    if not names:
        return "None is defined."
    return f"Use one of: {', '.join(names[:30])}."
