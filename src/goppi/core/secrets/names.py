"""How surely a name says that its value is a secret."""

import functools
import re
from enum import IntEnum

LONGEST_NAME = 80


class Certainty(IntEnum):
    NONE = 0
    MAYBE = 1
    """Such as `serviceKey`: a secret if the value looks like one."""
    LIKELY = 2
    """Such as `token`, which a parser has too."""
    SURE = 3


_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[가-힣]+")
_VARIANT = (
    r"(?:_(?:base|value|string|str|confirm|confirmation|data|prod|production|dev|staging|test|live|old|new|current"
    r"|b|hex|raw|plain|text|json|pem|hash|v))*$"
)
_KINDS_OF_KEY = "api|access|secret|private|priv|signing|encryption|account|auth|master|license|subscription|client"
_KINDS_OF_TOKEN = "api|access|auth|bearer|bot|refresh|id|session|oauth|private|secret|security|github|gitlab|slack|npm"
_SURE = re.compile(
    rf"(?:secret|pass_?(?:w(?:or)?d|phrase|code)|(?:[a-z]_|db|require|store|key)pass|[a-z]_pwd?|_psk|authorization"
    rf"|(?:{_KINDS_OF_KEY}|shared)_?key|(?:{_KINDS_OF_TOKEN})_?token|masterauth|seed_phrase|card_?(?:number|no|num)"
    rf"|_cv[vc]|_ssn|비밀번호|비번|암호|패스워드|인증키|주민(?:등록)?번호|카드_?번호){_VARIANT}"
)
_LIKELY = re.compile(
    r"(?:token|credentials?|cookie|_(?:pass|pwd?|auth|jwt|bearer|otp|creds)|secrets|passwords|api_?keys"
    rf"|(?:{_KINDS_OF_TOKEN})_tokens|토큰){_VARIANT}"
)
_MAYBE = re.compile(
    r"(?:keys?|_(?:salt|pepper|dsn|pat|pin|sig|signature|mnemonic|tokens|session)|(?:php|j)sess(?:ion)?id)" + _VARIANT
)
_INSIDE = re.compile(r"_(?:secret|passw(?:or)?d|api_?key|(token|key))_")
_ABOUT_A_SECRET = re.compile(
    r"_(?:names?|files?|path|dir|type|prefix|header|enabled?|method|backend|id|ids|ur[li]|arn|ref|length|len|size|ttl"
    r"|timeout|expiry|expires?|expiration|lifetime|policy|field|label|re|regex|pattern|required|env|var|algorithm"
    r"|hashers?|validators|endpoint|provider|format|mode|version|count|error|message|prompt|stdin|authentication)$"
)
_PLAIN = re.compile(
    r"(?:page|next|continuation|cursor|pagination|per|max|first|eos|bos|pad|unk)_?tokens?$|^_(?:is|has|use|no)_"
    r"|(?:cache|sort|primary|foreign|partition|project|issue|public|pub|object|_s|call|idempotency|routing|host"
    r"|row|hot|mon|config)_?keys?$|_(?:first|second|last|single|multi|render|low|high|by|proxy|fastcgi|uwsgi|grpc)_pass$"
    r"|_(?:tests|checks|must|should|all)_pass$"
    r"|^_(?:existing|image_pull)_secrets?$|allow_credentials$|nopasswd$"
)
_NO_SECRET = re.compile(
    rf"{_ABOUT_A_SECRET.pattern}|{_PLAIN.pattern}|sha\d*(?:_|$)|md5|hash|digest|sum$|commit|rev(?:ision)?$|etag|uuid|guid"
    r"|fingerprint|pub|cert|chars|alphabet|letters|digits|_(?:tag|addr|address|host|bucket|model|price|branch)$"
)


def certainty(name: object) -> Certainty:
    return _certainty(name[-LONGEST_NAME:]) if isinstance(name, str) else Certainty.NONE


@functools.lru_cache(maxsize=4096)
def _certainty(name: str) -> Certainty:
    words = "_" + "_".join(_WORD.findall(name)).lower()
    if _PLAIN.search(words) or name in ("PWD", "OLDPWD", "PASS"):
        return Certainty.NONE
    is_variable = name.isupper() and "_" in name
    if _SURE.search(words):
        return Certainty.SURE
    if _LIKELY.search(words):
        return Certainty.SURE if is_variable and "_token" in words else Certainty.LIKELY
    if _MAYBE.search(words) or (is_variable and name.endswith("_SK")):
        return Certainty.MAYBE
    if (inside := _INSIDE.search(words)) and not _ABOUT_A_SECRET.search(words):
        return Certainty.LIKELY if is_variable and not inside[1] else Certainty.MAYBE
    return Certainty.NONE


def may_name_anything(name: str) -> bool:
    """Whether it is a variable that does not say what it holds, as `MAILGUN` does not and `GIT_COMMIT` does."""
    return bool(re.fullmatch(r"[A-Z][A-Z\d_]+", name)) and not _NO_SECRET.search(f"_{name.lower()}")


def is_secret_key(key: object) -> bool:
    """Whether whatever data holds under this key is masked, however it looks."""
    level = certainty(key)
    return level >= Certainty.LIKELY or (level == Certainty.MAYBE and str(key).endswith("_KEY"))
