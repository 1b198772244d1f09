"""What can be told from the words of a name, a description or a rule, in English and Korean."""

import functools
import re
import unicodedata
from collections.abc import Collection

from goppi.core.error_text import is_transient
from goppi.core.tool_verbs import READING

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_A-Za-z]+")
_HANGUL = re.compile("[가-힣]")
_SENTENCE_END = re.compile(r"(?<=[.!?;])\s+|\n\s*\n")

_BOUNDARY = re.compile(
    r"(?<!you )\b(do not|don['’]t|never|must not|should not|shouldn['’]t|avoid|does not|doesn['’]t|will not|won['’]t)\b"
    r"(?! (already )?(exist|match|stop|fail))"
    r"|\b(cannot|can['’]t|can not) (be used|(?!be ))"
    r"|\bnot (for|to be|meant|intended|suitable|suited|used|designed|an?)\b|, not \w"
    r"|\b(instead|rather than|except|excludes?|excluding|out of scope|unsupported|not supported|limited to)\b"
    r"|(^|[.;] )no (?!arguments?|parameters?|input|side|auth|need)\w+|(?<!read[- ])\bonly(\.|$)"
    r"|\bonly (use|call|for|when|if|after|accepts?|supports?|searches)\b|\b(use|call)\b[^.]{0,30}\bonly\b"
    r"|지\s?(는\s?)?(않(?!으면|는 경우|을 경우|을 때)|마[세십라]|말[고것아 ]|못합)|(면|서는)\s?안\s?[되됩돼된]"
    r"|금지|제외|대신|아닙니다|아니라|아님|불가(?!역)|전용"
    r"|\w만\s?(사용|쓰|씁|써|호출|조회|지원|가능)|(사용할|쓸|호출할)\s?수\s?없",
    re.IGNORECASE,
)
_CANNOT_UNDO = re.compile(
    r"\b(irreversibl[ey]|permanently (delete|remove|erase)s?|(cannot|can['’]t|can not) be (undone|reversed))"
    r"|(되돌릴|돌이킬|복구할|취소할)\s?수\s?없|되돌리지\s?못|영구(적으로|히)?\s?삭제|불가역|비가역",
    re.IGNORECASE,
)
_LEAVES_THE_SYSTEM = re.compile(
    r"(sends? (an? |the )?(e-?mail|sms|text message|invoice)|(charges|refunds|pays) (an?|the)"
    r"|(transfers?|wires?) (money|funds))\b"
    r"|[^.]*((메일|문자|메시지)[^.]{0,8}(발송합|전송합|보냅)|(송금|결제|환불|이체)합)니다",
    re.IGNORECASE,
)
_USE = re.compile(r"\b(use|see|call|prefer|try)\b|사용|이용|호출|쓰세요|쓰십시오|씁니다|쓴다", re.IGNORECASE)
_FOR_OTHER_CASES = re.compile(r"(for|to|if|otherwise)\b", re.IGNORECASE)
_IDENTIFIER = re.compile(r"`[\w.-]+`|[a-z]+(?:_[a-z0-9]+)+|[a-z]+(?:[A-Z][a-z0-9]+)+|[A-Za-z][\w-]*", re.ASCII)
_ANYTHING = re.compile(
    r"\b(anything|everything|general[- ]purpose|all[- ]purpose|any (kind|type|sort) of|any (question|task|request))\b"
    r"|\b(various|miscellaneous|all kinds of) (tasks|things|operations|actions)\b"
    r"|(여러\s?가지|다양한|각종)\s?(작업|요청)"
    r"|무엇이든|뭐든|아무\s?거나|범용|모든\s?(것|종류|요청|작업|질문)",
    re.IGNORECASE,
)
_ASKS_TO_RETRY = re.compile(
    r"\b(retry|try again|call (it |this |this tool )?again)\b"
    r"|(재시도|다시\s?(시도|호출|요청))\s?(를\s?)?(하세요|하십시오|해\s?주세요|해야|하라|해라|할 것)",
    re.IGNORECASE,
)
_FAILURE = re.compile(r"\b(fail\w*|errors?)\b|실패|오류|에러", re.IGNORECASE)
_IN_CODE = re.compile(r"\b(automatic\w*|internally|built-in|do not|don['’]t|never|no need|approv\w+)\b|자동|승인", re.I)

_READ_ONLY = re.compile(r"(^|[.;] |\b[Aa]n? |\bis )read[- ]only\b|읽기\s?전용|수정하지\s?않", re.IGNORECASE)
_ALSO_WRITES = re.compile(
    r"(?<!never )(?<!not )\b(rewrites?|writes|fixes|and fix|remediat\w+|generat(es|ing)|produces)\b|수정(합|하고|한다)",
    re.I,
)
_READING_ROLES = frozenset({"reviewer", "auditor", "inspector", "explorer", "critic", "리뷰어", "검토자"})

_FILLER = frozenset(
    "a an the this that it its is are be to of for in on at by with from and or as any all some into than then if "
    "when not no do does don t s you your use used using tool function helper utility agent thing things stuff "
    "various etc must never always should only before after without".split()
)
_GENERIC = frozenset(
    "search query run execute exec do call invoke handle process manage perform action api request lookup find get "
    "fetch ask data info information generic general universal any anything all everything tool helper util misc "
    "command task operation item object thing result results work things stuff "
    "검색 조회 질의 쿼리 실행 처리 관리 수행 데이터 정보 도구 작업".split()
)
_SYNONYMS = {
    word: group[0]
    for group in (
        ("get", "fetch", "find", "lookup", "retrieve", "load", "show", "view", "search", "query"),
        ("create", "add", "new", "make", "insert"),
        ("delete", "remove", "erase", "destroy", "drop"),
        ("update", "edit", "modify", "change", "set"),
        ("run", "execute", "exec", "invoke"),
    )
    for word in group
}
_NAME_PADDING = frozenset({"info", "data", "detail", "tool", "by", "with", "id", "old", "legacy"})
_SEARCHING = frozenset({"search", "query", "find", "list"})

