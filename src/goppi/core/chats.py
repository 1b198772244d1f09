"""A case's input as messages, which may hold images and files."""

import base64
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from msgspec import Struct

from goppi.core.messages import Attachment, Message


class Chat(Struct):
    written: Any
    """As the case has it."""
    messages: list[Message]
    """The last is the user's."""

    @property
    def attachments(self) -> list[Attachment]:
        return [part for message in self.messages for part in message.parts if isinstance(part, Attachment)]

    @property
    def text(self) -> str:
        """For traces, judges and agents that take one text. A file is only named."""
        if len(self.messages) == 1:
            return self.messages[0].content
        return "\n\n".join(f"{message.role}: {message.content}" for message in self.messages)


def as_written(given: Any) -> Any:
    return given.written if isinstance(given, Chat) else given


def text_of_parts(parts: Iterable[str | Attachment]) -> str:
    return "\n".join(
        part if isinstance(part, str) else f"[attached {'image' if part.is_image else 'file'}: {part.name}]"
        for part in parts
    )


def content_of(part: str | Attachment) -> str | Attachment:
    """A text file goes as text, which every model takes."""
    if isinstance(part, Attachment) and part.is_text:
        return f"[attached file: {part.name}]\n{Path(part.source).read_text(encoding='utf-8-sig')}\n[end of file]"
    return part


def data_url(attachment: Attachment) -> str:
    return f"data:{attachment.media_type};base64,{base64.b64encode(Path(attachment.source).read_bytes()).decode()}"


def as_chat_completions(message: Message) -> dict[str, Any]:
    """In the form that most libraries take."""
    return {"role": message.role, "content": [_part(content_of(part)) for part in message.parts] or message.content}


def _part(part: str | Attachment) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if part.is_image:
        return {"type": "image_url", "image_url": {"url": data_url(part)}}
    return {"type": "file", "file": {"filename": Path(part.name).name, "file_data": data_url(part)}}
