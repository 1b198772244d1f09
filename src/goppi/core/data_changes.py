"""The difference between two versions of JSON data, as a list of changes that can be stored and applied."""

import copy
import math
from collections.abc import Iterable, Iterator
from typing import Any, Literal

from msgspec import Struct

from goppi.core.errors import UsageError

Keys = tuple[str, ...]


class DataChange(Struct, array_like=True):
    kind: Literal["set", "extend", "delete"]
    keys: Keys
    value: Any = None


def changes_between(old: dict[str, Any], new: dict[str, Any], keys: Keys = ()) -> Iterator[DataChange]:
    """A list that only grew is extended, so that two writers who both append lose nothing."""
    yield from (DataChange("delete", (*keys, key)) for key in old if key not in new)
    for key, value in new.items():
        before = old.get(key)
        if key in old and before == value and isinstance(before, bool) == isinstance(value, bool):
            continue
        if isinstance(before, dict) and isinstance(value, dict):
            yield from changes_between(before, value, (*keys, key))
        elif isinstance(before, list) and isinstance(value, list) and value[: len(before)] == before:
            yield DataChange("extend", (*keys, key), value[len(before) :])
        else:
            yield DataChange("set", (*keys, key), value)


def apply_changes(data: dict[str, Any], changes: Iterable[DataChange]) -> dict[str, Any]:
    """In place, so that whoever holds a part of `data` sees them. One to a part that is gone is dropped."""
    for change in changes:
        parent: Any = data
        for key in change.keys[:-1]:
            parent = parent.get(key) if isinstance(parent, dict) else None
        if not isinstance(parent, dict):
            continue
        key, value = change.keys[-1], copy.deepcopy(change.value)
        if change.kind == "delete":
            parent.pop(key, None)
        elif isinstance(held := parent.get(key), list) and isinstance(value, list):
            held[len(held) if change.kind == "extend" else 0 :] = value
        else:
            parent[key] = value
    return data


def require_json(value: Any, name: str) -> None:
    """Raises `UsageError` for what would come back from storage as something else. `name` is how code reaches it."""
    if isinstance(value, dict):
        for key, item in value.items():
            if not isinstance(key, str):
                raise UsageError(f"{name} has the key {key!r}. It holds JSON data, so its keys must be text.")
            require_json(item, f"{name}[{key!r}]")
    elif isinstance(value, list | tuple):
        for place, item in enumerate(value):
            require_json(item, f"{name}[{place}]")
    elif not (value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value))):
        raise UsageError(
            f"{name} is {repr(value)[:60]}, which is not JSON data. Use dicts, lists, text, numbers, booleans and None."
        )
