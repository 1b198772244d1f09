"""What code that a model wrote or chose may reach, and running a command within that."""

import contextlib
import functools
import marshal
import os
import py_compile
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct, structs

from goppi.core.names import TRIAL_HOME_SUFFIX
from goppi.core.patterns import is_within
from goppi.core.policy import Policy
from goppi.core.sandboxing import SandboxTerms, absolute
from goppi.system import confinement, toolchains, unix_sockets
from goppi.system.processes import MAX_OUTPUT_BYTES, Finished, run_process

USED_SUFFIX = ".used"
"""After the path of a shell from `as_shell`, names a file that exists once it has confined a command."""

_REFUSED = re.compile(r"Permission denied|Operation not permitted|Read-only file system|EACCES|EPERM", re.IGNORECASE)
_OFFLINE = re.compile(
    r"Network is unreachable|not resolve|name resolution|ENOTFOUND|EAI_AGAIN|ENETUNREACH|dns error|Connection refused"
    r"|(?:n.t|not|Failed to) connect"
)
_NO_SOCKET = re.compile(r"\.sock|socket|\bconnect", re.IGNORECASE)
_VARIABLE = re.compile(r"\b[A-Z][A-Z0-9_]{2,}\b")
_SET_BY_A_SHELL = frozenset({"PWD", "OLDPWD", "SHELL", "SHLVL", "HOSTNAME"})
_LANDLOCK_FOR_SOCKETS = 9
_USERS = "/proc/self/uid_map"

_library_file = functools.cache(confinement.library_file)


class SandboxError(OSError):
    """A command cannot be confined here."""


class Sandbox(Struct, frozen=True, kw_only=True):
    read: tuple[str, ...]
    """Real paths, each with all that is under it."""
    write: tuple[str, ...]
    network: bool
    environ: Mapping[str, str]
    temporary: str
    """A folder that it can write to."""
    closed: tuple[str, ...] = ()
    """What stays unreadable when a folder around it is opened."""
    read_only: tuple[str, ...] = ()
    """What stays unchanged inside a folder under `write`, where Linux gives a process mounts of its own."""
    sockets: tuple[str, ...] | None = None
    """The Unix sockets that it reaches, and folders of them. None for all."""
    changeable: tuple[str, ...] = ()
    """If any, no mode or time changes elsewhere, and /dev/shm is its own unless it is here. This too takes mounts."""
    withheld: frozenset[str] = frozenset()
    """The names of the caller's variables that it does not get."""

    def reading(self, paths: Iterable[str]) -> "Sandbox":
        return structs.replace(self, read=(*self.read, *opened(paths, self.closed)))

    def allows(self, path: str, *, to_write: bool) -> bool:
        real = os.path.realpath(path)
        return any(is_within(real, each) for each in (self.write if to_write else (*self.write, *self.read)))

    def entrance(self) -> confinement.Entrance:
        """Raises `OSError` where there is no sandbox."""
        return confinement.Entrance(*self._rules())

    def run(
        self, command: Sequence[str], cwd: str | Path, timeout: float | None, most_bytes: int = MAX_OUTPUT_BYTES
    ) -> Finished:
        """With both streams in `stdout`. Raises `SandboxError` rather than run the command unconfined."""
        try:
            enter = self.entrance()
        except OSError as error:
            raise SandboxError(str(error)) from error
        try:
            return run_process(
                command,
                cwd=cwd,
                environ=self.environ,
                timeout=timeout,
                merge_stderr=True,
                most_bytes=most_bytes,
                before_exec=enter,
                folder=self.temporary,  # Writing to /dev/stderr opens the file behind it again.
            )
        except subprocess.SubprocessError as error:
            raise SandboxError("the system refused to confine the process") from error

    @contextlib.contextmanager
    def as_shell(self, unless_set: str | None = None) -> Iterator[str]:
        """The path of a program named bash, which is bash in this sandbox unless it is started with that variable."""
        with tempfile.TemporaryDirectory(prefix="goppi-shell-") as folder:
            order, wrapper = Path(folder, "order"), Path(folder, "bash")
            bash = shutil.which("bash", path=self.environ.get("PATH")) or "/bin/bash"
            order.write_bytes(marshal.dumps((self._rules(), bash, dict(self.environ))))
            py_compile.compile(confinement.__file__, program := f"{folder}/confinement.pyc", doraise=True)
            start = shlex.join([sys.executable, "-I", "-S", program, str(order)])
            lines = [f'[ -z "${unless_set}" ] || exec {shlex.quote(bash)} "$@"'] if unless_set else []
            lines += [f": >{shlex.quote(f'{wrapper}{USED_SUFFIX}')}", f'exec {start} "$@"']
            wrapper.write_text("\n".join(["#!/bin/sh", *lines, ""]), encoding="utf-8")
            wrapper.chmod(0o700)
            yield str(wrapper)

    def hint(self, output: str, command: str = "") -> str:
        """For a command that failed: the key that would allow what seems to have been refused, if anything does."""
        refused, said = _REFUSED.search(output), []
        if refused:
            said.append(
                "The sandbox may have refused this. Use the work directory or $TMPDIR. "
                "A person can allow a path with `sandbox: {read: [PATH]}` or `sandbox: {write: [PATH]}`."
            )
        if self.sockets is not None and _NO_SOCKET.search(output) and (refused or ".sock" in output):
            said.append("A person can allow a Unix socket with `sandbox: {write: [SOCKET]}`.")
        if not self.network and (_OFFLINE.search(output) or (refused and re.search("socket|connect", output))):
            said.append("The sandbox has no network. A person can allow it with `sandbox: {network: true}`.")
        if names := sorted(self.withheld.intersection(_VARIABLE.findall(f"{command} {output[-4000:]}"))):
            said.append(f"A person can pass variables into the sandbox with `sandbox: {{env: [{', '.join(names)}]}}`.")
        return " ".join(said)

    def _rules(self) -> tuple[Any, ...]:
        network = "open" if self.network else "private" if _has_private_networks() else "closed"
        changeable = self.changeable if self.changeable and _can_freeze() else ()
        has_mounts = changeable if self.changeable else self.read_only and _has_private_mounts()
        read_only = self.read_only if has_mounts else ()
        sockets = self.sockets if _can_limit_sockets() else None
        must_cover = sockets is None and self.sockets is not None and _can_freeze()
        covered = unix_sockets.outside(self.sockets or ()) if must_cover else ()
        return _library_file(), self.read, self.write, network, read_only, sockets, changeable, covered


