"""Tells a secret from what else may stand after its name: a reference, source code or a sentence."""

import functools
import re

from goppi.core.secrets import MASK
from goppi.core.secrets.names import Certainty, certainty, may_name_anything

JUDGED_CHARACTERS = 240
"""A value is judged by its start, so that a long line costs no more than a short one."""

_RUN = re.compile(r"[A-Za-z0-9]+")
_SYLLABLES = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_UNSPEAKABLE = re.compile(
    r"[^aeiouy\d]{6}|[a-z]{25}|^(?=.{15}).*[^aeiouy\d]{5}|[a-z]\d{5}|\d[a-z]+\d|q[^ul]..|^\d+[a-z]{3}", re.I
)
_CONSTANT = re.compile(
    r"true|false|null|nil|none|undefined|yes|no|on|off|str|string|int|bool|boolean|bytes|text|any|number|required"
    r"|optional|include|omit|same-origin|inherit|read|write|\W{0,3}"
    r"|\*+|x{3,}|•+|\[?redacted\]?|\(sensitive(?: value)?\)",
    re.I,
)
_REFERENCE = re.compile(
    r"\$\{\{.*\}\}|\{\{.*\}\}|\{%.*%\}|<%.*%>|[$#]?\{[\w.]*(?:[(\[][\w.'\"]*[)\]])?(?:![rs])?\}|\$\{\w+:?[?+-].*\}"
    r"|\$\(\w+(?: .*)?\)|(?:(?:%[sr]|\$?\{\w*\})[:/. -]?){1,4}"
    r"|%\w+%|%\(\w+\)s|<[\w .'-]+>|\$(?:env:)?(?:[A-Z]+_?\d?)(?:_[A-Z\d]+)*|\$[a-z_]+|\$\d|`\w+ .*`"
    r"|!(?:Ref|Sub|GetAtt|ImportValue|secret|env_var) .*|\*[a-z_-]+|(?:/run|/var/run|/etc|~|\.\.?)/[\w./-]+"
)
_STRING = re.compile(r"""[rbf]?(?:"[^"]*"|'[^']*'|`[^`]*`)""")
_COMMENT = re.compile(r"\s+(?:#|//) .*")
_NAME = r"[$@&*]?[A-Za-z_]\w*+"
_CHAIN = rf"{_NAME}(?:(?:[?!]?\.|::|->){_NAME})*+"
_OPERATION = re.compile(
    rf"[(\[{{]*+(?:(?:await|new|not|yield|lambda|typeof|async|function)\b|{_CHAIN}(?:[(\[]|<[A-Za-z]+[>,<\[]"
    r"| (?:[-+*/%|&?=]|[=!<>]=+|\|\||&&|\?\?|=>|if|or|and|as|in|for) ))"
)
_END_OF_CODE = re.compile(r"[(\[{,;\\]$|[)\]>](?:\.\w+)*[:}`.]*$")
_OPERAND = re.compile(
    rf"[(\[{{]*+({_CHAIN}|-?\d{{1,3}})(?:\[\])?(?:([,;:)\]}}]++)(?:$|\s|\.(?:$|\W*\s|[a-z_]\w*(?:$|[(),;\s])))|$)"
)
_OWNER = re.compile(
    r"(?:self|this|cls|args|opts|options|config|cfg|conf|settings|req|request|process|os|env|var|local|data|module"
    r"|props|params|form|user|ctx)\.|[$@]\w+->"
)
_TYPE = re.compile(r"Secret(?:Str|String|Bytes)|[A-Z][a-z]+(?:Field|Type)|(?:str|string|String|bytes)\b.*")
_SENTENCE = re.compile(
    r"(?:the|an?|your|optional|if|used|must|should|str|string)\s|(?:\S++ ){7}|\S++ .*[a-z`]\.(?: |$)"
    r"|(?=[A-Z])(?:\S++ )*(?i:the|an?|to|for|of|is|not|if|key|token) \S++ \S"
)
_RANDOM = re.compile(r"[0-9a-f]{32}|(?=.*\d)(?=.*[a-z])(?=.*[A-Z])(?!/)(?=.*[A-Za-z\d]{16})[\w+/-]{20,400}={0,2}", re.A)
_RARE_SIGNS = frozenset("`^~|\\#@%!?;&<>$")
_JUMBLE = re.compile(r"(?=.*\d)(?=.*[A-Za-z]{2})[!-~]+$")
_SUBSTITUTES = re.compile(r"\$\{[\w.]{4,}[}:]|</\w+>|\w\.\w{4,}\(")
_UNLIKE_A_NAME = re.compile(r"\d\d|^\{\d\w{8}|^\{[A-Z][a-z]\w*\d\w*\d|^\{(?=.*\d).*(?:[a-z][A-Z]{2}|[A-Z]{2}[a-z])")
_HARMLESS = re.compile(r"[\^~>=]*\d+\.\d+\.[\w.-]+|#[0-9a-fA-F]{6}|(?:[A-Z][a-z]+){2,}")
"""A version, a colour or a type, which `cookie`, `Token` and `auth` also name."""


@functools.lru_cache(maxsize=8192)
def _is_word(run: str) -> bool:
    parts = _SYLLABLES.findall(run)
    if len(parts) > 2 and len(run) < (3.3 if len(run) > 18 else 2.6) * len(parts):
        return len(run) <= 5
    return not any(map(_UNSPEAKABLE.search, parts)) and (
        len(parts) > 3 or not re.search(r"\d[a-z]+\d|^\d+[A-Za-z][a-z]{2}", run)
    )


