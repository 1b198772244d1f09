"""The structure of a Markdown text, as far as the checks need it."""

import functools
import re
from typing import TYPE_CHECKING

from msgspec import Struct

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

CODE_SPAN = re.compile(r"`([^`\n]+)`")

_FRONTMATTER = re.compile(r"---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$\n?", re.DOTALL | re.MULTILINE)
_FEW_WORDS = r"[^:\s]{1,30}(?: [^:\s]{1,30}){0,2}"  # With more than three words it is a sentence.
# What models write for a heading, where CommonMark sees none. Each has one group, the title.
_LABELS = (
    r"(?:\*{2,3}|__)([^*_\n]{1,80})(?:\*{2,3}|__)[ \t]*(?::|$|(?<=:\*\*)|(?<=:\*\* ))",
    rf"({_FEW_WORDS}) ?:[ \t]*$",
    r"#{2,6}\s?(\S.{0,79})$",
    r"<h[1-6]>(.{1,80})</h[1-6]>",
    r"[\[【]([^\W\d]+(?: [^\W\d]+){0,2})[\]】][ \t]*$",
    rf"[■□▶◆] ?({_FEW_WORDS})[ \t]*$",
)
_LABEL = re.compile("|".join(_LABELS))
_ITEM_LABEL = re.compile(rf"{_LABELS[0]}|({_FEW_WORDS}):?\n", re.MULTILINE)
_LABEL_LEVEL = 7
_SHELLS = ("", "sh", "bash", "zsh", "shell", "console")


class Block(Struct, frozen=True):
    """A paragraph, a list item or a heading. Code blocks are left out."""

    text: str
    heading: str | None
    """The title that this block gives to what follows."""
    under: tuple[str, ...]
    """The titles of the sections that hold it, outermost first."""
    is_item: bool = False
    """Of a list that is inside no other. An item may open with a title, and still starts no section."""
    is_nested: bool = False


@functools.cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    return MarkdownIt("commonmark", {"html": False}).disable(["inline", "reference", "text_join"])


def split_frontmatter(text: str) -> tuple[str | None, str]:
    found = _FRONTMATTER.match(text)
    return (found[1], text[found.end() :]) if found else (None, text)


def unfenced(text: str) -> str:
    """The inside of a text that is one fenced block, which is how chat models hand over a document."""
    stripped = text.strip()
    if not stripped.startswith(("```", "~~~")):
        return text
    tokens = _parser().parse(stripped)
    return tokens[0].content if len(tokens) == 1 else text


@functools.lru_cache(maxsize=16)
def blocks_of(text: str) -> tuple[Block, ...]:
    tokens = _parser().parse(split_frontmatter(text)[1])
    blocks: list[Block] = []
    sections: list[tuple[int, str]] = []

    def add(content: str, title: str | None = None, level: int = _LABEL_LEVEL, is_nested: bool = False) -> None:
        if title is not None:
            sections[:] = [section for section in sections if section[0] < level]
        blocks.append(Block(content, title, tuple(name for _, name in sections), is_nested=is_nested))
        if title is not None:
            sections.append((level, title))

    for index, token in enumerate(tokens):
        if token.type != "inline":
            continue
        opener = tokens[index - 1]
        if opener.type == "heading_open":
            add(token.content, token.content, int(opener.tag[1]))
        elif tokens[index - 2].type == "list_item_open" and token.level == 3:
            title = _title_in(_ITEM_LABEL.match(token.content))
            blocks.append(Block(token.content, title, tuple(name for _, name in sections), is_item=True))
        else:
            for title, content in _labelled_parts(token.content):
                add(content, title, is_nested=token.level > 3)
    return tuple(blocks)


def _title_in(label: re.Match[str] | None) -> str | None:
    return label[label.lastindex or 0] if label else None


def _labelled_parts(paragraph: str) -> list[tuple[str | None, str]]:
    parts: list[tuple[str | None, list[str]]] = []
    for line in paragraph.split("\n"):
        if label := _LABEL.match(line):
            parts.append((_title_in(label), [label[0]]))
            line = line[label.end() :].strip()
        if line:
            if not parts or parts[-1][0] is not None:
                parts.append((None, []))
            parts[-1][1].append(line)
    return [(title, "\n".join(lines)) for title, lines in parts]


def shell_blocks(text: str) -> list[tuple[str, str]]:
    """Each fenced block that may hold commands, without prompts, after the last sentence that leads up to it."""
    found, lead_in = [], ""
    for token in _parser().parse(text):
        if token.type == "inline":
            lead_in = token.content.rpartition(". ")[2]
        elif token.type == "fence" and token.info.strip().lower() in _SHELLS:
            found.append((lead_in, re.sub(r"(?m)^\$ ", "", token.content)))
    return found


def prose_of(text: str) -> str:
    """The text without its frontmatter and code."""
    return CODE_SPAN.sub("", "\n".join(block.text for block in blocks_of(text)))
