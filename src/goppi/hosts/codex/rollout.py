"""What Codex's rollout file knows and its hooks leave out: a command's exit code, and usage that is up to date."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from goppi.core.events import Usage
from goppi.core.sandboxing import SandboxTerms
from goppi.hosts.documents import value_at
from goppi.hosts.tools import ModelCall
from goppi.hosts.transcripts import latest_rows, text_of

_GENERATED = (
    "# AGENTS.md instructions",
    "<codex_internal_context",
    "<environment_context>",
    "<goal_context>",
    "<heartbeat>",
    "<hook_prompt",
    "<skill>",
    "<subagent_",
    "<turn_aborted>",
    "<user_instructions>",
)
_BAD_PATCH = "apply_patch verification failed"
_SCRIPT_ERROR = "Script error:\n"


def is_generated_prompt(prompt: str) -> bool:
    """Whether Codex, not a person, wrote this message of the user's role."""
    return prompt.lstrip().startswith(_GENERATED)


def model_calls(lines: Iterable[bytes], thread_id: str | None = None) -> Iterator[ModelCall]:
    """With a `thread_id`, without those that a subagent's rollout has inherited from its parent's."""
    for row in _rows(line for line in lines if b'"token_usage_record"' in line):
        if isinstance(row.get("usage"), dict) and row.get("response_id") and thread_id in (None, row.get("thread_id")):
            yield ModelCall(row["response_id"], row.get("model"), Usage.from_provider(row["usage"]))


def exit_code_of(rollout: str, call_id: str) -> int | None:
    for row in latest_rows(rollout, json.dumps(call_id).encode()):
        item = value_at(row, "payload", "item")
        if isinstance(item, dict) and item.get("id") == call_id and isinstance(item.get("exit_code"), int):
            return int(item["exit_code"])
    return None


def failure_of(rollout: str, call_id: str) -> tuple[str, Any] | None:
    """The status and result of a patch or an MCP call that has failed or was declined."""
    for row in latest_rows(rollout, json.dumps(call_id).encode()):
        item, output = value_at(row, "payload", "item"), value_at(row, "payload", "output")
        if isinstance(item, dict) and item.get("id") == call_id and item.get("status") in ("failed", "declined"):
            result = item.get("result") or item.get("error") or item.get("stderr")
            return "error" if item["status"] == "failed" else "rejected", result
        if value_at(row, "payload", "call_id") == call_id and text_of(output).startswith(_BAD_PATCH):
            return "error", text_of(output)
    return None


def scripts_bad_patch(rollout: str) -> str | None:
    """In code mode a patch that does not fit has no row of its own. Its error ends the latest script."""
    output = value_at(next(latest_rows(rollout, b'_call_output"'), {}), "payload", "output")
    error = text_of(output).partition(_SCRIPT_ERROR)[2]
    return error if error.startswith(_BAD_PATCH) else None


def sandbox_of(rollout: str) -> SandboxTerms | None:
    """That of the latest turn. No hook's input names it, and flags and profiles can overrule config.toml."""
    for row in latest_rows(rollout, b'"turn_context"'):
        if isinstance(policy := value_at(row, "payload", "sandbox_policy"), dict):
            if policy.get("type") not in ("workspace-write", "read-only"):
                return None
            write = [row["payload"]["cwd"], *policy.get("writable_roots", [])] * (policy["type"] != "read-only")
            read_only = [f"{root}/{name}" for root in write for name in (".git", ".codex")]
            write += ["/tmp"] * (bool(write) and not policy.get("exclude_slash_tmp"))
            return SandboxTerms(network=bool(policy.get("network_access")), write=write, read_only=read_only)
    return None


class _Row(msgspec.Struct):
    payload: dict[str, Any] = {}


def _rows(lines: Iterable[bytes]) -> Iterator[dict[str, Any]]:
    for line in lines:
        try:
            row = msgspec.json.decode(line, type=_Row)
        except (msgspec.DecodeError, UnicodeError):
            continue
        yield row.payload
