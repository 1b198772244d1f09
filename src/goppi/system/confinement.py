"""Has the operating system confine a process: Landlock on Linux and Seatbelt on macOS, both through nono.

This is also a program, for a host to start as its shell: `python -I -S confinement.py ORDER ARGUMENT...`.
So it imports nothing of goppi's, and little else.
"""

import marshal
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

_NEW_USERS, _NEW_NETWORK = 0x10000000, 0x40000000
_SET_INTERFACE_FLAGS, _UP = 0x8914, 1
_CAPABILITY_VERSION = 0x20080522
_HARMLESS_CAPABILITIES = sum(1 << bit for bit in (0, 1, 3, 4, 6, 7, 10))
"""Those over the owners and modes of files, its own user id, and low ports. `tar` and `npm` use them as root."""

_loaded: "dict[str, Any]" = {}


def library_file() -> str:
    """nono's compiled part. Importing the package around it would load pydantic, which takes 100 ms."""
    from importlib.machinery import PathFinder

    package = PathFinder.find_spec("nono_py")
    found = package and PathFinder.find_spec("_nono_py", package.submodule_search_locations)
    if not (found and found.origin):
        raise OSError("the package nono-py is not installed")
    return found.origin


def _library(file: str) -> "Any":
    if file not in _loaded:
        from importlib.machinery import ExtensionFileLoader, ModuleSpec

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
    """

    def __init__(self, library: str, read: "Sequence[str]", write: "Sequence[str]", network: str) -> None:
        self._rules = library, read, write, network
        self._nono = _library(library)
        if not self._nono.is_supported():
            raise OSError(self._nono.support_info().details.rstrip("."))
        self._is_linux_root = sys.platform == "linux" and os.geteuid() == 0
        self._libc = _c_library() if self._is_linux_root or network == "private" else None

    def __reduce__(self) -> "tuple[Any, ...]":
        return Entrance, self._rules

    def __call__(self) -> None:
        _, read, write, network = self._rules
        allowed, modes = self._nono.CapabilitySet(), self._nono.AccessMode
        for paths, mode in ((read, modes.READ), (write, modes.READ_WRITE)):
            for path in filter(os.path.exists, paths):
                (allowed.allow_path if os.path.isdir(path) else allowed.allow_file)(path, mode)
        if network == "closed":
            allowed.block_network()
        elif network == "private":
            _leave_network(self._libc)
        self._nono.apply(allowed)
        if self._is_linux_root:
            _drop_capabilities(self._libc)


def _c_library() -> "Any":
    """With all that a forked child will need of it loaded, since another thread may have held the import lock."""
    import _socket  # noqa: F401
    import ctypes
    import fcntl  # noqa: F401

    libc = ctypes.CDLL(None)
    libc.unshare, libc.capget, libc.capset  # noqa: B018
    return libc


def _leave_network(libc: "Any") -> None:
    """Moves to a network that has only a loopback, so that a local server still works. Linux may forbid it."""
    import _socket
    import fcntl

    user, group = os.geteuid(), os.getegid()
    if libc.unshare(_NEW_NETWORK):
        if libc.unshare(_NEW_USERS | _NEW_NETWORK):
            raise OSError("user namespaces are not allowed")
        for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
            with open(f"/proc/self/{name}", "wb") as file:
                file.write(text.encode())
    handle = _socket.socket()
    request = b"lo".ljust(16, b"\0") + _UP.to_bytes(2, sys.byteorder).ljust(24, b"\0")
    fcntl.ioctl(handle.fileno(), _SET_INTERFACE_FLAGS, request)
    handle.close()


def _drop_capabilities(libc: "Any") -> None:
    """With all of root's, a confined process still reads the environment of any other under /proc."""
    import ctypes

    header, sets = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)()
    libc.capget(header, sets)
    kept = sets[1] & _HARMLESS_CAPABILITIES
    if libc.capset(header, (ctypes.c_uint32 * 6)(kept, kept)):
        raise OSError("root's capabilities cannot be dropped")


def main(order: str, *arguments: str) -> None:
    with open(order, "rb") as file:
        rules, shell, environ = marshal.load(file)
    Entrance(*rules)()
    import _signal  # type: ignore[import-not-found]

    for ignored_by_python in (_signal.SIGPIPE, _signal.SIGXFSZ):
        _signal.signal(ignored_by_python, _signal.SIG_DFL)
    # A login shell's profile would put another PATH in place of the one whose programs are allowed.
    os.execve(shell, [shell, *(word for word in arguments if word not in ("-l", "--login"))], environ)


if __name__ == "__main__":
    main(*sys.argv[1:])
