"""Secrets that only their place in a command or a call gives away, such as the one after `mysql -p`."""

import re
from collections.abc import Iterator

from goppi.core.secrets.assignments import SHELL_WORD, Name, quoted_value, shell_word
from goppi.core.secrets.hints import PHRASE
from goppi.core.secrets.names import Certainty
from goppi.core.secrets.text import Span, Text, skip
from goppi.core.secrets.values import is_placeholder

_OPTIONS = {
    "curl": r"(?:-[a-zA-Z]{0,4}[uU]|--(?:proxy-)?user)[ =]?(?P<login>)|(?:-b|--cookie) ",
    "https?|xh": r"(?:-a|--auth)[ =](?P<login>)",
    r"mysql\w{0,6}|mariadb(?:-dump)?|7z": r"-p(?=\S)",
    r"sshpass|twine|mongo(?:sh|dump|restore|export|import)|(?:docker|podman|az|oc|cf|registry) login": r"-p ?",
    "redis-cli|valkey-cli": r"-a ",
    "sqlcmd|bcp|zip|unzip|mosquitto_[ps]ub|ipmitool": r"-P ?",
    "ldap(?:search|add|modify)|add-generic-password": r"-w ?",
    "smbclient": r"(?:-U|--user)[ =]?(?P<login>)",
    "openssl enc": r"-k ",
    "ssh-keygen": r"-[NP] ",
    "secret set": r"(?:-b|--body)[ =]",
    "mongo": r"-p (?!\d+:\d)",
}
_PROGRAMS = "|".join(_OPTIONS)

_PASSWORD = Name("password", 0, Certainty.SURE)
_TOKEN = Name("token", 0, Certainty.LIKELY)
_END_OF_COMMAND = re.compile(r"(?<![\\\r])\r?\n|&&| \| |; ?\w+ ")
_LOGIN = re.compile(r"""["']?[^\s:%"']{0,200}+(?:%\w\w[^\s:"']{0,200}+:|[:%])""")
_LITERAL_NAME = re.compile(r"""["']?[\w.-]{1,200}+=""")
_ACCOUNT = re.compile(
    r"(?:rabbitmqctl \w+|htpasswd(?=(?: +-\w+){0,4}? +-\w*b)"
    r"(?:(?=(?: +-\w+){0,4}? +-\w*n)(?: +-\w*C \d+| +-\w+){1,6}+|(?: +-\w*C \d+| +-\w+){1,6}+ +\S{1,200}+))"
    r" +\S{1,200}+ +"
)
"""Up to the password. `htpasswd` takes one only with `-b`, and after a file unless it has `-n`."""
_FIRST_ARGUMENT = re.compile(r"[^,\n()]{1,200}+, *")
_PIPED = re.compile(r"""(?s).*\b(?:echo|printf) +(?:-n +|["']%s\S* +)?(?=.*\|)""")


def option_secrets(text: Text) -> Iterator[Span]:
    string, options, checked = text.string, None, 0
    for start, end in text.outside_quotes(rf"\b(?:{_PROGRAMS}) -?| -"):
        if start < checked:
            continue
        if string[start] != " ":
            program = string[start:end].rstrip(" -")
            options = next(re.compile(each) for names, each in _OPTIONS.items() if re.fullmatch(names, program))
        elif options and _END_OF_COMMAND.search(string, checked, start + 1):
            options = None
        checked = end - 1
        if options and string[end - 1] == "-" and (option := options.match(string, end - 1)):
            checked = skip(SHELL_WORD, string, option.end(), len(string))
            if option.lastgroup:
                yield from _after(_LOGIN, text, option.end())
            elif not string.startswith(" -", option.end() - 1):
                yield from shell_word(text, _PASSWORD, option.end())
            if program == "sshpass":
                options = None  # The options that follow are ssh's.


def phrase_secrets(text: Text) -> Iterator[Span]:
    string, done = text.string, 0
    for start, end in text.outside_quotes(PHRASE):
        if start < done:
            continue
        phrase, found = string[start:end], []
        if phrase.endswith(("'", '"', ":")):
            found = list(shell_word(text, _PASSWORD, start + len(phrase.rstrip("\\'\""))))
        elif phrase.startswith(("htpasswd", "rabbitmqctl")):
            account = _ACCOUNT.match(string, start)
            found = list(shell_word(text, _PASSWORD, account.end())) if account else []
        elif phrase.startswith("vault"):
            found = [] if re.match(r"-|\w+=", string[end : end + 20]) else list(shell_word(text, _TOKEN, end))
        elif phrase.startswith("--from-literal"):
            found = list(_after(_LITERAL_NAME, text, end))
        elif phrase.endswith("("):
            second = skip(_FIRST_ARGUMENT, string, end, len(string))
            found = list(shell_word(text, _PASSWORD, second)) if second > end and quoted_value(text, second) else []
        elif piped := _PIPED.match(before := text.before(start, 400)):
            found = list(shell_word(text, _PASSWORD, start - len(before) + piped.end()))
        done = max([done, *(last for _, last in found)])
        yield from found


def _after(label: re.Pattern[str], text: Text, position: int) -> Iterator[Span]:
    """The rest of a word such as `user:password`, which may be quoted as a whole."""
    if not (labelled := label.match(text.string, position)):
        return
    if not (quoted := quoted_value(text, position)):
        yield from shell_word(text, _PASSWORD, labelled.end())
    elif not is_placeholder(text.string[labelled.end() : quoted[1]]):
        yield labelled.end(), quoted[1]
