"""The scripts of package.json, with their pre and post steps, in each workspace that a command names."""

import functools
import glob
import itertools
import os.path
import re
import shlex
from collections.abc import Sequence

from goppi.shell.arguments import Arguments
from goppi.shell.call import Call
from goppi.shell.file_texts import FileText
from goppi.shell.started.files import nearest, opened, peek
from goppi.shell.values import is_known
from goppi.shell.workspaces import (
    MAX_WORKSPACES,
    ScriptRequest,
    package_of,
    request_to_package_manager,
    request_to_task_runner,
    scripts_meant,
    wanted_packages,
    workspace_patterns,
)


def follow_package_manager(call: Call) -> None:
    request = request_to_package_manager(call.name, call.arguments.words)
    if call.name == "bun" and request.names and re.search(r"\.[cm]?[jt]sx?$", request.names[0]):
        from goppi.shell.analyzers.code import follow_file

        follow_file(call, request.names[0])
    else:
        _run_in_each(call, request)


def follow_script_runner(call: Call) -> None:
    """`npm-run-all clean "build:*"`, and its short forms."""
    for task in Arguments(call.arguments.words, ("--max-parallel", "--npm-path")).operands:
        name, *rest = task.split() or [""]
        _run_in_each(call, ScriptRequest([name], arguments=[word for word in rest if word != "--"]))


def follow_concurrently(call: Call) -> None:
    """Its `npm:build` is short for `npm run build`."""
    for word in call.arguments.operands:
        if found := re.match(r"(?:npm|pnpm|yarn|bun):(\S+)", word):
            _run_in_each(call, ScriptRequest([found[1]]))


def follow_workspace_runner(call: Call) -> None:
    _run_in_each(call, request_to_task_runner(call.name, call.arguments.words))


def follow_node(call: Call) -> None:
    arguments = Arguments(call.arguments.words, ("--run",), 0)
    _run_in_each(call, ScriptRequest(arguments.values("--run"), arguments=arguments.operands, has_steps=False))


def _run_in_each(call: Call, request: ScriptRequest) -> None:
    if not request.names:
        return
    own = nearest(call, "package.json")
    for path in _workspaces(call, request.wanted) if request.wanted else [own] if own else []:
        package = package_of(peek(call, path) or "")
        if not (found := scripts_meant(package, request)) or (text := opened(call, path)) is None:
            continue
        call.shell.reading.built.update(f"{os.path.dirname(path)}/{each}" for each in package.products)
        for name in found:
            for step in (f"pre{name}", name, f"post{name}") if request.has_steps else (name,):
                if step in package.scripts:
                    given = [
                        shlex.quote(word) if is_known(word) else word for word in request.arguments if step == name
                    ]
                    scope = call.scope.new_shell()
                    scope.cwd = os.path.dirname(path)
                    line = " ".join([package.scripts[step].replace("\n", "; "), *given])
                    call.run_in(FileText(line, text.file, _line_of(step, text)), scope, call.stdin)


def _line_of(script: str, text: str) -> int:
    key = re.compile(rf'"{re.escape(script)}"\s*:').search(text, max(text.find('"scripts"'), 0))
    return text.count("\n", 0, key.start() if key else 0) + 1


def _workspaces(call: Call, wanted: Sequence[str]) -> list[str]:
    """The package.json of each workspace that is wanted."""
    folder = call.scope.cwd if is_known(call.scope.cwd) and not call.scope.remote else "/"
    read = functools.partial(peek, call)
    while folder != "/" and not (patterns := workspace_patterns(folder, read)):
        folder = os.path.dirname(folder)
    if folder == "/":
        return []
    # `**` would lead through every dependency.
    shallow = [each.replace("**", stars) for each in patterns for stars in ("*", "*/*") if not each.startswith("!")]
    found = (
        path for each in dict.fromkeys(shallow) for path in glob.iglob(f"{glob.escape(folder)}/{each}/package.json")
    )
    paths = set(map(os.path.normpath, itertools.islice(found, MAX_WORKSPACES)))
    return wanted_packages(paths, wanted, call.scope.cwd, read)
