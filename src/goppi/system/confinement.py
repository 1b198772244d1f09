"""Has the operating system confine a process: Landlock on Linux and Seatbelt on macOS, both through nono.

On Linux it adds what nono lacks: Landlock's rule for Unix sockets, and mounts that no other process sees.

This is also a program, for a host to start as its shell: `python -I -S confinement.py ORDER ARGUMENT...`.
So it imports nothing of goppi's, and little else.
"""

import marshal
import posix  # Each command waits for these imports, and `os`, `importlib` and `ctypes` would take most of its time.
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

_NEW_USERS, _NEW_NETWORK, _NEW_MOUNTS = 0x10000000, 0x40000000, 0x20000
_READ_ONLY, _REMOUNT, _BIND, _RECURSIVE, _ONE_WAY = 1, 0x20, 0x1000, 0x4000, 0x80000
_LOCKED_FLAGS = 0b1110
"""nosuid, nodev and noexec, which a remount has to repeat."""
_OPEN_TREE, _MOVE_MOUNT, _MOUNT_SETATTR, _NEW_RULESET, _ADD_RULE, _RESTRICT_SELF = 428, 429, 442, 444, 445, 446
"""System calls, which have these numbers on every processor."""
_HERE, _COPY, _WHOLE_TREE, _FROM_DESCRIPTOR = -100, 1, 0x8000, 4
_MOVE_FILES, _REACH_SOCKETS, _PATH_RULE = 1 << 13, 1 << 16, 1
_SET_INTERFACE_FLAGS, _UP = 0x8914, 1
_KIND_BITS, _FOLDER = 0o170000, 0o040000
_CAPABILITY_VERSION = 0x20080522
_HARMLESS_CAPABILITIES = sum(1 << bit for bit in (0, 1, 3, 4, 6, 7, 10))
"""Those over the owners and modes of files, its own user id, and low ports. `tar` and `npm` use them as root."""

SHARED_MEMORY = "/dev/shm"

_loaded: "dict[str, Any]" = {}


def library_file() -> str:
    """nono's compiled part. Importing the package around it would load pydantic, which takes 100 ms."""
    from importlib.machinery import PathFinder

    package = PathFinder.find_spec("nono_py")
    found = package and PathFinder.find_spec("_nono_py", package.submodule_search_locations)
    if not (found and found.origin):
        raise OSError("the package nono-py is not installed")
    return found.origin


def landlock_version() -> int:
    return max(_CLibrary("open").call("syscall", _NEW_RULESET, None, None, 1), 0) if sys.platform == "linux" else 0


def _library(file: str) -> "Any":
    if file not in _loaded:
        from _frozen_importlib import ModuleSpec
        from _frozen_importlib_external import ExtensionFileLoader

        loader = ExtensionFileLoader("nono_py._nono_py", file)
        try:
            module = loader.create_module(ModuleSpec(loader.name, loader, origin=file))
            loader.exec_module(module)
        except ImportError as error:
            raise OSError(f"nono-py cannot be loaded: {error}") from error
        _loaded[file] = module
    return _loaded[file]


