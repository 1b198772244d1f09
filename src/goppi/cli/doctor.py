import os
from typing import TYPE_CHECKING

import click
from msgspec import structs

from goppi.cli.common import FAILED, json_option, open_harness, print_json, print_table, say, short_path
from goppi.cli.hook import HOST_NAME
from goppi.core.text import one_line

if TYPE_CHECKING:
    from goppi.api.undoing import StoreUsage
    from goppi.hosts.target import Scope

_COLOURS = {"ok": "green", "warning": "yellow", "error": "red"}


def _show_snapshots(usage: "StoreUsage") -> None:
    say(f"snapshots ({usage.folder})", bold=True)
    say(f"  {usage.bytes / 1e6:,.1f} of {usage.most_bytes / 1e6:,g} MB, kept for {usage.keep_days:g} days")
    if usage.error:
        say(f"  {usage.error}", fg="yellow")
    for path in usage.not_covered[:20]:
        why = "too many files" if path.endswith("/") else f"over {usage.most_file_bytes / 1e6:,g} MB"
        say(f"  not fully covered: {one_line(short_path(path)) or './'} ({why})", fg="yellow")
    if len(usage.not_covered) > 20:
        say(f"  and {len(usage.not_covered) - 20:,} more; --json lists them", fg="yellow")
    say()


@click.command()
@click.argument("host", type=HOST_NAME, required=False)
@click.option("--scope", type=click.Choice(["project", "user"]), help="By default, wherever goppi is installed.")
@json_option
def command(host: str | None, scope: "Scope | None", as_json: bool) -> None:
    """Send an event through the installed command, look for hooks that would not run, and say what HOST enforces."""
    from goppi.api.hosts import diagnose_hosts
    from goppi.api.resident import resident_pid
    from goppi.api.undoing import store_usage

    harness = open_harness(strict=False)
    usage = (
        None if any(hook.control == "snapshots" for hook in harness.policy.disabled) else store_usage(harness.policy)
    )
    if usage and not as_json:
        _show_snapshots(usage)
    diagnoses = diagnose_hosts(harness.place, host, scope)
    is_healthy, pid = all(each.is_healthy for each in diagnoses), resident_pid(os.environ)
    if as_json:
        hosts = [structs.asdict(each) | {"ok": each.is_healthy} for each in diagnoses]
        print_json({"ok": is_healthy, "hosts": hosts, "resident_pid": pid, "snapshots": usage})
    for diagnosis in () if as_json else diagnoses:
        say(f"{diagnosis.host}, {diagnosis.scope} scope ({short_path(diagnosis.settings)})", bold=True)
        for finding in diagnosis.findings:
            message = finding.message.replace(f"{os.getcwd()}/", "")
            say(f"  {finding.status:8}{finding.check}: {message}", fg=_COLOURS[finding.status])
        say()
        heading = "on this host" if diagnosis.is_healthy else "once the errors are fixed"
        print_table(["hook", heading, ""], [(hook.id, hook.status, hook.why) for hook in diagnosis.hooks])
        say()
    if pid and not as_json:
        say(f"The resident engine is process {pid}. It leaves when idle, and may be ended at any time.")
    if not is_healthy:
        raise SystemExit(FAILED)