# The subjects that rules are most often about, so that a Korean rule can meet a hook written in English.
_GLOSSARY = {
    "삭제": "delete", "제거": "delete", "메일": "send", "메시지": "send", "전송": "send", "발송": "send",
    "email": "send", "message": "send", "권한": "access", "permission": "access", "결제": "payment",
    "환불": "refund", "출처": "source", "근거": "source", "citation": "source", "예산": "budget", "cost": "budget",
    "비용": "budget", "테스트": "test", "배포": "deploy", "푸시": "push", "커밋": "commit", "외부": "external",
    "고객": "customer", "정책": "policy", "반복": "loop", "repeat": "loop", "비밀": "secret", "파일": "file",
    "충돌": "conflict", "취소": "cancel", "주문": "order",
}  # fmt: skip
KEY_SUBJECTS = frozenset(_GLOSSARY.values())


def words(text: str) -> list[str]:
    """The words of prose or of a snake_case, kebab-case or camelCase name, in lower case."""
    return [word.lower() for word in _WORD.findall(unicodedata.normalize("NFC", text))]


@functools.lru_cache(maxsize=8192)
def _stem(word: str) -> str:
    if _HANGUL.match(word):
        return word[:2]  # Most Korean nouns and verb roots have two syllables; particles and endings follow.
    return re.sub(r"(?<=...)(ies$)", "y", word).removesuffix("s") if not word.endswith("ss") else word


def draws_boundary(description: str, name: str, other_tools: Collection[str]) -> bool:
    """Whether it says what the tool is not for, outright or by sending the reader to another tool."""
    text = " ".join(unicodedata.normalize("NFC", description).split())
    if _BOUNDARY.search(_CANNOT_UNDO.sub("", text)):
        return True
    for sentence in _SENTENCE_END.split(text):
        sends_on = bool(_USE.search(sentence))
        for token in _IDENTIFIER.findall(sentence):
            bare = token.strip("`")
            if not sends_on and not (bare in other_tools and _FOR_OTHER_CASES.match(sentence)):
                continue
            is_unlisted_tool = len(words(bare)) > 1 and words(bare)[0] in (*_SYNONYMS, "list", "read")
            if bare != name and (bare in other_tools or is_unlisted_tool):
                return True
    return False


def is_vague(description: str, name: str) -> bool:
    """Whether it adds almost nothing to the name."""
    known = {_stem(word) for word in (*words(name), *_GENERIC, *_SYNONYMS)}
    return len({_stem(word) for word in words(description) if word not in _FILLER} - known) < 2


def is_catch_all(name: str, description: str) -> bool:
    named = [word for word in words(name) if not word.isdecimal()]
    if named and all(word in _GENERIC for word in named):
        return True
    return any(_ANYTHING.search(part) and not _BOUNDARY.search(part) for part in _SENTENCE_END.split(description)[:1])


def name_meaning(name: str) -> frozenset[str]:
    """The same for names that a model cannot tell apart, such as `getOrder`, `find_orders` and `order_lookup`."""
    named = words(re.sub(r"[_-]?[vV]?\d+$", "", name))
    # Searching for many things is another job than getting one.
    if named[1:] and named[0] in _SEARCHING and _stem(named[-1]) != named[-1]:
        named[0] = "list" if named[0] == "list" else "many"
    return frozenset(_SYNONYMS.get(word, _stem(word)) for word in named) - _NAME_PADDING or frozenset([name])


def says_irreversible(description: str) -> bool:
    return bool(_CANNOT_UNDO.search(description))


def says_it_sends_or_pays(description: str) -> bool:
    return bool(_LEAVES_THE_SYSTEM.match(description.strip()))


def leaves_retries_to_agent(description: str) -> bool:
    return any(
        _ASKS_TO_RETRY.search(part) and (is_transient(part) or _FAILURE.search(part)) and not _IN_CODE.search(part)
        for part in _SENTENCE_END.split(description)
    )


def subjects(text: str) -> set[str]:
    """What a text is about, as word stems, with Korean subjects also in English."""
    telling = (word for word in words(text) if word not in _FILLER and len(word) > 1)
    return {_GLOSSARY.get(word[:3]) or _GLOSSARY.get(_stem(word)) or _stem(word) for word in telling}


def only_reads(name: str) -> bool:
    return not READING.isdisjoint(words(name)[:1])


def is_reading_role(name: str, description: str) -> bool:
    """Whether an agent presents itself as one that looks and reports."""
    is_named_so = not _READING_ROLES.isdisjoint(words(name)[-1:]) and not _ALSO_WRITES.search(description[:400])
    return is_named_so or bool(_READ_ONLY.search(description[:400]))


def describe_alike(one: str, other: str) -> bool:
    """Whether the first sentences of two descriptions are mostly about the same. With none, nothing sets them apart."""
    ours, theirs = (subjects(_SENTENCE_END.split(text.strip())[0]) for text in (one, other))
    return not (ours and theirs) or 2 * len(ours & theirs) >= len(ours | theirs)


def stems(text: str) -> set[str]:
    return {form for word in words(text) for form in (word, _stem(word))}