def left_open() -> tuple[str, ...]:
    """What this system cannot keep from a trial's commands."""
    sockets = () if _can_limit_sockets() else ("some_sockets",) if _can_freeze() else ("sockets",)
    return sockets if _can_freeze() or sys.platform != "linux" else (*sockets, "shared_memory", "file_modes")


def trial_sandbox(terms: SandboxTerms, policy: Policy, workdir: str, environ: Mapping[str, str]) -> Sandbox:
    """Makes the trial's scratch home if it has none yet."""
    home, root = toolchains.home_of(environ), os.path.realpath(policy.root)
    read, write = (_located(paths, root, home) for paths in (terms.read, terms.write))
    scratch_home = workdir + TRIAL_HOME_SUFFIX
    with contextlib.suppress(FileExistsError):
        os.mkdir(scratch_home, 0o700)
        toolchains.furnish(scratch_home, home)
        _link_into(scratch_home, home, [*read, *write])
    with contextlib.suppress(FileExistsError):
        os.mkdir(f"{scratch_home}/tmp")
    own = (policy.folder, policy.runs, policy.state, f"{root}/.git", f"{root}/.env", os.path.dirname(workdir))
    closed = (
        *(os.path.realpath(path) for path in own if path),
        *_located(terms.hidden, root, home),
        *(f"{home}/{name}" for name in toolchains.CREDENTIALS),
    )
    tools = _tools(toolchains.installed(environ), (*closed, root, home))
    named = (*terms.env, *policy.settings.shell_env)
    given = toolchains.variables(environ) | {name: environ[name] for name in named if name in environ}
    given |= {"HOME": scratch_home, "TMPDIR": f"{scratch_home}/tmp"}
    shared, temporary = opened(write, closed), os.path.dirname(workdir)
    # A file cannot be renamed or linked from one mount to another, so one mount holds the work directory and the home.
    changeable = [temporary, *shared, *toolchains.CHANGEABLE_DEVICES]
    if any(is_within(path, confinement.SHARED_MEMORY) for path in (*changeable, *read, root, home)):
        changeable.append(confinement.SHARED_MEMORY)
    users_own = [path for path in (root, home) if path != temporary and is_within(path, temporary)]
    return Sandbox(
        read=(*tools, *opened([*read, *(f"{policy.folder}/{name}" for name in ("skills", "memory"))], closed)),
        write=(workdir, scratch_home, *shared, *opened(toolchains.DEVICES, closed)),
        sockets=(workdir, scratch_home, *_sockets(terms, root, home, closed)),
        changeable=_outermost(changeable),
        read_only=tuple(path for path in users_own if not any(is_within(path, each) for each in shared)),
        network=terms.network,
        environ=given,
        temporary=given["TMPDIR"],
        closed=closed,
        withheld=frozenset(environ.keys() - given.keys() - _SET_BY_A_SHELL),
    )


