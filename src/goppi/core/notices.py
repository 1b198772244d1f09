"""Where people are told of a hold, as `notify` says it."""

import re
from collections.abc import Mapping
from typing import ClassVar

from goppi.core.spec import Spec

_VARIABLE = re.compile(r"\$\{(\w+)\}|^\$(\w+)$")
_WEB = ("http://", "https://")
_OWN_FORMAT = re.compile(
    r"https://([\w.-]+\.)?(discord(app)?\.com|webhook\.office\.com|logic\.azure\.com|api\.powerplatform\.com"
    r"|chat\.googleapis\.com)[:/]"
)
"""These services' webhooks refuse plain JSON."""


class Notification(Spec, kw_only=True):
    shorthand: ClassVar[str] = "url"

    run: str | None = None
    url: str | None = None
    """A webhook or an Apprise address. `${NAME}` reads an environment variable."""

    def __post_init__(self) -> None:
        if (self.run is None) == (self.url is None):
            raise ValueError("a notification needs either 'run' (a command) or 'url' (an address).")
        if self.url is not None and not re.match(r"\w+://", self.url) and not _VARIABLE.match(self.url):
            raise ValueError("an address starts with a scheme, such as https:// or slack://, or is ${A_VARIABLE}.")

    def address(self, environ: Mapping[str, str]) -> str:
        """Raises `KeyError` for a variable that is unset or empty."""

        def value_of(found: re.Match[str]) -> str:
            if value := environ.get(name := found[1] or found[2], "").strip():
                return value
            raise KeyError(name)

        return _VARIABLE.sub(value_of, self.url or "")

    def secrets(self, environ: Mapping[str, str]) -> list[str]:
        """Whoever has an address can post to it."""
        named = [environ.get(braced or bare, "").strip() for braced, bare in _VARIABLE.findall(self.url or "")]
        return list(filter(None, named or [self.url or ""]))


def needs_apprise(address: str) -> bool:
    return _OWN_FORMAT.match(address) is not None or ("://" in address and not address.startswith(_WEB))
