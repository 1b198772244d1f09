from typing import Any

import click

from goppi.cli.common import json_option, open_harness, print_json, print_problems, print_table, say, short_path
from goppi.core.hooks import Hook
from goppi.core.policy import Policy
from goppi.core.spec import to_plain


@click.command()
@click.option("--workspaces", "compares", is_flag=True, help="Compare the workspaces that follow.")
@click.argument("folders", nargs=-1, metavar="[--workspaces A B...]")
@json_option
def command(compares: bool, folders: tuple[str, ...], as_json: bool) -> None:
    """Show the hooks in force, from the defaults, the packs, your own workspace and the project's."""
    if compares or folders:
        from goppi.cli.harnesses import show

        show(folders, as_json)
        return
    harness = open_harness()
    policy = harness.policy
    events = {binding.hook.id: sorted(binding.events) for binding in harness.engine.bindings}
    hooks = [_described(hook, policy) | {"event": events.get(hook.id, ["before_suite"])} for hook in policy.hooks]
    warnings = [problem for problem in policy.problems if problem.severity == "warning"]
    if as_json:
        print_json(
            {
                "workspace": policy.folder,
                "trusted": policy.trusted,
                "version": policy.version,
                "scopes": policy.scopes,
                "hooks": hooks,
                "disabled": [_described(hook, policy) for hook in policy.disabled],
                "tools": {name: to_plain(spec) for name, spec in policy.tools.items()},
                "evaluators": harness.engine.evaluators.ids(),
                "problems": warnings,
            }
        )
        return
    print_table(["hook", "kind", "scope", "mode", "events", "written at"], map(_row, hooks))
    if policy.tools:
        say()
        rows = [
            [name, spec.tier, spec.risk_level, "in part" * bool(spec.preapproved)]
            for name, spec in policy.tools.items()
        ]
        print_table(["tool", "tier", "risk", "preapproved"], rows)
    if policy.disabled:
        say(f"\nSwitched off: {', '.join(hook.id for hook in policy.disabled)}")
    print_problems(warnings)


def _described(hook: Hook, policy: Policy) -> dict[str, Any]:
    where = {"scope": policy.scope_of(hook.at.file), "file": hook.at.file, "line": hook.at.line}
    return to_plain(hook) | {"kind": hook.kind, "mode": hook.mode, "locked": hook.locked} | where


def _row(hook: dict[str, Any]) -> list[str]:
    events = ", ".join(hook["event"]) if len(hook["event"]) < 4 else f"{len(hook['event'])} events"
    where = "built in" if hook["scope"] == "default" else f"{short_path(hook['file'])}:{hook['line']}"
    return [hook["id"], hook["kind"], hook["scope"], hook["mode"] + " (locked)" * hook["locked"], events, where]
