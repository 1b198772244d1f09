"""The base of everything that users write in YAML, and the hash that tells when such a thing has changed."""

import hashlib
from typing import Annotated, Any, ClassVar

import msgspec
from msgspec import Meta, Struct

from goppi.core.errors import Location
from goppi.core.patterns import Pattern

Count = Annotated[int, Meta(ge=0)]
PositiveCount = Annotated[int, Meta(ge=1)]
Amount = Annotated[float, Meta(ge=0)]
Share = Annotated[float, Meta(ge=0, le=1)]

NOWHERE = Location("<python>")


class Spec(Struct, kw_only=True, omit_defaults=True):
    """A mapping in a user's file. Raise `ValueError` in `__post_init__` to report a problem at its line."""

    shorthand: ClassVar[str | None] = None
    """The key that takes the value when a scalar or a list stands in place of the whole mapping."""

    takes_any_value: ClassVar[bool] = False
    """The shorthand also takes `null`, and a mapping that has none of this spec's keys."""

    stands_alone: ClassVar[bool] = False
    """In a list, a mistake in one leaves the others to the later checks, so that all errors are reported at once."""

    known_by: ClassVar[tuple[str, ...]] = ()
    """Where no key is required, one of these tells a JSON file of this kind from data."""

    at: Location = NOWHERE


class Unread:
    """A mapping that is kept as YAML, to be read when more is known."""

    def __init__(self, node: Any) -> None:
        self.node = node

    def has_key(self, key: str) -> bool:
        """At any depth."""
        parts = [] if isinstance(self.node.value, str) else self.node.value
        pairs = [part if isinstance(part, tuple) else (part, part) for part in parts]
        return any(name.value == key or Unread(value).has_key(key) for name, value in pairs)


def _plain(value: object) -> object:
    if isinstance(value, Location):
        return None  # Moving a definition does not change it.
    return value.source if isinstance(value, Pattern) else str(value)


_canonical = msgspec.json.Encoder(enc_hook=_plain, order="sorted")


def fingerprint(value: Any) -> str:
    """A stable hash of plain data or a spec, whatever the order of its keys."""
    return hashlib.sha256(_canonical.encode(value)).hexdigest()[:32]


def to_plain(spec: Spec) -> dict[str, Any]:
    """A spec as the data that a user would write."""
    plain: dict[str, Any] = _without_locations(msgspec.to_builtins(spec, enc_hook=_plain))
    return plain


def _without_locations(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_locations(item) for key, item in value.items() if (key, item) != ("at", None)}
    return [_without_locations(item) for item in value] if isinstance(value, list) else value
