"""The secrets that are worth stopping a call for. Masking may hide too much at no cost, and this may not."""

import re
from collections.abc import Collection, Iterator

from msgspec import Struct

from goppi.core.secrets import shapes
from goppi.core.secrets.environment import COMMON_WORDS, SHORTEST_LITERAL
from goppi.core.secrets.finding import Span, find_secrets
from goppi.core.secrets.names import Certainty, certainty
from goppi.core.secrets.text import Text
from goppi.core.secrets.values import is_placeholder, is_plain_words, is_words

_MADE_UP = re.compile(
    r"example|sample|dummy|fake|placeholder|change.?(?:me|this|it)|replace|your|redacted|insecure|not.?a?.?real|todo"
    r"|xxxx|\*\*\*|\.\.\.|…|<.*>|^[srp]k_test_|^pk_|(?<![a-z])(?:test|dev|demo|local|mock|foo|my)(?![a-z])"
    r"|^(?:pass(?:word)?|secret|admin|root|user|guest)\W?\d*\W?$|(?<![a-z])here$",
    re.IGNORECASE,
)
_FILLER = re.compile(r"(.)\1{7}|0?123456789|abcdefgh|deadbeef|abc123", re.IGNORECASE)
_ASSIGNED = r"""(?i:secret|pass|pwd|token|key|credential|auth)[\w.-]{0,40}\\?["']?\]?(?:: ?\w+)? *(?::=|=>|[:=]) *"""
_NAME = re.compile(r"[\w.-]*\Z")
_VALUE = re.compile(
    r"""[rb]?\\?(["'`])([^\s"'`\\]{10,400})\\?\1|([^\s"'`\\(){}\[\]<>,;]{12,400})(?=[ \t]*(?:$|[#"'])| [a-z])""", re.M
)
_LONG_WORD = re.compile(r"[A-Za-z0-9+/_-]{20,}")
_TELLING = re.compile(r"secret|pass|pwd|token|key|authorization", re.IGNORECASE)
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_HOST = re.compile(r"@([\w.-]+)")
_NO_REAL_HOST = re.compile(r"^[^.]*$|^127\.|^0\.0|(?:^|\.)(?:example|test|local|localhost|invalid|host|domain)(?:\.|$)")
_NOT_A_KEY = re.compile(
    r"^(?:sha\d+[-:]|h1:|\$2[aby]\$|\$argon|pbkdf2|ENC\[|arn:|urn:|\d+\.\d+)|://|^[~.]*/\w+/|[${%]\w*[{(}]"
)
_KINDS = {"tokens": "an access token", "private_keys": "a private key", "prefixed": "an access token"}


class Leak(Struct, frozen=True):
    kind: str
    """For a person: "a private key"."""
    value: str
    start: int

    @property
    def mark(self) -> str:
        """One line of it, by which it can be looked for."""
        return max(re.split(r"\\[rn]|\s", self.value), key=len)


def find_leaks(string: str, known: Collection[str] = (), *, by_name: bool = True) -> list[Leak]:
    """`known` are the secrets of this machine. Without `by_name`, only they and the unmistakable shapes count."""
    text = Text(string, is_shell=False)
    found = [Leak("one of this machine's secrets", each, string.find(each)) for each in known if each in string]
    for finder, kind in _KINDS.items():
        spans = getattr(shapes, finder)(text) if by_name or finder != "prefixed" else ()
        found += [Leak(kind, string[start:end], start) for start, end in spans if _is_real(string[start:end], by_name)]
    if by_name:
        found += [Leak("a password in an address", string[start:end], start) for start, end in _logins(text)]
        found += [Leak("a password or a key", string[start:end], start) for start, end in _named(text)]
    return list({leak.start: leak for leak in reversed(found)}.values())[::-1]


def secrets_in_settings(string: str) -> list[Leak]:
    """For a file that is made to hold secrets, such as `.env`, where a weak password is one too."""
    spans = [span for span in find_secrets(string) if not _is_local_login(string, span)]
    values = [Leak("a password or a key", string[start:end].strip(), start) for start, end in spans]
    return [leak for leak in values if leak.value.startswith("-----") or is_worth_keeping(leak.value)]


def is_worth_keeping(value: str) -> bool:
    if len(value) < SHORTEST_LITERAL or value.lower() in COMMON_WORDS or is_placeholder(value):
        return False
    return not _is_made_up(value) and (not is_plain_words(value) or len(value) >= 20)


