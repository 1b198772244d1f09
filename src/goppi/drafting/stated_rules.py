"""Finds the rules in a skill's text."""

import re
from collections.abc import Iterator

from markdown_it import MarkdownIt

from goppi.hosts.inventory import SkillFile

MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable("table").disable(["inline", "reference", "text_join"])
RULE_SECTION = re.compile(
    r"^(success criteria|failure conditions|budget|cost policy|human review required when"
    r"|(hard |critical |key )?(rules|constraints))$|성공 기준|실패 조건|예산|비용 정책|사람 검토|금지|규칙"
)
DEMAND = re.compile(
    r"\b(MUST|NEVER|ALWAYS|DO NOT)\b|(?<!that )(?<!which )\b[Mm]ust\b|^\W*(Never|Always|Do not|Don['’]t)\b"
    r"|지\s?(않는다|마세요|마라|말 것|마십시오)|반드시|절대|금지|[해어아]야\s?(한다|합니다)"
)
_OPENS_A_LIST = re.compile(r"\W*(?:you )?(never|always|do not|don['’]t|must(?: not| never)?)\W*", re.IGNORECASE)
QUOTED = re.compile(r'`[^`]*`|"[^"]*"|“[^”]*”')
SENTENCE = re.compile(r"""(?:`[^`]*`|"[^"]*"|e\.g\.\s|i\.e\.\s|\S|(?<![.!?])\s)+""")
CHECKBOX = re.compile(r"^\[.\]\s+")


def stated_rules(skill: SkillFile) -> Iterator[tuple[int, str]]:
    """Each with its line: the items of a section of rules or of a list under "Never:", and sentences that demand."""
    tokens = MARKDOWN.parse(skill.body)
    in_rules, verb = False, ""
    for index, token in enumerate(tokens):
        if token.type != "inline" or tokens[index - 1].tag in ("th", "td"):
            continue
        line = skill.body_line + (token.map or [0])[0]
        text = CHECKBOX.sub("", token.content.replace("**", ""))
        is_heading, is_item = tokens[index - 1].type == "heading_open", tokens[index - 2].type == "list_item_open"
        if is_heading:
            in_rules = bool(RULE_SECTION.search(text.strip(": ").lower()))
        if not is_item:
            opening = _OPENS_A_LIST.fullmatch(text)
            verb = f"{opening[1].capitalize()}: " if opening else ""
        if is_item and (in_rules or verb):
            yield from _whole(line, verb + text)
        elif not is_heading:
            for sentence in SENTENCE.finditer(text):
                if DEMAND.search(QUOTED.sub("_", sentence[0])):
                    yield from _whole(line + text.count("\n", 0, sentence.start()), sentence[0])


def _whole(line: int, text: str) -> Iterator[tuple[int, str]]:
    """A lead-in or a lone "Never" says nothing by itself."""
    if len(words := text.split()) > 1 and not text.endswith(":"):
        yield line, " ".join(words)[:300]
