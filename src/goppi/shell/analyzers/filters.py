"""Programs that list files or filter text. Some have small languages that can write files and run commands."""

import os.path
import re
from itertools import pairwise, takewhile

from goppi.core.patterns import is_glob
from goppi.shell.call import Call
from goppi.shell.values import Listing, unknown

_RUNS = ("-exec", "-execdir", "-ok", "-okdir")
_TAKE_TEXT = ("-name", "-iname", "-path", "-ipath", "-regex", "-iregex", "-printf")
_SED_RUNS = re.compile(r"(?:^|[;\n])[\d$,]*e(?: +(.+)|$)|^s([/|#,])(?:(?:\\.|(?!\2)[^\\])*+\2){2}[gpiI]*e[gpiI]*$")
_SED_WRITES = re.compile(r"(?:^|[;\n{]|[\d$]|/[gpiI\d]*)\s*w\s+([^\s;/]*[/.][^\s;]+)\s*$", re.MULTILINE)
_PATCHED = re.compile(r"^(?:[^\S\n]*\*\*\* (\w+ File|Move to): (.*\S)|(?:\+\+\+ b|--- a)/([^\t\n]+))", re.MULTILINE)
_AWK_STRING = r'"((?:[^"\\]|\\.)*+)"?'
_AWK_RUNS = re.compile(
    rf"\b(system)\s*\(\s*(?:{_AWK_STRING}\s*(\))?)?|\|\s*{_AWK_STRING}\s*(?=[;}}\n])|{_AWK_STRING}(\s*\|\s*getline)?"
)
"""Every string is matched, so that no call is found inside one."""
_AWK_WRITES = re.compile(rf"\bprintf?\b[^;{{}}>]{{0,200}}(>>?)\s*{_AWK_STRING}")


def analyze_ls(call: Call) -> Listing | None:
    prints_operands = call.arguments.has("-d") or all(
        is_glob(word) or _is_program(call, word) for word in call.operands
    )
    return Listing("\n".join(call.operands) + "\n") if call.operands and prints_operands else None


def _is_program(call: Call, word: str) -> bool:
    """As in `$(ls .venv/bin/python || echo python3)`, which picks the one that is there."""
    return "/bin/" in f"/{word}" and not call.ledger.is_folder(word, call.scope)


def analyze_lines(call: Call) -> Listing | None:
    """head, sort, grep and their kin print some of their input's lines, so what is left of a listing is one."""
    reads_files = len(call.operands) > ("grep" in call.name)
    is_whole = not reads_files and not call.arguments.has("-o", "-c", "--only-matching")
    return call.stdin if isinstance(call.stdin, Listing) and is_whole else None


def analyze_find(call: Call) -> str | None:
    """What is found stands as a glob, such as `src/**/*.pyc`, in effects and in the output."""
    if call.name in ("fd", "fdfind"):
        _fd(call)
        return None
    words = list(call.arguments.words)
    while words and words[0] in ("-H", "-L", "-P", "-E", "-x"):
        words.pop(0)
    count = next((index for index, word in enumerate(words) if word.startswith(("-", "(", "!"))), len(words))
    roots = words[:count] or ["."]
    for root in roots:
        call.ledger.read(root, call.scope, "searches")
    tests: list[str] = []
    rest = iter(words[count:])
    for word in rest:
        if word == "-delete":
            for found in _found(roots, tests):
                only_empty = "-empty" in tests and "-o" not in tests
                if only_empty and ("-type", "d") in pairwise(tests):
                    call.does("reversible", "removes empty folders")
                elif only_empty:
                    call.ledger.change("delete", "reversible", "deletes what is empty in", found, call.scope)
                else:
                    call.ledger.delete(found, call.scope)
        elif word in _RUNS:
            command = list(takewhile(lambda part: part not in (";", "+"), rest))
            for found in _found(roots, tests):
                call.run([part.replace("{}", found) for part in command])
        elif word in ("-fprint", "-fprint0", "-fprintf", "-fls"):
            call.ledger.write(next(rest, "-"), call.scope)
        else:
            tests += [word, next(rest, "")] if word in _TAKE_TEXT else [word]
    is_plain = {"-printf", "-ls", *_RUNS}.isdisjoint(words)
    return Listing("\n".join(_found(roots, tests)) + "\n") if is_plain else None


def _found(roots: list[str], tests: list[str]) -> list[str]:
    names: list[str] = []
    negates_group = any(word in ("!", "-not") and after == "(" for word, after in pairwise(tests))
    for choice in [] if negates_group else _alternatives(tests):
        wanted = [
            os.path.basename(choice[index + 1].rstrip("/*")) if "path" in word else choice[index + 1]
            for index, word in enumerate(choice[:-1])
            if word in ("-name", "-iname", "-path", "-ipath") and not {"!", "-not"} & set(choice[:index][-1:])
        ]
        if "-prune" not in choice or choice is tests:
            names.append(wanted[0] if wanted else "*")
    between = "/" if ("-maxdepth", "1") in pairwise(tests) else "/**/"
    return [f"{root.rstrip('/')}{between}{name or '*'}" for root in roots for name in dict.fromkeys(names or ["*"])]


