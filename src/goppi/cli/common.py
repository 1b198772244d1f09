"""What every command shares: the workspace, safe printing, JSON and exit codes."""

import contextlib
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click
import msgspec

from goppi.core.errors import ConfigError, GoppiError, NoWorkspace, Problem, ProviderError, Refused, UsageError
from goppi.core.masking import Masker
from goppi.core.text import one_line, printable

if TYPE_CHECKING:
    from goppi.api.harness import Harness
    from goppi.core.policy import Policy

FAILED, BAD_USAGE, INCOMPLETE = 1, 2, 3

_COLOURS = {"error": "red", "warning": "yellow", "note": "cyan"}


def _remember_json(context: click.Context, _: click.Parameter, value: bool) -> bool:
    context.meta["goppi.json"] = value
    return value


json_option = click.option("--json", "as_json", is_flag=True, callback=_remember_json, help="Print JSON.")


def named_workspace() -> str | None:
    """What `-w` named, wherever it stood."""
    return click.get_current_context().meta.get("goppi.workspace")


def open_harness(*, trust: bool = False, strict: bool = True, needs_project: bool = False) -> "Harness":
    """Only a command that has to run the project's code may `trust` it.

    Outside any project, the defaults and the user's own workspace apply, unless the command `needs_project`.
    """
    from goppi.api.harness import Harness
    from goppi.workspace.untrusted import UNTRUSTED, ignores_parts

    if trust:
        trust_project(named_workspace())
    harness = Harness.load(named_workspace(), trust=trust, strict=strict)
    if needs_project and not harness.place.is_project:
        raise NoWorkspace
    if ignores_parts(harness.policy):
        say(f"goppi: {UNTRUSTED}", err=True, fg="yellow")
    return harness


def open_for_answering() -> "Harness":
    """An answer has to reach the project's own store, and only a trusted project may name one."""
    from goppi.hosts.registry import HOSTS
    from goppi.workspace.loading import load_policy
    from goppi.workspace.untrusted import ignores_store

    # A slip in the policy must not lock a person out of the ticket that would fix it.
    return open_harness(trust=ignores_store(load_policy(named_workspace(), hosts=HOSTS)), strict=False)


def trust_project(workspace: str | Path | None) -> None:
    """Says so, unless it was trusted before."""
    from goppi.workspace import places

    if notice := places.trust_to_run(places.locate(workspace), os.environ):
        say(f"goppi: {notice}", err=True)


def policy_as_written(workspace: str) -> "Policy":
    """To look at, and never to run."""
    from goppi.hosts.registry import HOSTS
    from goppi.workspace.loading import load_policy
    from goppi.workspace.untrusted import unfetched_packs

    policy = load_policy(workspace, hosts=HOSTS, as_written=True)
    print_problems(unfetched_packs(policy.problems), err=True)
    return policy


def say(text: object = "", *, err: bool = False, **style: Any) -> None:
    """Prints anything as plain text. `style` is as for `click.style`, and applies only on a terminal."""
    click.secho(printable(text), err=err, **style)


def print_json(value: object) -> None:
    click.echo(msgspec.json.format(msgspec.json.encode(value, enc_hook=str), indent=2))


def width(text: str) -> int:
    """Columns on a terminal, where Korean takes two for each character."""
    return sum(
        2 if unicodedata.east_asian_width(each) in "WF" else 0 if unicodedata.combining(each) else 1 for each in text
    )


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    cells = [list(header), *([one_line("" if cell is None else str(cell)) for cell in row] for row in rows)]
    widths = [max(width(row[column]) for row in cells) for column in range(len(header))]
    for number, row in enumerate(cells):
        padded = (cell + " " * (room - width(cell)) for cell, room in zip(row, widths, strict=True))
        say("  ".join(padded).rstrip(), bold=number == 0)


def short_path(path: object) -> str:
    return str(path).removeprefix(f"{os.getcwd()}/")


def print_problems(problems: Iterable[Problem], *, err: bool = False) -> None:
    for problem in problems:
        where = short_path(problem.file) + (f":{problem.line}" if problem.line else "")
        label = click.style(problem.severity, fg=_COLOURS[problem.severity], bold=True)
        message = re.sub(rf"(?<![\w/:]){re.escape(os.getcwd())}/", "", problem.message)
        click.echo(f"{printable(where)}: {label}: {printable(message)}", err=err)


@contextlib.contextmanager
def reporting_errors() -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        print_problems(dict.fromkeys(error.problems), err=True)
        raise SystemExit(BAD_USAGE) from None
    except KeyboardInterrupt:
        from goppi.system.processes import end_running_processes

        end_running_processes()
        _fail("interrupted.", INCOMPLETE)
    except BrokenPipeError:
        raise
    except OSError as error:
        where = f"{short_path(error.filename)}: " if error.filename else ""
        _fail(f"{where}{error.strerror or error}", BAD_USAGE)
    except UnicodeEncodeError:
        _fail("Some of the text given is not UTF-8. Set the terminal to UTF-8.", BAD_USAGE)
    except GoppiError as error:
        is_incomplete = isinstance(error, ProviderError)
        _fail(str(error), FAILED if isinstance(error, Refused) else INCOMPLETE if is_incomplete else BAD_USAGE)


def _fail(message: str, exit_code: int) -> NoReturn:
    message = Masker().text(message)
    say(f"goppi: {message}", err=True)
    if exit_code != BAD_USAGE and click.get_current_context().meta.get("goppi.json"):
        print_json({"error": message})
    raise SystemExit(exit_code) from None


def json_object(text: str) -> dict[str, Any]:
    try:
        return msgspec.json.decode(text, type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise UsageError(
            f"""The arguments must be one JSON object, such as '{{"to": "a@example.com"}}': {error}"""
        ) from None
