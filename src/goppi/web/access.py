"""Who may do what. Tokens and sessions live in this process's memory and nowhere else."""

import hashlib
import re
import secrets
from typing import Literal

from msgspec import Struct

from goppi.core.errors import UsageError
from goppi.core.secrets.environment import SHORTEST_LITERAL

Role = Literal["approve", "submit"]

_TOKEN = re.compile(r"[!-~]+")


class Holder(Struct, frozen=True):
    """No token has both roles, so whoever can ask for an action cannot grant it."""

    name: str
    role: Role


class Keys:
    def __init__(self, shortest_token: int = 1) -> None:
        self.maskable: set[str] = set()
        """The tokens, to keep them out of traces should an event quote one."""
        self._shortest = shortest_token
        # Looked up by digest, so that the time a look-up takes says nothing about a token.
        self._holders: dict[bytes, Holder] = {}
        self._sessions: dict[bytes, Holder] = {}

    def add(self, holder: Holder, token: str | None = None) -> str:
        """Makes a token unless one is given."""
        if not holder.name.strip() or not holder.name.isprintable():
            raise UsageError("An approver needs a name, as in --approver NAME.")
        if holder in self._holders.values():
            raise UsageError(f"Two approvers are named '{holder.name}'. The audit log could not tell them apart.")
        if token is None:
            token = f"goppi_{holder.role}_{secrets.token_hex(20)}"
        if not _TOKEN.fullmatch(token):
            raise UsageError(f"The token of {holder.name} must be ASCII with no spaces, and not empty.")
        if len(token) < self._shortest:
            raise UsageError(f"The token of {holder.name} needs {self._shortest} characters to face a network.")
        if other := self.holder_of(token):
            raise UsageError(f"{other.name} and {holder.name} have the same token. Give each their own.")
        self._holders[_digest(token)] = holder
        if len(token) >= SHORTEST_LITERAL:
            self.maskable.add(token)
        return token

    def holder_of(self, token: str) -> Holder | None:
        return self._holders.get(_digest(token))

    def open_session(self, holder: Holder) -> str:
        """A browser keeps this in place of the token."""
        session = secrets.token_urlsafe(32)
        self._sessions[_digest(session)] = holder
        return session

    def holder_of_session(self, session: str) -> Holder | None:
        return self._sessions.get(_digest(session))

    def close_session(self, session: str) -> None:
        self._sessions.pop(_digest(session), None)


def _digest(secret: str) -> bytes:
    return hashlib.sha256(secret.encode(errors="replace")).digest()
