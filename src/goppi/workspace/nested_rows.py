"""The places in a JSON document where its rows may lie."""

from collections.abc import Iterator
from typing import Any

_DEEPEST = 6

Place = tuple[str, ...]


def lists_in(document: dict[str, Any]) -> dict[str, list[Any]]:
    """By key. An object that holds nothing but objects is one list, with each key as an `id`."""
    if lists := {key: value for key, value in document.items() if _are_objects(value)}:
        return lists
    is_keyed = all(isinstance(each, dict) for each in document.values())
    return {"": [{"id": key, **each} for key, each in document.items()]} if document and is_keyed else {}


def places_under(row: Any, above: Place = ()) -> Iterator[Place]:
    """The keys that lead to each list of objects in it, as SQuAD's `paragraphs` and `qas` lead to its questions."""
    yield above
    for key, value in row.items() if isinstance(row, dict) and len(above) < _DEEPEST else ():
        if _are_objects(value):
            yield from places_under(value[0], (*above, key))


def rows_at(place: Place, rows: list[Any], around: dict[str, Any]) -> Iterator[Any]:
    """Each also has the keys of the objects around it."""
    for row in rows:
        if place and isinstance(row, dict):
            rest = {key: value for key, value in row.items() if key != place[0]}
            inner = row.get(place[0]) or []
            yield from rows_at(place[1:], inner if isinstance(inner, list) else [inner], around | rest)
        else:
            yield around | row if around and isinstance(row, dict) else row


def _are_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)
