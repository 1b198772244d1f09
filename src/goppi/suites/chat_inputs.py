"""Tells an input that is a list of messages from one that is data, and finds the files that it names."""

import mimetypes
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from msgspec import structs

from goppi.core.chats import Chat, text_of_parts
from goppi.core.errors import Problem, UsageError, suggest
from goppi.core.fixtures import Case, Turn
from goppi.core.matching import as_text
from goppi.core.messages import Attachment, Message
from goppi.core.policy import Policy
from goppi.evaluators.attachments import is_named_as_image, type_by_signature
from goppi.system.code import find_file
from goppi.system.files import file_hash

FOLDER = "attachments"
MAX_ATTACHED_BYTES = 20 * 1024 * 1024

_ROLES: dict[str, Any] = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}
_KINDS = ("text", "image", "file")
_AS_DATA = "so the agent gets this input as data, not as messages."


class ChatReader:
    """Reads each file once, however many cases name it."""

    def __init__(self, policy: Policy, datasets: Iterable[Path], problems: list[Problem]) -> None:
        self._policy, self._datasets, self._problems = policy, set(datasets), problems
        self._files: dict[Path, Attachment] = {}
        self._warned: set[tuple[str, str]] = set()

    def turns_of(self, case: Case, dataset: Path | None) -> list[Turn]:
        """With a `Chat` for each input that is one."""
        names: dict[str, str] = {}
        turns = case.turns or [Turn(input=case.input, at=case.at)]
        return [
            self._turn(turn, case, dataset, names) if isinstance(turn.input, list | dict) else turn for turn in turns
        ]

    def _turn(self, turn: Turn, case: Case, dataset: Path | None, names: dict[str, str]) -> Turn:
        at = turn.at.of("input")
        try:
            if (doubt := _doubt(turn.input)) and (at.file, doubt) not in self._warned:
                self._warned.add((at.file, doubt))
                self._problems.append(at.problem(doubt, "warning"))
            if doubt or not (written := _as_messages(turn.input)):
                return turn
            messages = [self._message(each, case, dataset, names) for each in written]
        except (UsageError, OSError) as error:
            self._problems.append(at.problem(f"the input of '{case.id}': {error}"))
            return turn
        return structs.replace(turn, input=Chat(turn.input, messages))

    def _message(self, written: dict[str, Any], case: Case, dataset: Path | None, names: dict[str, str]) -> Message:
        if not (role := _ROLES.get(said := str(written["role"]).lower())):
            raise UsageError(f"there is no role '{said}'. {suggest(said, _ROLES)}")
        content = written.get("content")
        is_parts = isinstance(content, list) or (isinstance(content, dict) and _kind_of(content))
        parts: list[str | Attachment] = []
        for part in (content if isinstance(content, list) else [content]) if is_parts else [_text(content)]:
            kind = _kind_of(part) if isinstance(part, dict) else "text"
            value = part.get(kind, part.get("path")) if isinstance(part, dict) else part
            if kind is None:
                raise UsageError("a part of a message is text, `image: PATH` or `file: PATH`.")
            parts.append(_text(value) if kind == "text" else self._attached(kind, value, case, dataset, names))
        if not (parts := [part for part in parts if not isinstance(part, str) or part.strip()]):
            raise UsageError(f"a message of '{role}' is empty. Give it a 'content'.")
        has_files = any(isinstance(part, Attachment) for part in parts)
        if has_files and role != "user":
            raise UsageError("only a message of 'user' can hold an image or a file. Move it to one.")
        return Message(role, text_of_parts(parts), parts=parts if has_files else [])

    def _attached(self, kind: str, name: Any, case: Case, dataset: Path | None, names: dict[str, str]) -> Attachment:
        if not isinstance(name, str) or not name.strip() or name.startswith("data:") or "://" in name:
            raise UsageError(f"'{kind}' takes the path of a file. Save it beside the fixture, and name it.")
        folders = [*self._policy.folders_for(case.at.file), *([dataset.parent] if dataset else ())]
        path = find_file(name.strip(), *folders)
        if path in self._datasets or path == Path(case.at.file).resolve():
            raise UsageError(f"'{name}' holds the answers, which an agent must not read. Name another file.")
        if dataset and not _is_beside(path, [*folders, self._policy.root]):  # A dataset may be a stranger's.
            raise UsageError(f"a dataset cannot attach '{name}', which is hidden or outside the project. Copy it in.")
        attachment = self._files[path] = self._files.get(path) or _read(path)
        if kind == "image" and not attachment.is_image:
            raise UsageError(f"'{name}' is not a PNG, JPEG, GIF or WebP image. Convert it, or attach it as a 'file'.")
        if names.setdefault(attachment.name.lower(), attachment.digest) != attachment.digest:
            return structs.replace(attachment, name=f"{FOLDER}/{attachment.digest[:8]}-{path.name}")
        return attachment