def _alternatives(tests: list[str]) -> list[list[str]]:
    if "-o" not in tests and "-or" not in tests:
        return [tests]
    choices: list[list[str]] = [[]]
    for word in tests:
        if word in ("-o", "-or"):
            choices.append([])
        else:
            choices[-1].append(word)
    # `A -prune -o B` leaves A out. At the very end, `-prune` only keeps find from going deeper.
    choices[-1] = [word for word in choices[-1] if word != "-prune"]
    return choices


def _fd(call: Call) -> None:
    words = list(call.arguments.words)
    start = next((i for i, word in enumerate(words) if word in ("-x", "-X", "--exec", "--exec-batch")), len(words))
    operands = [word for word, place in zip(call.operands, call.arguments.places, strict=True) if place < start]
    extension = call.arguments.value("-e", "--extension")
    for root in operands[1:] or ["."]:
        call.ledger.read(root, call.scope, "searches")
        found = f"{root}/**/{f'*.{extension}' if extension else operands[0].strip('^$') if operands else '*'}"
        if command := words[start + 1 :]:
            has_place = any("{}" in word for word in command)
            call.run([word.replace("{}", found) for word in command] + ([] if has_place else [found]))


def analyze_patch(call: Call) -> None:
    """patch, `git apply` and apply_patch. The files are known when the command spells the patch out."""
    ledger, scope = call.ledger, call.scope
    sources = call.operands if call.name == "git" else call.arguments.values("-i", "--input")
    texts = [call.stdin, *(ledger.read(word, scope) for word in sources)]
    is_piped_diff = call.stdin is None and [words[:2] for words in ledger.commands[-2:-1]] == [["git", "diff"]]
    if is_piped_diff and call.arguments.has("-R", "--reverse") and not call.arguments.has("--cached"):
        ledger.change("write", "irreversible", "discards uncommitted changes in", ".", scope)
    if call.name == "patch":
        for word in call.operands[:1]:
            ledger.write(word, scope, "edit")
    elif call.name != "git":
        texts += call.operands
    for action, name, in_diff in _PATCHED.findall("\n".join(filter(None, texts))):
        if action == "Delete File":
            ledger.delete(name, scope)
        elif action or call.name in ("git", "patch"):
            ledger.write(
                name or in_diff, scope, "replace" if action == "Add File" else "move" if action == "Move to" else "edit"
            )
    call.does("reversible", "applies a patch")


def analyze_sed(call: Call) -> None:
    arguments = call.arguments
    operands = [word for word in call.operands if word]  # BSD sed takes an empty suffix after -i.
    suffix = next((word[2:] for word in arguments.words if word.startswith("-i.")), arguments.value("--in-place"))
    scripts = arguments.values("-e", "--expression")
    if not scripts and not arguments.has("-f", "--file"):
        scripts, operands = operands[:1], operands[1:]
    for word in operands:
        if not arguments.has("-i", "--in-place"):
            call.ledger.read(word, call.scope)
            continue
        if scripts in (["d"], ["1,$d"]) and not suffix:
            call.ledger.write(word, call.scope, text="")
        else:
            call.ledger.write(word, call.scope, "edit")
        if suffix:
            call.ledger.write(word + suffix, call.scope)
    for script in scripts:
        if runs := _SED_RUNS.search(script[:2000]):
            call.run_text(runs[1])
        for target in _SED_WRITES.findall(script[:2000]) if "w" in script else ():
            call.ledger.write(target, call.scope)


def analyze_awk(call: Call) -> None:
    inline = not call.arguments.has("-f")
    program, files = ("".join(call.operands[:1]), call.operands[1:]) if inline else ("", call.operands)
    for word in files:
        if "inplace" in call.arguments.values("-i"):
            call.ledger.write(word, call.scope, "edit")
        elif "=" not in word:
            call.ledger.read(word, call.scope)
    for found in _AWK_RUNS.finditer(program):
        is_call, command, is_whole, piped_to, text, is_read_from = found.groups()
        if piped_to:
            call.run_text(piped_to)
        elif is_read_from:
            call.run_possible_commands([text], call.scope)
        elif is_call:
            call.run_text(command and command.replace('\\"', '"') + ("" if is_whole else unknown("$FIELD")))
    for operator, target in _AWK_WRITES.findall(program):
        call.ledger.write(target, call.scope, "append" if operator == ">>" else "replace")
