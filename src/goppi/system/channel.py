"""Messages between two of goppi's own processes."""

import contextlib
import os
import pickle
import select
import socket
from collections.abc import Sequence
from typing import Any

_HEADER_BYTES = 4
_MOST_DESCRIPTORS = 3


class Channel:
    """One end of a socket pair. Once the other end is gone, for whatever reason, each use raises `EOFError`."""

    def __init__(self, descriptor: int) -> None:
        self._socket = socket.socket(fileno=descriptor)
        self._socket.set_inheritable(False)
        self._socket.settimeout(None)  # An agent may have set a default.

    @classmethod
    def pair(cls) -> "tuple[Channel, Channel]":
        one, other = socket.socketpair()
        return cls(one.detach()), cls(other.detach())

    def fileno(self) -> int:
        return self._socket.fileno()

    def send(self, message: object = None, descriptors: Sequence[int] = ()) -> None:
        body = pickle.dumps(message)
        data = len(body).to_bytes(_HEADER_BYTES) + body
        try:
            sent = socket.send_fds(self._socket, [data], descriptors) if descriptors else 0
            if sent < len(data):
                self._socket.sendall(data[sent:])
        except ConnectionError as error:
            raise EOFError from error

    def receive(self) -> Any:
        return self._body(self._read(_HEADER_BYTES))

    def receive_with_descriptors(self) -> tuple[Any, list[int]]:
        try:
            start, descriptors, *_ = socket.recv_fds(self._socket, _HEADER_BYTES, _MOST_DESCRIPTORS)
        except ConnectionError as error:
            raise EOFError from error
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        return self._body(start + self._read(_HEADER_BYTES - len(start))), descriptors

    def has_news(self, seconds: float | None) -> bool:
        """Waits for a message, or for the end."""
        waiting = select.poll()
        waiting.register(self._socket, select.POLLIN)
        return bool(waiting.poll(None if seconds is None else min(max(seconds, 0), 2e6) * 1000))

    def hang_up(self) -> None:
        """The other end sees the end, even if a forked process has a copy of this one. It can still reply."""
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        self._socket.close()

    def _body(self, header: bytes) -> Any:
        return pickle.loads(self._read(int.from_bytes(header)))

    def _read(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            try:
                part = self._socket.recv(size - len(data), socket.MSG_WAITALL)
            except ConnectionError as error:
                raise EOFError from error
            if not part:
                raise EOFError
            data += part
        return data