class Entrance:
    """Confines the process that calls it, for good. It is called between fork and exec, and can be pickled.

    `network` is "open", "closed", or "private" for a loopback of its own. Raises `OSError` where there is no sandbox.
    If given, `sockets` hold the only Unix sockets that it reaches besides its own, and `changeable` the only files
    whose mode and times it can change. `covered` are sockets to close where Landlock is too old for `sockets`.
    """

    def __init__(
        self,
        library: str,
        read: "Sequence[str]",
        write: "Sequence[str]",
        network: str,
        read_only: "Sequence[str]" = (),
        sockets: "Sequence[str] | None" = None,
        changeable: "Sequence[str]" = (),
        covered: "Sequence[str]" = (),
    ) -> None:
        self._rules = library, read, write, network, read_only, sockets, changeable, covered
        self._nono = _library(library)
        if not self._nono.is_supported():
            raise OSError(self._nono.support_info().details.rstrip("."))
        self._is_linux_root = sys.platform == "linux" and posix.geteuid() == 0
        self._libc = _CLibrary(network) if sys.platform == "linux" else None

    def __reduce__(self) -> "tuple[Any, ...]":
        return Entrance, self._rules

    def __call__(self) -> None:
        _, read, write, network, read_only, sockets, changeable, covered = self._rules
        if read_only or changeable or covered:
            here = posix.getcwd()
            _unshare(self._libc, _NEW_MOUNTS)
            _mount(self._libc, "/", _RECURSIVE | _ONE_WAY)
            _mount_read_only(self._libc, read_only, write)
            if changeable:
                _freeze_all_but(self._libc, changeable)
            _cover(self._libc, covered)
            posix.chdir(here)  # It was entered before the mounts, and would lead under them.
        allowed, modes = self._nono.CapabilitySet(), self._nono.AccessMode
        for paths, mode in ((read, modes.READ), (write, modes.READ_WRITE)):
            for path in paths:
                if posix.access(path, posix.F_OK):
                    is_folder = posix.stat(path).st_mode & _KIND_BITS == _FOLDER
                    (allowed.allow_path if is_folder else allowed.allow_file)(path, mode)
        if network == "closed":
            allowed.block_network()
        elif network == "private":
            _leave_network(self._libc)
        self._nono.apply(allowed)
        if sockets is not None:
            _limit_sockets(self._libc, sockets)
        if self._is_linux_root:
            _drop_capabilities(self._libc)


class _CLibrary:
    """With all that a forked child will need loaded, since another thread may have held the import lock."""

    def __init__(self, network: str) -> None:
        import _ctypes

        if network == "private":
            import _socket  # noqa: F401
            import fcntl  # noqa: F401
        self._ctypes: Any = _ctypes
        handle = self._ctypes.dlopen(None)
        self._addresses = {name: self._ctypes.dlsym(handle, name) for name in ("unshare", "capset", "mount", "syscall")}

    def call(self, name: str, *values: int | bytes | None) -> int:
        return int(self._ctypes.call_function(self._addresses[name], values))

    def system_call(self, number: int, *values: int | bytes | None) -> int:
        if (result := self.call("syscall", number, *values)) < 0:
            raise OSError(f"system call {number} was refused")
        return result


def _unshare(libc: "Any", kind: int) -> None:
    user, group = posix.geteuid(), posix.getegid()
    if libc.call("unshare", kind):
        if libc.call("unshare", _NEW_USERS | kind):
            raise OSError("user namespaces are not allowed")
        for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
            with open(f"/proc/self/{name}", "wb") as file:
                file.write(text.encode())


def _encoded(path: str) -> bytes:
    return path.encode(sys.getfilesystemencoding(), "surrogateescape")


def _mount(libc: "Any", path: str, flags: int) -> None:
    if libc.call("mount", _encoded(path), _encoded(path), None, flags, None):
        raise OSError(f"{path} cannot be made read-only")


def _mount_read_only(libc: "Any", paths: "Sequence[str]", write: "Sequence[str]") -> None:
    """Landlock cannot take a right away inside a folder, so this uses mounts that no other process sees."""
    paths = [path for path in paths if posix.access(path, posix.F_OK)]
    # A mount cannot be renamed. Otherwise .git could be moved aside, and a new one made with other hooks.
    around = {path.rpartition("/")[0] for path in paths}
    around = {
        folder for folder in around if any(folder.startswith(f"{each}/") for each in write) and folder not in write
    }
    allowed_inside = {each for each in write if any(each.startswith(f"{path}/") for path in paths)}
    for path in sorted({*around, *paths, *allowed_inside}):
        _mount(libc, path, _BIND | _RECURSIVE)
    for path in paths:
        _mount(libc, path, _REMOUNT | _BIND | _READ_ONLY | posix.statvfs(path).f_flag & _LOCKED_FLAGS)


