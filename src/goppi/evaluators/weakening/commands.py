"""Follows a check's command through Makefiles, package.json and scripts, to the test runners that it starts.

It reads texts that it is given, so that it can do the same for files that have since been changed.
"""

import functools
import os
import posixpath
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from goppi.evaluators.weakening.names import RUNNERS
from goppi.files.listing import project_files
from goppi.shell.workspaces import (
    ScriptRequest,
    package_of,
    request_to_package_manager,
    request_to_task_runner,
    scripts_meant,
    wanted_packages,
    workspace_patterns,
)

Read = Callable[[str], str]
"""A file's text by its name in the project. Empty if there is none."""

_MOST_DEPTH = 8
_RUNNER = re.compile(
    r"(?:^|[\s/])(?:"
    + "|".join(f"(?P<{language}>{names})" for language, names in RUNNERS.items())
    + r")(?:\.js)?(?=\s|$)"
)
_NOT_A_RUN = re.compile(r"\s*[@-]*(?:echo|printf|#|:|true)(?:\s|$)|.*\b(?:install|add)\s")
_STARTS_SCRIPTS = re.compile(r"(?:^|[\s/])(npm|pnpm|yarn|bun|turbo|lerna|run-[sp]|npm-run-all)(?=\s)")
_NARROWS_BY = {
    "python": "-k -m --tag --exclude-tag --deselect --ignore --ignore-glob -o --override-ini -c",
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
    "--target --profile --test-threads --manifest-path --import-mode --basetemp --rootdir "
    "--settings --parallel --verbosity".split()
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


class ProjectTexts:
    """A project as it is, or as it was."""

    def __init__(self, read: Read, names: Callable[[], Iterable[str]]) -> None:
        self.read, self._names = read, names

    @functools.cached_property
    def _packages(self) -> list[str]:
        return [name for name in self._names() if name.endswith("/package.json")]

    def packages_for(self, request: ScriptRequest, folder: str) -> list[str]:
        """The package.json files whose scripts are asked for."""
        if not request.wanted:
            return [posixpath.normpath(f"{folder}/package.json")]
        top = folder
        while not (patterns := workspace_patterns(top, self.read)) and top not in (".", "/"):
            top = posixpath.dirname(top) or "."

        def is_member(name: str) -> bool:
            place = posixpath.relpath(posixpath.dirname(name), top)
            matching = [each for each in patterns if fnmatchcase(place, posixpath.normpath(each.lstrip("!")))]
            return bool(matching) and not any(each.startswith("!") for each in matching)

        return wanted_packages(filter(is_member, self._packages), request.wanted, folder, self.read)


def runner_calls(command: str, folder: str, project: ProjectTexts) -> Iterator[RunnerCall]:
    return (each for each in _steps(command, folder, project, "", 0) if isinstance(each, RunnerCall))


def steps_of(command: str, folder: str, project: ProjectTexts) -> Iterator[str]:
    """The text of every command that it leads to."""
    return (each for each in _steps(command, folder, project, "", 0) if isinstance(each, str))


def _steps(command: str, folder: str, project: ProjectTexts, file: str, depth: int) -> Iterator[RunnerCall | str]:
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
            for call in () if _NOT_A_RUN.match(step) else _calls_of(step.lstrip("@-+( "), folder, project, file, depth):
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


def _calls_of(step: str, folder: str, project: ProjectTexts, file: str, depth: int) -> Iterator[RunnerCall | str]:
    def near(name: str) -> str:
        return posixpath.normpath(posixpath.join(folder, name))

    read = project.read
    if scripts := next(filter(None, (list(_scripts(each, folder, project)) for each in _requests(step))), None):
        for package, text in scripts:
            yield from _steps(text, posixpath.dirname(package) or ".", project, package, depth + 1)
        return
    if tool := re.search(r"(?:^|\s)(make|just|\$[({]MAKE[)}])(?:\s+-C\s*(\S+))?(\s.*|$)", step):
        names = ("justfile", "Justfile", ".justfile") if tool[1] == "just" else ("GNUmakefile", "makefile", "Makefile")
        inside = near(tool[2] or ".")
        for name in [each for each in (posixpath.normpath(f"{inside}/{one}") for one in names) if read(each)][:1]:
            goals = [each for each in tool[3].split() if each[0] != "-" and "=" not in each]
            yield from _steps(_recipes(read(name), goals), inside, project, name, depth + 1)
    elif path := re.search(r"(?:^|\s)([\w./-]+\.(?:ba)?sh)(?:\s|$)", step):
        yield from _steps(read(near(path[1])), folder, project, near(path[1]), depth + 1)
    elif re.search(r"(?:^|[\s/])tox(?:\s|$)", step):
        lines = re.findall(r"^commands *=(.*(?:\n[ \t]+.*)*)", read(near("tox.ini")), re.MULTILINE)
        yield from _steps("\n".join(lines), folder, project, near("tox.ini"), depth + 1)
    elif runner := _RUNNER.search(re.sub(r"--with[ =]\S+", lambda found: " " * len(found[0]), step)):
        language = runner.lastgroup or ""
        yield RunnerCall(language, file, folder, *read_options(language, words_of(step[runner.end() :])))


def _requests(step: str) -> Iterator[ScriptRequest]:
    """`pnpm turbo test` may be either program's."""
    for found in _STARTS_SCRIPTS.finditer(step):
        program, words = found[1], words_of(step[found.end() :])
        if program in ("turbo", "lerna"):
            yield request_to_task_runner(program, words)
        elif "run" in program:
            yield ScriptRequest([word for word in words if word[:1] != "-"])
        else:
            yield request_to_package_manager(program, words)


def _scripts(request: ScriptRequest, folder: str, project: ProjectTexts) -> Iterator[tuple[str, str]]:
    """Each with its package.json."""
    for path in project.packages_for(request, posixpath.normpath(posixpath.join(folder, request.folder))):
        package = package_of(project.read(path))
        for name in scripts_meant(package, request):
            before, after = (package.scripts.get(f"{when}{name}", "") for when in ("pre", "post"))
            given = " ".join(shlex.quote(word) if " " in word else word for word in request.arguments)
            yield path, "\n".join([before, f"{package.scripts[name]} {given}", after])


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


def project_on_disk(root: str) -> ProjectTexts:
    return ProjectTexts(text_on_disk(root), lambda: project_files(root))


def text_on_disk(root: str) -> Read:
    @functools.cache
    def read(name: str) -> str:
        path = Path(root, name)
        return decoded(path.read_bytes()) if os.path.isfile(path) else ""

    return read
