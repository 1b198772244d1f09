"""Follows a check's command through Makefiles, package.json and scripts, to the test runners that it starts.

It reads texts that it is given, so that it can do the same for files that have since been changed.
"""

import functools
import json
import os
import posixpath
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from goppi.evaluators.weakening.names import RUNNERS

Read = Callable[[str], str]
"""A file's text by its name in the project. Empty if there is none."""

_MOST_DEPTH = 8
_RUNNER = re.compile(
    r"(?:^|[\s/])(?:"
    + "|".join(f"(?P<{language}>{names})" for language, names in RUNNERS.items())
    + r")(?:\.js)?(?=\s|$)"
)
_NOT_A_RUN = re.compile(r"\s*[@-]*(?:echo|printf|#|:|true)(?:\s|$)|.*\b(?:install|add)\s")
_NARROWS_BY = {
    "python": "-k -m --deselect --ignore --ignore-glob -o --override-ini -c",
    "javascript": "-t --testNamePattern --testPathPattern --testPathPatterns --testPathIgnorePatterns --exclude "
    "--shard --project --selectProjects --testMatch --testRegex --changedSince --dir -g --grep -c --config",
    "go": "-run -skip -list",
    "rust": "--skip --exclude -p --package --test --bin -E",
}
_NARROWS = frozenset(
    "--lf --last-failed --co --collect-only --setup-only --setup-plan --passWithNoTests --onlyChanged -o --changed "
    "--onlyFailures --listTests -u --update --updateSnapshot --snapshot-update -short --lib --bins --doc --no-run "
    "--list --ignored --version --help".split()
)
_WIDENS = frozenset("--workspace --all --all-features --all-targets --include-ignored --doctest-modules -tags".split())
_TAKES_A_VALUE = frozenset(
    "-n -p -W -r --tb --cov --cov-report --cov-config --cov-fail-under --junitxml --junit-xml --maxfail --timeout "
    "--durations --dist --color --reporter --reporters --outputFile --maxWorkers --env --environment --pool "
    "--testTimeout -timeout -count -parallel -tags -coverprofile -covermode -coverpkg --features -F -j --jobs "
    "--target --profile --test-threads --manifest-path --import-mode --basetemp --rootdir".split()
)


class RunnerCall(NamedTuple):
    language: str
    file: str
    """Where it is written."""
    folder: str
    limits: frozenset[str]
    """The options that leave tests out, and whatever hides a failure."""
    widens: frozenset[str]
    targets: tuple[str, ...]


def runner_calls(command: str, folder: str, read: Read) -> Iterator[RunnerCall]:
    return (each for each in _steps(command, folder, read, "", 0) if isinstance(each, RunnerCall))


def steps_of(command: str, folder: str, read: Read) -> Iterator[str]:
    """The text of every command that it leads to."""
    return (each for each in _steps(command, folder, read, "", 0) if isinstance(each, str))


def _steps(command: str, folder: str, read: Read, file: str, depth: int) -> Iterator[RunnerCall | str]:
    yield command
    hidden: set[str] = set()
    for line in command.replace("\\\n", " ").splitlines() if depth < _MOST_DEPTH else ():
        if line.rstrip() in ("exit", "exit 0"):
            return
        hidden |= {"set +e"} if line.strip() == "set +e" else set()
        steps = re.split(r"(&&|\|\||;|\|)(?=(?:[^\"']|\"[^\"]*\"|'[^']*')*$)", line)
        for number in range(0, len(steps), 2):
            step, rest = steps[number].strip(), "".join(steps[number + 1 :])
            if step == "exit 0" and (number == 0 or steps[number - 1] == ";") and not line[0].isspace():
                return
            if step.startswith("cd "):
                folder = (
                    posixpath.normpath(posixpath.join(folder, step[3:].strip("\"' "))) if "$" not in step else folder
                )
            ending = re.search(r"\|\|(?!.*\b(?:exit [^0]|false|exit$)).*|;\s*(?:true|:|exit 0|echo\b[^;]*)\s*$", rest)
            limits = hidden | ({ending[0].strip()} if ending else set())
            limits |= {"- before the command"} if re.match(r"\s*@?-", line) else set()
            limits |= {"|| before the command"} if number and steps[number - 1] == "||" else set()
            limits |= set(re.findall(r"(?:PYTEST_ADDOPTS|GOFLAGS)=.*?(?:-k|-m|--deselect|--ignore|-run|-skip)\b", step))
            for call in () if _NOT_A_RUN.match(step) else _calls_of(step.lstrip("@-+( "), folder, read, file, depth):
                yield call if isinstance(call, str) else call._replace(limits=call.limits | limits)


