"""Finds sections by their headings, in English and Korean."""

import functools
import re
from collections.abc import Mapping, Sequence

from goppi.evaluators.markdown import blocks_of, unfenced
from goppi.evaluators.subjects import normalised

_SOURCE_HEADINGS = ("source", "reference", "citation", "bibliography", "works cited", "출처", "참고 문헌", "참고 자료")
CHANGE_HEADINGS = (
    *("change summary", "summary of changes", "rewrite summary", "changes", "changelog", "what changed"),
    *("변경 요약", "변경 사항", "변경 내용", "변경 내역", "수정 요약", "수정 사항", "수정 내용", "재작성 요약"),
)
SUMMARY_HEADINGS = ("summary", "tl dr", "요약")

_SAME_SECTION: tuple[tuple[str, ...], ...] = (
    ("conclusion", "bottom line", "결론", "맺음말"),
    ("evidence", "근거", "증거"),
    ("limitation", "limits", "caveat", "한계", "제한 사항", "제한점"),
    ("next question", "open question", "follow up question", "further question", "다음 질문", "후속 질문", "추가 질문"),
    ("next step", "next action", "action item", "다음 단계", "다음 조치", "후속 조치"),
    ("recommendation", "recommended action", "권고", "권장", "제언"),
    ("risk", "위험", "리스크"),
    ("uncertainty", "uncertainties", "불확실성"),
    ("background", "배경"),
    ("overview", "개요"),
    ("introduction", "서론", "소개"),
    ("purpose", "목적"),
    ("method", "methodology", "방법"),
    ("result", "finding", "결과"),
    ("analysis", "분석"),
    SUMMARY_HEADINGS,
    _SOURCE_HEADINGS,
    CHANGE_HEADINGS,
)

_COMMENT = re.compile(r"^<!--(?:(?!<!--).)*?-->", re.DOTALL | re.MULTILINE)
_NOT_A_WORD = re.compile(r"[\W_]+")
_AND = re.compile(r"\band\b|[&/(),·]|및|[와과] ", re.IGNORECASE)
_QUALIFIER = re.compile(
    r"\b(?:\d+개?|key|main|primary|secondary|data|list|of|used|consulted|주요|목록|근거|사용한|인용|1차)\b"
)


def plain_words(text: str) -> str:
    """In lower case, with single spaces in place of all punctuation."""
    return _NOT_A_WORD.sub(" ", normalised(text).casefold()).strip()


def _stem(name: str) -> str:
    return plain_words(name).replace(" ", "").removesuffix("s")


_GROUP_OF = {_stem(name): group for group in _SAME_SECTION for name in group}


@functools.lru_cache(maxsize=256)
def _pattern(names: tuple[str, ...]) -> re.Pattern[str]:
    # Korean attaches particles and suffixes to a word (한계와, 한계점), and its spacing varies.
    options = [re.escape(words).replace(r"\ ", " ?") + r"s?\b" * words.isascii() for words in map(plain_words, names)]
    return re.compile(rf"\b(?:최종|핵심|주요|종합)?(?:{'|'.join(options)})")


def is_titled(title: str, names: tuple[str, ...]) -> bool:
    return _pattern(names).search(plain_words(title)) is not None


@functools.lru_cache(maxsize=256)
def is_source_heading(title: str) -> bool:
    """Stricter than `is_titled`, since each item below counts as a source, and those of "Energy sources" are none."""
    parts = [plain_words(part) for part in _AND.split(title)]
    names = (name for part in parts for name in (part, _QUALIFIER.sub("", part)))
    return any(_GROUP_OF.get(_stem(name)) is _SOURCE_HEADINGS for name in names)


def names_of(section: str, aliases: Mapping[str, Sequence[str]]) -> tuple[str, ...]:
    stem = _stem(section)
    added = [(key, *more) for key, more in aliases.items() if stem in map(_stem, (key, *more))]
    return (section, *_GROUP_OF.get(stem, ()), *(name for group in added for name in group))


def missing_sections(text: str, required: Sequence[str], aliases: Mapping[str, Sequence[str]]) -> list[str]:
    headings = [block.heading for block in blocks_of(_COMMENT.sub("", unfenced(text))) if block.heading]
    wanted = {section: names_of(section, aliases) for section in required}
    return [section for section, names in wanted.items() if not any(is_titled(title, names) for title in headings)]
