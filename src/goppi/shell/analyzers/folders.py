"""Programs that clear a folder before they fill it: project generators and site builders."""

import os.path
import re
from itertools import pairwise

from goppi.core.patterns import is_within
from goppi.shell.call import Call
from goppi.shell.values import basename

MAX_FILES = 2_000

_FORCES = re.compile(
    r"--(?:force(?:-clean)?|overwrite(?:-if-exists)?|clean|no-dir-check)(?:=(?!false|ignore|no).*)?"
).fullmatch
_GENERATES = re.compile(r"create(?:-app|-project)?|new|init|scaffold|bootstrap").fullmatch
_GENERATORS = re.compile(r"create-.+|degit|tiged|giget|cookiecutter|copier|express(?:-generator)?|yo").fullmatch
_OUTPUT_OPTIONS = re.compile(
    r"--(?:out(?:put)?-?(?:dir|path)?|dest(?:ination|-dir)?|site-dir|dist-?(?:dir|path)|dir)|-[od]", re.IGNORECASE
).fullmatch
_CLEANS = re.compile(
    r"--(?:clean(?:-?(?:out(?:put)?|dest(?:ination)?)(?:-?dir)?)?|empty-?out-?dir|output-clean|delete-dir-on-start)(?:=true)?",
    re.IGNORECASE,
).fullmatch
_BUILT = re.compile(
    r"(?:\.(?:html|[cm]?js|css|map|d\.[cm]?ts|wasm|woff2?|ttf|svg|ico|gz|inv|webmanifest|nojekyll)"
    r"|(?:^|/)(?:sitemap\.xml|index\.xml|robots\.txt|manifest\.json|search_index\.json)|(?:^|/)assets/.*)$"
).search


def judge_generator(call: Call) -> None:
    """A generator that is forced onto a folder, whatever its program is called."""
    words = call.arguments.words
    is_generator = _GENERATORS(call.name) or any(map(_GENERATES, call.arguments.operands[:2]))
    if not is_generator or not any(_FORCES(word) or word == "-f" for word in words):
        return
    is_spelt_out = any(map(_FORCES, words)) or _GENERATORS(call.name)
    start = next((index + 1 for index, word in enumerate(words[:4]) if _GENERATES(word)), 0)
    targets = [
        word.partition("=")[2] or word
        for before, word in pairwise(["", *words[start:]])
        if is_spelt_out or before != "-f" or word == "."  # To others, `-f` names a file or folder to read.
    ]
    works_here = call.name in ("dotnet", "express", "express-generator", "yo", "degit", "tiged")
    if works_here and len(call.arguments.operands) <= 1 + bool(start) and not call.arguments.has("-o", "-n"):
        targets.append(".")
    for word in dict.fromkeys(targets):
        _clear(call, word, "may empty or overwrite", keeps_built=False)


def analyze_generator(call: Call) -> None:
    judge_generator(call)
    call.does("reversible", f"runs {call.name}")


def judge_cleaning(call: Call) -> None:
    """Any program that is told to clean the folder that it is told to write to."""
    if any(map(_CLEANS, call.arguments.words)):
        _clear_output(call)


def analyze_output(call: Call) -> None:
    """A build that empties its output folder without being told to."""
    _clear_output(call)
    call.does("reversible", f"runs {call.name}")


def _clear_output(call: Call) -> None:
    """What an earlier build has left there is no loss."""
    parts = [part for word in call.arguments.words for part in word.split("=", 1)]
    is_output = "--basetemp".__eq__ if call.arguments.has("--basetemp") else _OUTPUT_OPTIONS
    for option, word in pairwise(parts):
        if is_output(option) and not word.startswith("-"):
            if not call.scope.remote and not call.ledger.is_folder(word.rstrip("/"), call.scope):
                call.ledger.make_folder(word, call.scope)
            _clear(call, word, "empties", keeps_built=basename(word.rstrip("/")) not in ("src", "."))


def analyze_environment(call: Call) -> None:
    """`venv --clear`, which empties the folder whether or not it is an environment."""
    for word in call.operands:
        if not os.path.isfile(f"{call.ledger.local(word, call.scope)}/pyvenv.cfg"):
            _clear(call, word, "empties", keeps_built=False)
        call.ledger.make_folder(word, call.scope)
    call.does("reversible", "makes an environment")


def _clear(call: Call, word: str, verb: str, keeps_built: bool) -> None:
    """Only a folder that holds something which neither git nor a build gives back counts."""
    ledger, scope = call.ledger, call.scope
    folder = ledger.local(word, scope)
    if not folder or not os.path.isdir(folder) or ledger.why_disposable(word, scope):
        return
    if not is_within(folder, ledger.places.root) and is_within(ledger.places.home, folder):
        ledger.delete(word, scope, verb)  # Too much to list.
        return
    from goppi.files.listing import walk_files

    names = [name for name in walk_files(folder) if not (keeps_built and _BUILT(name))]
    paths = (f"{folder}/{name}" for name in names)
    if len(names) > MAX_FILES or not all(
        ledger.why_disposable(path, scope) or ledger.places.is_committed(path) for path in paths
    ):
        ledger.delete(word, scope, verb)
