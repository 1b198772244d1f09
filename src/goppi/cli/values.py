"""Reads the values of options that several commands take."""

from typing import Any

import msgspec

from goppi.core.errors import UsageError


def json_object(text: str) -> dict[str, Any]:
    try:
        return msgspec.json.decode(text, type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise UsageError(
            f"""The arguments must be one JSON object, such as '{{"to": "a@example.com"}}': {error}"""
        ) from None
