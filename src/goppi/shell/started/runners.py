"""Which programs take what they run from a file of the project."""

import importlib

from goppi.shell.call import Call

_FOLLOWERS = {
    name: (module, function)
    for module, function, names in (
        ("packages", "follow_package_manager", "npm pnpm yarn bun"),
        ("packages", "follow_script_runner", "npm-run-all npm-run-all2 run-s run-p"),
        ("packages", "follow_workspace_runner", "turbo lerna"),
        ("packages", "follow_concurrently", "concurrently"),
        ("packages", "follow_node", "node"),
        ("scripts", "follow_deno", "deno"),
        ("makefiles", "follow_make", "make gmake"),
        ("justfiles", "follow_just", "just"),
    )
    for name in names.split()
}


def follow_runner(call: Call) -> None:
    if call.name in _FOLLOWERS and not call.scope.remote:
        module, function = _FOLLOWERS[call.name]
        follow = getattr(importlib.import_module(f"goppi.shell.started.{module}"), function)
        call.follow_stored(follow, call.name)