def _as_messages(given: Any) -> list[dict[str, Any]]:
    """Empty for data, such as a list of staff with their roles, or of files to check."""
    if not isinstance(given, list) or not given:
        return []
    if all(isinstance(each, dict) and "role" in each for each in given):
        is_chat = any(str(each["role"]).lower() in _ROLES and "content" in each for each in given)
        return given if is_chat else []
    kinds = {_kind_of(each) if isinstance(each, dict) else "text" if isinstance(each, str) else None for each in given}
    is_parts = None not in kinds and ("image" in kinds or kinds == {"text", "file"})
    return [{"role": "user", "content": given}] if is_parts else []


def _doubt(given: Any) -> str | None:
    """Why an input that looks like messages stays data. An agent of the user's own may know what to do with it."""
    if isinstance(given, dict):
        if is_named_as_image(str(given.get("image", ""))):
            return "a mapping is data, so the agent gets only the image's name. Write input: [TEXT, {image: PATH}]."
        return None
    messages = _as_messages(given)
    if any(each["role"] in ("tool", "function") or "tool_calls" in each for each in messages):
        return f"these messages hold tool calls, {_AS_DATA}"
    if messages and _ROLES.get(str(messages[-1]["role"]).lower(), "user") != "user":
        return f"the last message is not the user's, {_AS_DATA}"
    return None


def _kind_of(part: dict[str, Any]) -> str | None:
    """Of `{image: a.png}`, `{type: image, path: a.png}` or `{type: text, text: ...}`."""
    keys = [part.get("type") if key == "path" else key for key in part if key != "type"]
    return keys[0] if len(keys) == 1 and keys[0] in _KINDS else None


def _text(value: Any) -> str:
    return "" if value is None else as_text(value)


def _is_beside(path: Path, folders: Sequence[Path]) -> bool:
    inside = (path.relative_to(top) for top in map(Path.resolve, folders) if path.is_relative_to(top))
    return any(not any(name.startswith(".") for name in relative.parts) for relative in inside)


def _read(path: Path) -> Attachment:
    if not path.is_file():
        raise UsageError(f"{path} is not a file. For a folder, use 'workdir'.")
    if path.stat().st_size > MAX_ATTACHED_BYTES:
        raise UsageError(f"{path} is larger than {MAX_ATTACHED_BYTES >> 20} MiB. Put it in a 'workdir'.")
    return Attachment(f"{FOLDER}/{path.name}", _media_type(path), file_hash(path), str(path))


def _media_type(path: Path) -> str:
    """By content: providers refuse a JPEG that is called a PNG."""
    if known := type_by_signature(path):
        return known
    try:
        path.read_bytes().decode()
    except UnicodeDecodeError:
        named = mimetypes.guess_type(path)[0] or "application/octet-stream"
        if named.startswith("text/"):
            raise UsageError(f"{path} is not UTF-8. Save it as UTF-8.") from None
        return "application/octet-stream" if named.startswith("image/") else named
    return "text/plain"