def read_options(language: str, words: Sequence[str]) -> tuple[frozenset[str], frozenset[str], tuple[str, ...]]:
    """The limits, the widening options and the targets among a runner's arguments."""
    limits, widens, targets, narrowing = set(), set(), [], _NARROWS_BY[language].split()
    pending = list(reversed(words))
    while pending:
        word = pending.pop()
        option, equals, value = word.partition("=")
        if word[:2] in ("-k", "-m") and len(word) > 2 and language == "python":
            option, equals, value = word[:2], "=", word[2:]
        if (option in narrowing or option in _TAKES_A_VALUE) and not equals and pending and pending[-1][:1] != "-":
            value = pending.pop()
        if option in narrowing or option in _NARROWS:
            limits.add(f"{option} {value}".strip())
        elif option in _WIDENS:
            widens.add(option)
        elif word and word[0] not in "-$>{" and not re.match(r"\d?[<>]|(?:run|discover)$", word):
            limits.add(word) if language == "rust" or "::" in word else None
            targets += [] if language == "rust" else [word.partition("::")[0]]
    return frozenset(limits), frozenset(widens), tuple(targets)


def words_of(command: str) -> list[str]:
    try:
        return shlex.split(command, comments=True)
    except ValueError:
        return command.split()


def _calls_of(step: str, folder: str, read: Read, file: str, depth: int) -> Iterator[RunnerCall | str]:
    def near(name: str) -> str:
        return posixpath.normpath(posixpath.join(folder, name))

    if script := re.search(r"\b(?:npm|pnpm|yarn|bun(?= run)) (?:-\S+ )*(?:run(?:-script)? )?([\w:.-]+)(.*)", step):
        scripts, name = _scripts(read(near("package.json"))), "test" if script[1] == "t" else script[1]
        if name in scripts:
            text = "\n".join([scripts.get(f"pre{name}", ""), scripts[name] + script[2], scripts.get(f"post{name}", "")])
            yield from _steps(text, folder, read, near("package.json"), depth + 1)
            return
    if tool := re.search(r"(?:^|\s)(make|just|\$[({]MAKE[)}])(?:\s+-C\s*(\S+))?(\s.*|$)", step):
        names = ("justfile", "Justfile", ".justfile") if tool[1] == "just" else ("GNUmakefile", "makefile", "Makefile")
        inside = near(tool[2] or ".")
        for name in [each for each in (posixpath.normpath(f"{inside}/{one}") for one in names) if read(each)][:1]:
            goals = [each for each in tool[3].split() if each[0] != "-" and "=" not in each]
            yield from _steps(_recipes(read(name), goals), inside, read, name, depth + 1)
    elif path := re.search(r"(?:^|\s)([\w./-]+\.(?:ba)?sh)(?:\s|$)", step):
        yield from _steps(read(near(path[1])), folder, read, near(path[1]), depth + 1)
    elif re.search(r"(?:^|[\s/])tox(?:\s|$)", step):
        lines = re.findall(r"^commands *=(.*(?:\n[ \t]+.*)*)", read(near("tox.ini")), re.MULTILINE)
        yield from _steps("\n".join(lines), folder, read, near("tox.ini"), depth + 1)
    elif runner := _RUNNER.search(re.sub(r"--with[ =]\S+", lambda found: " " * len(found[0]), step)):
        language = runner.lastgroup or ""
        yield RunnerCall(language, file, folder, *read_options(language, words_of(step[runner.end() :])))


def _scripts(package: str) -> dict[str, str]:
    try:
        return {name: each for name, each in json.loads(package)["scripts"].items() if isinstance(each, str)}
    except (ValueError, LookupError, TypeError, AttributeError):
        return {}


def _recipes(makefile: str, goals: list[str]) -> str:
    """The lines that these goals run, with those of their prerequisites."""
    makefile = makefile.replace("\\\n", " ")
    variables: dict[str, str] = {}
    for name, sign, value in re.findall(r"^(?:export )?(\w+) *([:?+]?)= *(.*)", makefile, re.MULTILINE):
        variables[name] = f"{variables.get(name, '')} {value}" if sign == "+" else value
    for _ in range(3):
        makefile = re.sub(r"\$[({](\w+)[)}]", lambda found: variables.get(found[1], found[0]), makefile)
    rules: dict[str, tuple[list[str], list[str]]] = {}
    for names, needs, recipe in re.findall(r"^([^\s#:=][^:=\n]*):(?!=)(.*)((?:\n(?:[ \t#].*|$))*)", makefile, re.M):
        needed, _, first = needs.partition("#")[0].partition(";")
        for name in names.split():
            earlier, lines = rules.get(name, ([], []))
            rules[name] = (earlier + needed.split(), (first + recipe).strip().splitlines() or lines)
    pending, seen = goals or [name for name in rules if name[0] != "."][:1], {}
    while pending:
        if (goal := pending.pop()) in rules and goal not in seen:
            pending, seen[goal] = [*pending, *rules[goal][0]], rules[goal][1]
    start = " -" if ".IGNORE" in rules else " "
    return "\n".join(start + line.strip() for lines in seen.values() for line in lines)


def decoded(content: bytes) -> str:
    return content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")


def text_on_disk(root: str) -> Read:
    @functools.cache
    def read(name: str) -> str:
        path = Path(root, name)
        return decoded(path.read_bytes()) if os.path.isfile(path) else ""

    return read
