"""The installed command, and the shell script that it runs.

Both may be committed, so neither holds a path of this machine. Those are in local/python.sh, which git ignores.
They use only what is built into the shell, since any other program would cost as much as the decision.
"""

import os.path
import shlex
import sys
from pathlib import Path

from goppi.hosts.entries import SCOPE_VARIABLE, WORKSPACE_VARIABLE
from goppi.hosts.target import Target

CLIENT = Path(__file__).parents[1] / "api" / "hook_client.py"

_SCRIPT = """\
# Written by `goppi install`, format 1. The host's hook command reads it, with the folder above the workspace in $d
# and the exit code for a failure in $x: 2 refuses a tool call, where any other code would let it run.
{observe}export {scope_variable} {workspace_variable}="$d"/{workspace}
paths={workspace}/provider-adapters/{host}/local/python.sh python= client=
if [ -f "$d/$paths" ]; then
  . "$d/$paths"
else
  # Git ignores that file, so it is only in the worktree in which goppi was installed.
  follow() {{ case $2 in /*) to=$2 ;; *) to=$1/$2 ;; esac; }}
  use() {{ [ -f "$1"/{down}"$paths" ] && . "$1"/{down}"$paths"; }}
  repository=$d/{up}.git
  [ -f "$repository" ] && read -r _ to <"$repository" && follow "$d/{up}." "$to" && repository=$to
  [ -f "$repository/commondir" ] && read -r to <"$repository/commondir" && follow "$repository" "$to" && repository=$to
  main=..
  [ -f "$repository/config" ] && while read -r key _ to; do
    [ "$key" = worktree ] && main=$to # A submodule's files are not beside its repository.
  done <"$repository/config"
  follow "$repository" "$main"
  use "$to" || for link in "$repository"/worktrees/*/gitdir; do
    [ -f "$link" ] && read -r to <"$link" && follow "${{link%/*}}" "${{to%/.git}}" && use "$to" && break
  done
fi
if [ -x "$python" ] && [ -f "$client" ]; then
  "$python" -I -S "$client" {host} && exit 0
elif [ -x "$d/.venv/bin/goppi" ]; then
  "$d/.venv/bin/goppi" hook {host} && exit 0
elif command -v goppi >/dev/null; then
  goppi hook {host} && exit 0
fi
fix='goppi cannot start, so tool calls are refused. A person has to install goppi again and run: {install}'
echo "$fix" >&2
[ "$x" = 2 ] || echo "{{\\"systemMessage\\": \\"$fix\\"}}"
exit "$x"
"""

# Not in the command: a host may stop trusting a changed one, just when the user has asked for enforcement.
_OBSERVE = f"case ${SCOPE_VARIABLE} in project | user) {SCOPE_VARIABLE}=${SCOPE_VARIABLE}-observe ;; esac\n"

# From a linked worktree, once; a submodule is climbed out of like any folder. The link may be relative.
_TO_REPOSITORY = (
    '[ -z "$g" ] && [ -f "$d/.git" ] && read -r _ g <"$d/.git" && '
    'case $g in /*) ;; *) g=$d/$g ;; esac && if [ -f "$g/commondir" ]; then d=$g; else g=; fi'
)


def is_observing(target: Target) -> bool:
    """Whether the hooks in the settings were installed with `--observe`."""
    path = target.generated / "hook.sh"
    return path.is_file() and _OBSERVE.encode() in path.read_bytes()


def script(target: Target) -> str:
    project, top = target.workspace.parent, target.git_root if target.scope == "project" else None
    depth = project.relative_to(top).parts if top else ()
    return _SCRIPT.format(
        observe=_OBSERVE if (is_observing(target) if target.agent else target.observe) else "",
        scope_variable=SCOPE_VARIABLE,
        workspace_variable=WORKSPACE_VARIABLE,
        workspace=shlex.quote(target.workspace.name),
        host=target.host.name,
        up="../" * len(depth),
        down="".join(f"{shlex.quote(part)}/" for part in depth),
        install=target.install_command,
    )


def local_paths() -> str:
    return f"python={shlex.quote(sys.executable)}\nclient={shlex.quote(str(CLIENT))}\n"


def command(target: Target, is_gate: bool, *, start: str = "$PWD", optional_unless: str = "") -> str:
    """A project's command looks for the script from `start` up to the repository, and then in its main worktree.

    Not finding it is a failure. With `optional_unless`, a shell test, it is one only where that test succeeds.
    """
    relative = shlex.quote(f"{target.workspace.name}/provider-adapters/{target.host.name}/hook.sh")
    settings = f"{SCOPE_VARIABLE}={target.label} x={2 if is_gate else 0} s={relative}"
    run = '[ -f "$d/$s" ] && . "$d/$s"'
    if target.scope == "user":
        find = f"d={_from_home(target)}; {run}"
    else:
        climb = f'[ -d "$d/.git" ] && break; {_TO_REPOSITORY}; d=${{d%/*}}'
        find = f'd={start} g=; while [ "$d" != "${{d%/*}}" ]; do {run}; {climb}; done'
    excuse = f"{optional_unless} || exit 0; " if optional_unless else ""
    return f'{settings}; {find}; {excuse}echo "goppi: $s is missing. Run: {target.install_command}" >&2; exit $x'


def _from_home(target: Target) -> str:
    """People keep their own settings in git too."""
    folder, home = target.workspace.parent, target.home.resolve()
    if folder.is_relative_to(home):
        return f"$HOME/{shlex.quote(os.path.relpath(folder, home))}"
    return shlex.quote(str(folder))


def run_command(host: str, is_gate: bool) -> str:
    """For hooks that are given to a host for one run, and are never stored."""
    client = shlex.join([sys.executable, "-I", "-S", str(CLIENT), host])
    # Some hosts take the exit code for a refusal only if words come with it.
    return f"{SCOPE_VARIABLE}=run {client} || {{ echo 'goppi did not answer.' >&2; exit {2 if is_gate else 0}; }}"
