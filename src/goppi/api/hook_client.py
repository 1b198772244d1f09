"""The command that a host starts for every event: `python -I -S hook_client.py HOST`.

It passes the event to the resident engine and prints the answer. Python compiles this file at every start, and any
import beyond these costs more than the decision, so all that is not needed every time is in hook_fallback.py.
"""

import _socket
import marshal
import posix
import sys

HERE = __file__.rpartition("/")[0]
MAX_BYTES = (16 << 20) + 1
KEY_BYTES = 16
# A resident serves only callers that agree on these, because libraries read them from the process itself.
SHARED = b"HOME XDG_CONFIG_HOME XDG_DATA_HOME XDG_STATE_HOME SSL_CERT_FILE HTTPS_PROXY https_proxy NO_PROXY no_proxy"


def socket_path(environ: "dict[bytes, bytes]") -> str:
    package = posix.stat(HERE + "/../__init__.py")
    key = repr((sys.executable, HERE, package.st_ino, package.st_mtime, [*map(environ.get, SHARED.split())]))
    base = environ.get(b"XDG_RUNTIME_DIR") or environ.get(b"TMPDIR") or b""
    if len(base) > 64 or not base.startswith(b"/") or not base.isascii():  # macOS allows a socket 104 bytes.
        base = b"/tmp"
    return f"{base.decode()}/goppi-{posix.getuid()}/{int.from_bytes(key.encode()) % 0xFFFFFFFFFFFFFFC5:x}"


def is_private(folder: str) -> bool:
    status = posix.lstat(folder)
    return status.st_uid == posix.getuid() and status.st_mode & 0o170077 == 0o040000


def ask(path: str, request: bytes) -> bytes:
    """Raises `OSError` unless a resident gives a whole answer."""
    if not is_private(path.rpartition("/")[0]):
        raise PermissionError(path)
    connection = _socket.socket(_socket.AF_UNIX)
    try:
        connection.settimeout(10)
        connection.connect(path)
        key = posix.open(path + ".key", posix.O_RDONLY)  # A sandbox hides files, but not always sockets.
        request = posix.read(key, KEY_BYTES) + request
        posix.close(key)
        connection.sendall(request)
        connection.shutdown(_socket.SHUT_WR)
        reply = connection.recv(65536)  # The resident says at once that it has the request.
        connection.settimeout(580)
        while reply and not reply.endswith(b"\0") and (more := connection.recv(65536)):
            reply += more
    finally:
        connection.close()
    if not reply.endswith(b"\0"):
        raise ConnectionResetError(path)
    return reply[1:-1]


def main() -> None:
    given = sys.stdin.buffer.read(MAX_BYTES)
    while len(given) == MAX_BYTES and sys.stdin.buffer.read(1 << 20):
        pass
    environ, started = posix.environ, posix.times().elapsed
    try:
        folder = posix.getcwd()
    except OSError:
        folder = "/"
    request = marshal.dumps((sys.argv[1], folder, environ, given))
    try:
        if environ.get(b"GOPPI_RESIDENT") == b"0":
            raise ConnectionRefusedError
        answer = ask(socket_path(environ), request)
    except OSError as error:
        sys.path.append(HERE)
        answer = __import__("hook_fallback").answer(sys.modules[__name__], request, error, started)
    sys.stdout.buffer.write(answer)
    sys.stdout.buffer.flush()
    posix._exit(0)


if __name__ == "__main__":
    main()
