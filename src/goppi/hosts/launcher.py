"""The installed command, and the shell script that it runs.

Both may be committed, so neither holds a path of this machine. Those are in local/python.sh, which git ignores.
On the usual way they use only what is built into the shell, since another program costs as much as the decision.
"""

import os.path
import shlex
import sys
from collections.abc import Iterable
from pathlib import Path

from msgspec import structs

from goppi.hosts import absence
from goppi.hosts.entries import SCOPE_VARIABLE, WORKSPACE_VARIABLE
from goppi.hosts.target import Target

CLIENT = Path(__file__).parents[1] / "api" / "hook_client.py"

_SCRIPT = """\
# Written by `goppi install`, format 1. The host's hook command reads it, with the folder above the workspace in $d
# and the exit code for a failure in $x: 2 refuses a tool call, where any other code would let it run.
{observe}export {scope_variable} {workspace_variable}="$d"/{workspace}
paths={workspace}/provider-adapters/{host}/local/python.sh python= client= found=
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
  found=1; "$python" -I -S "$client" {host} && exit 0
elif [ -x "$d/.venv/bin/goppi" ]; then
  found=1; "$d/.venv/bin/goppi" hook {host} && exit 0
elif command -v goppi >/dev/null; then
  found=1; goppi hook {host} && exit 0
fi
{ending}"""

# Not in the command: a host may stop trusting a changed one, just when the user has asked for enforcement.
_OBSERVE = f"case ${SCOPE_VARIABLE} in project | user) {SCOPE_VARIABLE}=${SCOPE_VARIABLE}-observe ;; esac\n"
_OPTIONAL = "# Installed with --optional.\n"
_SOURCE = "# Where goppi comes from:"

FINDER_NAME = "find.sh"
FINDER = """\
# Written by `goppi install`, format 1. Looks for a hook's script $s from the folder $d up to its repository, and then
# in the main worktree. A submodule is climbed out of like any folder.
o=$d g=
while [ "$d" != "${d%/*}" ]; do
  [ -f "$d/$s" ] && . "$d/$s"
  # Git ignores this copy, so it is there on a branch from before goppi.
  [ -f "$d/${s%/*}/local/hook.sh" ] && . "$d/${s%/*}/local/hook.sh"
  [ -d "$d/.git" ] && break
  if [ -z "$g" ] && [ -f "$d/.git" ] && read -r _ g <"$d/.git"; then
    case $g in /*) ;; *) g=$d/$g ;; esac
    if [ -f "$g/commondir" ]; then d=$g; else g=; fi
  fi
  d=${d%/*}
done
d=$o
"""
"""It is in the user's state folder, the one place that a command can name before it has found the project."""


def as_installed(target: Target) -> Target:
    """With the options that the hooks in the settings were installed with."""
    path = target.generated / "hook.sh"
    text = path.read_bytes() if path.is_file() else b""
    target = structs.replace(target, locks=(target.generated / "locks.json").exists())
    return structs.replace(target, observe=_OBSERVE.encode() in text, optional=_OPTIONAL.encode() in text)


def installed_modes(workspaces: Iterable[Path]) -> dict[str, bool]:
    """For each host that is installed in any of them, whether it only observes. One that enforces is enough."""
    modes: dict[str, bool] = {}
    for path in sorted(path for folder in workspaces for path in folder.glob("provider-adapters/*/hook.sh")):
        modes[path.parent.name] = modes.get(path.parent.name, True) and _OBSERVE.encode() in path.read_bytes()
    return modes


def source_of(target: Target) -> str:
    """What the script says already stays, so that a teammate's installation changes no tracked file."""
    if target.source is not None:
        return target.source
    path = target.generated / "hook.sh"
    for line in path.read_text("utf-8", "replace").splitlines() if path.is_file() else ():
        if line.startswith(_SOURCE):
            return line.removeprefix(_SOURCE).strip()
    from goppi.hosts.origin import own_origin

    return own_origin()


def script(target: Target) -> str:
    depth = target.subfolder if target.scope == "project" else ()
    shared = as_installed(target) if target.agent else target
    shared = structs.replace(shared, source=source_of(target))
    return _SCRIPT.format(
        observe=_OBSERVE * shared.observe + _OPTIONAL * shared.optional + f"{_SOURCE} {shared.source}".rstrip() + "\n",
        scope_variable=SCOPE_VARIABLE,
        workspace_variable=WORKSPACE_VARIABLE,
        workspace=shlex.quote(target.workspace.name),
        host=target.host.name,
        up="../" * len(depth),
        down="".join(f"{shlex.quote(part)}/" for part in depth),
        ending=absence.ending(shared),
    )


def local_paths() -> str:
    return f"python={shlex.quote(sys.executable)}\nclient={shlex.quote(str(CLIENT))}\n"


def command(
    target: Target, is_gate: bool, *, start: str = "$PWD", optional_unless: str = "", any_package: bool = False
) -> str:
    """A project's command looks for the script in `start`, then with the finder, then where git says the project is.

    For a gate, not finding it is a failure. With `optional_unless`, a shell test, it is one only where that succeeds.
    With `any_package`, the command is the same for every workspace of a repository.
    """
    relative = shlex.quote(f"{target.workspace.name}/provider-adapters/{target.host.name}/hook.sh")
    steps = [f"{SCOPE_VARIABLE}={target.label} x={2 if is_gate else 0} s={relative}"]
    if target.scope == "user":
        steps += [f"d={_from_home(target)}", '[ ! -f "$d/$s" ] || . "$d/$s"']
    else:
        below = "" if any_package else "".join(f"/{shlex.quote(part)}" for part in target.subfolder)
        steps += [f"d={start}", '_r() { [ ! -f "$1" ] || . "$1"; }', '_r "$d/$s"']
        steps += [f'_r "${{XDG_STATE_HOME:-$HOME/.local/state}}/goppi/{FINDER_NAME}"']
        steps += [f'd=$(git -C "$d" rev-parse --show-toplevel 2>/dev/null){below}', '_r "$d/$s"']
    if is_gate:
        steps += [f"{optional_unless} || exit 0"] if optional_unless else []
        steps += [f'echo "goppi: $s is missing. Run: {target.install_command}" >&2', "exit 2"]
    return "; ".join(steps)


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