def session_sandbox(terms: SandboxTerms, root: str, environ: Mapping[str, str]) -> Sandbox:
    """Like that of a host in a person's session: it reads all but what is hidden, and keeps its variables."""
    home = toolchains.home_of(environ)
    temporary = os.path.realpath(environ.get("TMPDIR") or tempfile.gettempdir())
    closed = tuple(_located(terms.hidden, root, home))
    write = [*_located(terms.write, root, home), temporary, *toolchains.DEVICES]
    return Sandbox(
        read=opened(["/", *_located(terms.read, root, home)], closed),
        write=opened(write, closed),
        network=terms.network,
        environ=environ,
        temporary=temporary,
        closed=closed,
        read_only=tuple(path for path in _located(terms.read_only, root, home) if path not in write),
        sockets=None if terms.network else _sockets(terms, root, home, closed),
    )


def _sockets(terms: SandboxTerms, root: str, home: str, closed: Sequence[str]) -> tuple[str, ...]:
    """To read a folder is not to use the sockets in it."""
    named = [*filter(unix_sockets.is_socket, _located(terms.read, root, home))]
    named += _located([*terms.write, *terms.sockets], root, home)
    return (*opened(named, closed), *unix_sockets.for_name_lookup(terms.network))


def opened(paths: Iterable[str], closed: Sequence[str]) -> tuple[str, ...]:
    """The real paths that cover `paths`, less what is closed. A rule can only allow, so siblings stand in."""
    found: list[str] = []
    for path in dict.fromkeys(map(os.path.realpath, paths)):
        inside = [each for each in closed if each != path and is_within(each, path) and os.path.lexists(each)]
        if not inside:
            found += [path] * os.path.exists(path)
            continue
        with contextlib.suppress(OSError), os.scandir(path) as entries:
            found += opened([each.path for each in entries if not (each.is_symlink() or each.path in inside)], inside)
    return tuple(found)


def located(path: str, root: str, home: str) -> str:
    return os.path.realpath(absolute(path, root, home))


def _located(paths: Iterable[str], root: str, home: str) -> list[str]:
    return [located(path, root, home) for path in paths]


@functools.lru_cache(16)
def _tools(installed: tuple[str, ...], closed: tuple[str, ...]) -> tuple[str, ...]:
    return _outermost(opened([path for path in installed if path not in closed], closed))


def _outermost(paths: Sequence[str]) -> tuple[str, ...]:
    paths = list(dict.fromkeys(paths))
    return tuple(path for path in paths if not any(path != other and is_within(path, other) for other in paths))


def _link_into(scratch_home: str, home: str, paths: list[str]) -> None:
    """So that `~/models` means the same inside."""
    linked: list[str] = []
    for path in sorted(paths):
        if path != home and is_within(path, home) and not any(is_within(path, each) for each in linked):
            link = Path(scratch_home, os.path.relpath(path, home))
            link.parent.mkdir(parents=True, exist_ok=True)
            shutil.rmtree(link) if link.is_dir() else link.unlink(missing_ok=True)
            link.symlink_to(path)
            linked.append(path)


@functools.cache
def _has_private_networks() -> bool:
    return _tried("private") is not None


@functools.cache
def _has_private_mounts() -> bool:
    return _tried("open", read_only=("/etc",)) is not None


@functools.cache
def _can_limit_sockets() -> bool:
    return confinement.landlock_version() >= _LANDLOCK_FOR_SOCKETS


@functools.cache
def _can_freeze() -> bool:
    """Not if root would need a user namespace: there it cannot give a file away, as `tar` does."""
    users = _tried("open", changeable=(os.devnull,), script=f'while read -r ids; do echo "$ids"; done <{_USERS}')
    return users is not None and (os.geteuid() != 0 or users.split() == Path(_USERS).read_text().split())


def _tried(
    network: str, read_only: Sequence[str] = (), changeable: Sequence[str] = (), script: str = ":"
) -> str | None:
    """What the script prints when it is confined in that way. None if it cannot be."""
    if sys.platform != "linux":
        return None
    try:
        enter = confinement.Entrance(_library_file(), ["/"], [], network, read_only, None, changeable)
        done = run_process(["/bin/sh", "-c", script], cwd="/", environ={}, timeout=60, before_exec=enter)
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout if done.exit_code == 0 else None