def is_distinctive(value: str) -> bool:
    """Whether a text that holds this value has it from the secret, and not by chance."""
    return is_worth_keeping(value) and not is_plain_words(value) and not value.isdecimal()


def _is_made_up(value: str) -> bool:
    """A long random value may hold `dev` or `my` by chance, so a short word counts only beside other words."""
    found = _MADE_UP.search(value)
    return found is not None and (len(found[0]) > 4 or found[0].lower() in ("xxxx", "...", "***") or is_words(value))


def _is_real(value: str, takes_any: bool) -> bool:
    if value.startswith("-----") or "PRIVATE KEY" in value:
        return len(value) > 90 and not re.search(r"\.\.\.|xxxx|XXXX|EXAMPLE", value[:200])
    if value.startswith("eyJ") and (not takes_any or "SflKxwRJSM" in value):  # The token that jwt.io shows.
        return False
    return not _is_made_up(value) and not _FILLER.search(value) and bool(re.search(r"\d|[a-z][A-Z]|^A[KS]IA", value))


def _is_random(value: str) -> bool:
    is_mixed = re.search(r"\d", value) and re.search("[A-Za-z]", value)
    is_excused = _is_made_up(value) or _FILLER.search(value) or _NOT_A_KEY.search(value) or is_placeholder(value)
    return bool(is_mixed) and value.isascii() and not is_excused and not is_words(value)


def _is_local_login(string: str, span: Span) -> bool:
    host = _HOST.match(string, span[1])
    return host is not None and bool(_NO_REAL_HOST.search(host[1])) and is_words(string[span[0] : span[1]])


def _logins(text: Text) -> Iterator[Span]:
    for start, end in text.search(r"://[^\s/:@]*:[^\s@/]{6,200}@[\w.-]+"):
        login, _, host = text.string[start + 3 : end].rpartition("@")
        password = login.partition(":")[2]
        if not _NO_REAL_HOST.search(host) and is_worth_keeping(password) and not re.search(r"[{}$%\[]", password[:2]):
            if re.search(r"\d", password) and not _FILLER.search(password):
                yield end - len(host) - 1 - len(password), end - len(host) - 1


def _named(text: Text) -> Iterator[Span]:
    """Most stand right after their name. For XML, Kubernetes and the like, the masker's findings are sifted."""
    yield from _assigned(text)
    string = text.string
    for line in _near_long_words(text):
        for start, end in find_secrets(string[line]):
            for word in _LONG_WORD.finditer(string, line.start + start, line.start + end):
                names = re.findall(r"[\w.-]+", string[line.start : word.start()] + string[word.end() : line.stop])
                if _is_random(word[0]) and not _UUID.fullmatch(word[0]) and Certainty.SURE in map(certainty, names):
                    yield word.span()


def _near_long_words(text: Text) -> Iterator[slice]:
    """The lines around each word that may be a key. Reading all of a large file as the masker does would be slow."""
    string, done = text.string, 0
    for start, end in text.search(rf"(?:^|[\s\"'>:={{,\[]){_LONG_WORD.pattern}"):
        if (
            start >= done
            and _TELLING.search(string, max(start - 200, 0), end + 100)
            and _is_random(string[start + 1 : end])
        ):
            done = min(end + 100, len(string))
            yield slice(max(string.rfind("\n", max(start - 400, 0), max(start - 200, 0)) + 1, start - 400), done)


def _assigned(text: Text) -> Iterator[Span]:
    string = text.string
    for start, end in text.search(_ASSIGNED):
        if not (value := _VALUE.match(string, end)):
            continue
        head = _NAME.search(string, max(start - 60, 0), start)
        name = (head[0] if head else "") + re.split(r"[^\w.-]", string[start:end])[0]
        level, group = certainty(name), value.lastindex or 0
        is_long = len(value[group]) >= 20 and not (_UUID.fullmatch(value[group]) and not name.isupper())
        is_told = level == Certainty.SURE or (
            is_long and (level == Certainty.LIKELY or (level and name.endswith("_KEY")))
        )
        is_code = group == 3 and re.fullmatch(r"[A-Za-z_]\w*(?:\.\w+)+|[a-z\d]+(?:_[a-z\d]+)+", value[group])
        if is_told and not is_code and _is_random(value[group]):
            yield value.span(group)
