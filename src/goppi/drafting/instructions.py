"""Reads the standing instructions that hosts give an agent, such as AGENTS.md, sentence by sentence."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

from msgspec import Struct

from goppi.core.patterns import composed
from goppi.drafting.stated_rules import CHECKBOX, DEMAND, MARKDOWN, QUOTED, RULE_SECTION, SENTENCE
from goppi.hosts.registry import HOSTS
from goppi.system.files import read_text
from goppi.workspace.frontmatter import split_frontmatter

INSTRUCTION_FILES = tuple(dict.fromkeys(name for host in HOSTS.values() for name in host.instruction_files))

_I = re.IGNORECASE
_ALSO_DEMANDS = re.compile(
    r"\b(never|always|do not|don['’]t|forbidden|prohibited|not allowed|off[- ]limits|instead of|rather than)\b"
    r"|^\W*(no|avoid|prefer|only|ask|use|run|make sure|ensure)\b"
    r"|^\W*(keep|write|follow|include|stick|favou?r|remember|document|validate|limit) |[,(] ?not\b|\band not\b"
    r"|\bexclusively\b|\bbefore\b.*\b(done|commit|push)"
    r"|지\s?(말|마|않)|대신|말고|만 사용|안\s?[됩된됨]|[할쓸] 것",
    _I,
)
_FORBIDDING = re.compile(
    r"(?:(?:what|things) )?(?:(?:you|this|the|ai|agents?|\w+(?= must)) )*(?:(?:must|should) )?"
    r"(?:never|not|do not|don['’]?ts?|forbidden|prohibited|not allowed)"
    r"(?: (?:to )?do(?: this| these)?| actions| commands)?"
    r"|(?:절대 ?)?(?:금지(?: ?사항)?|하지 ?(?:말 ?것|말아야 할 (?:것|일)))",
    _I,
)
_ASKING = re.compile(r"(?:always )?ask (?:first|before)", _I)
_CONDITIONAL = re.compile(
    r"^(when|while|if|during|in|for|on|inside|only)\b|\b(examples?|bad|wrong|legacy|deprecated)\b|(때|경우|에서는?|예시)$",
    _I,
)
_DECORATION = re.compile(r"^[^\w`]+|[^\w`]+$")
_EMPHASIS = re.compile(r"(`[^`]*`)|(?<!/)\*\*(?!/)|(?<![\w/.])[*_]+(?=[^\W\d])|(?<=[^\W\d_])\*(?![\w/.])")
_EXCEPTION = re.compile(r"\W*(?:(?:the )?(?:only |one )?exceptions?\b|except\b|unless\b|예외|단[, ]|다만)", _I)
_IMPORT = re.compile(r"(?<![\w`])@([\w./-]+\.md)\b")
_COMMENT = re.compile(r"<!--.*?-->", re.DOTALL)
_LONGEST = 400


class Statement(Struct, kw_only=True):
    file: str
    line: int
    text: str
    under: Literal["never", "ask"] | None = None
    """What the heading or the line above its list says of every item."""
    is_rule: bool = False
    is_qualified: bool = False
    """A condition stands above it, or an exception follows it."""
    paragraph: str = ""

    @property
    def as_rule(self) -> str:
        return {"never": "Never: ", "ask": "Ask first: ", None: ""}[self.under] + self.text


def is_instruction_file(path: Path) -> bool:
    return any(fnmatchcase(str(path), f"*/{name.replace('**/', '')}") for name in INSTRUCTION_FILES)


def instruction_files(root: Path) -> list[Path]:
    """Those that apply to the whole project, with the files that they import. A link to another counts once."""
    found: dict[Path, Path] = {}
    waiting = [path for name in INSTRUCTION_FILES for path in sorted(root.glob(name))]
    for path in waiting:
        if path.is_file() and path.resolve().is_relative_to(root.resolve()) and path.resolve() not in found:
            found[path.resolve()] = path
            waiting += [path.parent / name for name in _IMPORT.findall(path.read_text("utf-8", "replace"))]
    return list(found.values())


def read_statements(path: Path) -> list[Statement]:
    """Raises `ConfigError` if the file cannot be read."""
    front = split_frontmatter(read_text(path))
    body = _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), composed(front.body))
    statements: list[Statement] = []
    for line, text, above, is_item in _paragraphs(body):
        labels = [_DECORATION.sub("", label) for label in above]
        nearest = labels[-1] if labels and is_item else ""
        for sentence in SENTENCE.finditer(text):
            words = " ".join(sentence[0].split())[:_LONGEST]
            if _EXCEPTION.match(words) and statements:
                statements[-1].is_qualified = True
            each = Statement(
                file=str(path), line=front.body_line + line + text.count("\n", 0, sentence.start()), text=words
            )
            if sentence.start() == 0:
                each.under = (
                    "never" if _FORBIDDING.fullmatch(nearest) else "ask" if _ASKING.fullmatch(nearest) else None
                )
            plain = QUOTED.sub("_", words)
            demands = (
                each.under or DEMAND.search(plain) or _ALSO_DEMANDS.search(plain) or words.startswith(("❌", "🚫"))
            )
            is_listed = sentence.start() == 0 and RULE_SECTION.search(nearest.lower())
            each.is_rule = bool(demands or is_listed) and not words.endswith(":") and (" " in words or bool(each.under))
            each.is_qualified = "paths" in front.fields or any(map(_is_condition, labels))
            each.paragraph = text
            statements.append(each)
    return statements


def _is_condition(label: str) -> bool:
    return bool(_CONDITIONAL.search(label)) and not re.search(
        r"\b(this|the) (repo|repository|project|codebase)\b", label
    )


def _paragraphs(body: str) -> Iterator[tuple[int, str, list[str], bool]]:
    """Each with its line, the headings and lead-ins above it, and whether it is an item of a list."""
    tokens = MARKDOWN.parse(body)
    headings: dict[str, str] = {}
    lead_ins: dict[int, str] = {}
    for index, token in enumerate(tokens):
        if token.type != "inline" or tokens[index - 1].tag in ("th", "td"):
            continue
        text = CHECKBOX.sub("", _EMPHASIS.sub(lambda found: found[1] or "", token.content))
        if tokens[index - 1].type == "heading_open":
            tag = tokens[index - 1].tag
            headings, lead_ins = {**{key: each for key, each in headings.items() if key < tag}, tag: text}, {}
            continue
        lead_ins = {level: each for level, each in lead_ins.items() if level < token.level}
        is_item = tokens[index - 2].type == "list_item_open"
        yield (token.map or [0])[0], text, [*headings.values(), *lead_ins.values()], is_item
        last = text.rpartition("\n")[2]
        if last.endswith(":") or (token.content.endswith("**") and len(last.split()) < 7):
            lead_ins[token.level] = last
