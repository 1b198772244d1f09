"""A configuration's prompts, and the input that each makes of a test's variables."""

import contextlib
import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct

from goppi.core.errors import ConfigError
from goppi.evaluators.schemas import parse_document
from goppi.promptfoo.files import NotCarried, as_list, is_code, is_reference, loaded, paths_of
from goppi.promptfoo.templates import as_javascript_text, filled
from goppi.system.files import read_text

_PATH = re.compile(r"[^\s{}]+\.(txt|md|j2|jsonl?|ya?ml|csv)")
_ROLES = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}


class PromptSource(Struct):
    label: str | None
    text: str | None = None
    fault: str | None = None
    """Why there is no text."""


def read_prompts(config: dict[str, Any], folder: Path) -> list[PromptSource]:
    entries = config.get("prompts")
    if isinstance(entries, dict) and not entries.keys() & {"raw", "id"}:
        entries = [{"id": name, "label": label} for name, label in entries.items()]
    prompts: list[PromptSource] = []
    for entry in as_list(entries):
        label = entry.get("label") if isinstance(entry, dict) else None
        try:
            prompts += _sources(entry, label and str(label), folder)
        except (NotCarried, ConfigError) as error:
            prompts.append(PromptSource(label and str(label), fault=str(error)))
    return prompts or [PromptSource(None, "{{prompt}}")]


def _sources(entry: Any, label: str | None, folder: Path) -> Iterator[PromptSource]:
    text = entry.get("raw", entry.get("id")) if isinstance(entry, dict) else entry
    if isinstance(text, list):
        text = as_javascript_text(text)
    if not isinstance(text, str):
        raise NotCarried("it is neither text nor a file.")
    if not (
        is_reference(text) or _PATH.fullmatch(text) or text.startswith("exec:") or (is_code(text) and " " not in text)
    ):
        yield PromptSource(label, text)
        return
    for path in paths_of(text, folder):
        paths_of(str(path), folder)  # A glob may have found code.
        yield from (PromptSource(label or path.stem, each.strip()) for each in _texts_in(path) if each.strip())


def _texts_in(path: Path) -> list[str]:
    text, suffix = read_text(path), path.suffix.lower()
    if suffix == ".csv":
        rows = list(filter(None, csv.reader(io.StringIO(text))))
        has_header = bool(rows) and "prompt" in rows[0]
        return [row[rows[0].index("prompt")] for row in rows[1:]] if has_header else text.split("\n")
    if suffix in (".yaml", ".yml"):
        with contextlib.suppress(ConfigError):  # Template tags may keep it from being YAML until they are filled.
            return [as_javascript_text(parse_document(text, str(path)))]
    return text.split("\n") if suffix == ".jsonl" else re.split(r"(?m)^---\r?$", text) if suffix == ".txt" else [text]


def input_of(prompt: PromptSource, variables: dict[str, Any], options: dict[str, Any], folder: Path) -> Any:
    """Text, or a list of messages."""
    if prompt.text is None:
        raise NotCarried(prompt.fault)
    text = f"{options.get('prefix') or ''}{prompt.text}{options.get('suffix') or ''}"
    if messages := _messages_in(text):  # Filled after parsing, so that a quote in a variable stays text.
        return _chat(filled([{key: loaded(each[key], folder) for key in each} for each in messages], variables))
    if not (text := filled(text, variables)).strip():
        raise NotCarried("it is empty.")
    return _chat(messages) if (messages := _messages_in(text)) else text


def _messages_in(text: str) -> list[dict[str, Any]] | None:
    if not re.match(r"\s*(\[|- role:)", text):
        return None
    try:
        data = parse_document(text, "prompt.json" if text.lstrip().startswith("[") else "prompt.yaml")
    except ConfigError:
        return None
    return data if data and all(isinstance(each, dict) and "role" in each for each in data) else None


def _chat(given: list[dict[str, Any]]) -> list[dict[str, str]]:
    messages = [each for each in map(_message, given) if each["content"].strip()]
    if not messages or messages[-1]["role"] != "user":
        raise NotCarried("its last message is not the user's, and goppi needs one.")
    return messages


def _message(given: dict[str, Any]) -> dict[str, str]:
    content = given.get("content")
    if isinstance(content, list) and all(isinstance(part, dict) and "text" in part for part in content):
        content = "\n".join(str(part["text"]) for part in content)
    if str(given["role"]) not in _ROLES or not isinstance(content, str) or "tool_calls" in given:
        raise NotCarried("it has a message that is not text, such as an image or a tool call.")
    return {"role": _ROLES[given["role"]], "content": content}