def is_words(text: str) -> bool:
    """Whether it is made of what people write in names and sentences, and has nothing random in it."""
    return all(map(_is_word, _RUN.findall(text[:JUDGED_CHARACTERS])))


def is_plain_words(text: str) -> bool:
    """Words with no digit or sign among them, such as `request.headers` or `Sign in`."""
    return re.fullmatch(r"(?:[^\W\d]|[ ./-])*[:?!]? ?", text[:JUDGED_CHARACTERS]) is not None and is_words(text)


def is_jumble(word: str) -> bool:
    """Whether it has so many kinds of signs that its quotes and brackets are only more of them."""
    signs = set(_RUN.sub("", word := word[:JUDGED_CHARACTERS]))
    is_odd = len(signs) >= 4 and len(signs & _RARE_SIGNS) >= (2 if len(signs) < 5 else 1) and len(word) >= 12
    return is_odd and _JUMBLE.match(word) is not None and not _SUBSTITUTES.search(word)


def is_placeholder(value: str) -> bool:
    """Whether it stands for a secret, or for none, as `${TOKEN}`, `<your key>` and `null` do."""
    if value.startswith(MASK) or _CONSTANT.fullmatch(value):
        return True
    if len(value) > JUDGED_CHARACTERS:
        return False
    if value[0] == "$" and value[1:].isidentifier() and certainty(value) and is_words(value):
        return True
    return _REFERENCE.fullmatch(value) is not None and (
        value[1] in "{(%" or (is_words(value) and not _UNLIKE_A_NAME.search(value))
    )


def looks_secret(value: str, shortest: int = 8) -> bool:
    """For a value whose name leaves it open."""
    value = value[:JUDGED_CHARACTERS]
    if len(value) < shortest or not value.isascii() or re.search(r"\s|://|^[~.]*/\w+/|\\[dswb]|\{\w*\}", value):
        return False
    is_mixed = (
        len(value) >= 12 and re.search(r"\d\d", value) and re.search("[a-z]", value) and re.search("[A-Z]", value)
    )
    return not is_placeholder(value) and (bool(is_mixed) or not is_words(value))


def is_random_setting(name: str, value: str) -> bool:
    """Whether a variable holds what can only be a key, whatever it is called."""
    return bool(_RANDOM.fullmatch(value)) and may_name_anything(name) and looks_secret(value) and not is_words(value)


def is_code(value: str, name: str, is_setting: bool) -> bool:
    """Whether an unquoted value is an expression. With `is_setting`, it is written as in a .env file."""
    code = _COMMENT.sub("", _STRING.sub("_", value[:JUDGED_CHARACTERS])).rstrip()
    if re.search(r"[\w)][#$@^~]|[#^]\w", code) or not is_words(code):
        return False
    if _OPERATION.match(code):
        is_closed = sum(map(code.count, "([{")) == sum(map(code.count, ")]}"))
        if is_setting:
            return is_closed and code[-1] in ")],;" and re.search(r"[._,]|\(\)", code) is not None
        return " " in code or len(value) >= JUDGED_CHARACTERS or _END_OF_CODE.search(code) is not None
    if not (operand := _OPERAND.match(code)):
        return False
    chain, ending = operand.groups()
    if ending or _OWNER.match(chain):
        return True
    if chain.endswith(f".{name}"):
        return True
    if re.search(r"\d\d", chain) or (is_setting and "." not in chain and chain != name):
        return False
    last = re.split(r"[._]|(?<=[a-z])(?=[A-Z])", chain)[-1].lower()
    names_a_secret = last in ("password", "passwd", "pwd", "pw", "secret", "token", "key", "auth", "credentials")
    return names_a_secret or bool(_OWNER.match(name) or _TYPE.fullmatch(chain) or (chain.isupper() and "_" in chain))


def is_sentence(value: str) -> bool:
    return _SENTENCE.match(value[:JUDGED_CHARACTERS]) is not None and is_words(value)


def _repeats(name: str, value: str) -> bool:
    """As `TOKEN_VARIABLE = "API_TOKEN"` does, it only says where the secret is."""
    words = [word.lower() for word in _SYLLABLES.findall(value[:JUDGED_CHARACTERS])]
    return len(words) > 1 and "".join(words) in "".join(_SYLLABLES.findall(name)).lower() and value.isascii()


def is_secret(value: str, name: str, level: Certainty) -> bool:
    """For a value that is known to be literal text."""
    if is_placeholder(value) or _repeats(name, value):
        return False
    if level == Certainty.MAYBE:
        if name.lower().endswith("pin"):
            return value.isdigit() and 4 <= len(value) <= 8
        is_long = name.endswith("_KEY") and len(value) >= 16 and re.search(r"\d", value) and " " not in value
        return bool(is_long) or looks_secret(value, 16 if name.lower() in ("key", "keys", "sig", "session") else 8)
    if level == Certainty.LIKELY:
        if _HARMLESS.fullmatch(value) and (not value.isalpha() or is_words(value)):
            return False
        return len(value) >= 6 and (not is_plain_words(value) or len(value) >= 16 or name.isupper())
    return not (value.istitle() and value.lower().rstrip(": ") == name.lower())  # The label of a form's field.
