"""Codex runs a hook only while the user's configuration holds the hash of its definition."""

import hashlib
import json
import re
from typing import Any


def snake_case(event: str) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", event).lower()


def trust_key(source: str, event: str, group: int = 0, index: int = 0) -> str:
    return f"{source}:{snake_case(event)}:{group}:{index}"


def trusted_hash(event: str, handler: dict[str, Any], matcher: str | None = None) -> str:
    known = {key: handler[key] for key in ("type", "command", "timeout", "onFailure", "async") if key in handler}
    definition = {"event_name": snake_case(event), "hooks": [{"async": False, "timeout": 600, **known}]}
    definition |= {} if matcher is None else {"matcher": matcher}
    canonical = json.dumps(definition, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return f"sha256:{hashlib.sha256(canonical.encode()).hexdigest()}"