def _freeze_all_but(libc: "Any", changeable: "Sequence[str]") -> None:
    """Landlock has no rule for chmod, chown or utime. Shared memory that is not `changeable` becomes its own."""
    names = [_encoded(path) for path in changeable if posix.access(path, posix.F_OK)]
    copies = [libc.system_call(_OPEN_TREE, _HERE, name, _COPY | _WHOLE_TREE) for name in names]
    attributes = _READ_ONLY.to_bytes(8, sys.byteorder) + bytes(24)
    libc.system_call(_MOUNT_SETATTR, _HERE, b"/", _WHOLE_TREE, attributes, len(attributes))
    for number, copy in enumerate(copies):
        libc.system_call(_MOVE_MOUNT, copy, b"", _HERE, names[number], _FROM_DESCRIPTOR)
        posix.close(copy)
    if SHARED_MEMORY not in changeable and posix.access(SHARED_MEMORY, posix.F_OK):
        if libc.call("mount", b"tmpfs", _encoded(SHARED_MEMORY), b"tmpfs", 0, None):
            raise OSError(f"{SHARED_MEMORY} cannot be replaced")


def _cover(libc: "Any", sockets: "Sequence[str]") -> None:
    for path in sockets:
        if libc.call("mount", b"/dev/null", _encoded(path), None, _BIND, None) and posix.access(path, posix.F_OK):
            raise OSError(f"{path} cannot be closed")


def _limit_sockets(libc: "Any", allowed: "Sequence[str]") -> None:
    """A second layer of rules. Each layer forbids moving a file to another folder unless it says otherwise."""
    ruleset = libc.system_call(_NEW_RULESET, (_MOVE_FILES | _REACH_SOCKETS).to_bytes(8, sys.byteorder), 8, 0)
    for paths, right in ((["/"], _MOVE_FILES), (allowed, _REACH_SOCKETS)):
        for path in paths:
            if posix.access(path, posix.F_OK):
                place = posix.open(path, posix.O_PATH)
                rule = right.to_bytes(8, sys.byteorder) + place.to_bytes(4, sys.byteorder)
                libc.system_call(_ADD_RULE, ruleset, _PATH_RULE, rule, 0)
                posix.close(place)
    libc.system_call(_RESTRICT_SELF, ruleset, 0)
    posix.close(ruleset)


def _leave_network(libc: "Any") -> None:
    """Moves to a network that has only a loopback, so that a local server still works. Linux may forbid it."""
    import _socket
    import fcntl

    _unshare(libc, _NEW_NETWORK)
    handle = _socket.socket()
    request = b"lo".ljust(16, b"\0") + _UP.to_bytes(2, sys.byteorder).ljust(24, b"\0")
    fcntl.ioctl(handle.fileno(), _SET_INTERFACE_FLAGS, request)
    handle.close()


def _drop_capabilities(libc: "Any") -> None:
    """With all of root's, a confined process still reads the environment of any other under /proc."""
    with open("/proc/self/status", "rb") as status:
        kept = int(status.read().partition(b"CapPrm:")[2].split()[0], 16) & _HARMLESS_CAPABILITIES
    header, sets = _CAPABILITY_VERSION.to_bytes(4, sys.byteorder) + bytes(4), kept.to_bytes(4, sys.byteorder) * 2
    if libc.call("capset", header, sets + bytes(16)):
        raise OSError("root's capabilities cannot be dropped")


def main(order: str, *arguments: str) -> None:
    with open(order, "rb") as file:
        rules, shell, environ = marshal.load(file)
    Entrance(*rules)()
    import _signal  # type: ignore[import-not-found]

    for ignored_by_python in (_signal.SIGPIPE, _signal.SIGXFSZ):
        _signal.signal(ignored_by_python, _signal.SIG_DFL)
    # A login shell's profile would put another PATH in place of the one whose programs are allowed.
    posix.execve(shell, [shell, *(word for word in arguments if word not in ("-l", "--login"))], environ)


if __name__ == "__main__":
    main(*sys.argv[1:])
