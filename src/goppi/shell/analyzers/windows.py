"""cmd.exe, as started from another shell. Its text is split into commands, not parsed."""

import re

from goppi.shell.call import Call
from goppi.shell.values import is_known, shown, starts_unknown, unknown

_TOKEN = re.compile(r"""(?P<end>[;&|{}()\n])|"(?P<double>[^"]*)"|'(?P<single>[^']*)'|(?P<word>[^\s;&|{}()"']+)""")
_VARIABLE = re.compile(r"%\w+%|\$[\w:]+")
_SWITCH = re.compile(r"/{1,2}[A-Za-z](?::\S*)?|-[A-Za-z]+(?::\S*)?").fullmatch


def analyze_cmd(call: Call) -> None:
    """Also the Windows commands that delete what they are given."""
    words = call.arguments.words
    if call.name.lower().removesuffix(".exe") != "cmd":
        for word in [word for word in words if not _SWITCH(word)] or [unknown("its input")]:
            call.ledger.delete(word.replace("\\", "/"), call.scope)
        return
    start = next((index + 1 for index, word in enumerate(words) if word.lower().lstrip("/") in ("c", "k")), None)
    _follow(call, call.stdin if start is None else " ".join(words[start:]))


def _follow(call: Call, text: str | None) -> None:
    if text is None or starts_unknown(text.lstrip()):
        call.runs_unseen()
        return
    call.does("reversible", f"runs {call.name}")
    words: list[str] = []
    for token in _TOKEN.finditer(shown(text) + "\n"):
        if token.lastgroup != "end":
            words.append(_VARIABLE.sub(lambda name: unknown(name[0]), token[token.lastgroup or 0]))
            continue
        if words and is_known(words[0]):
            call.run([word.replace("\\", "/") for word in words])
        words = []
