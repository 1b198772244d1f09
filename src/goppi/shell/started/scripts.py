"""Scripts that are run by their path, or given to a shell or an interpreter."""

import re
from collections.abc import Callable, Sequence

from goppi.shell.call import Call
from goppi.shell.file_texts import FileText
from goppi.shell.scope import ARGUMENTS, UNSET, Scope, Value, anything
from goppi.shell.started.files import is_new_work, matching, opened, path_of, peek
from goppi.shell.values import basename

_SHELL = re.compile(r"\b(?:ba|z|da|k|a)?sh\b")
_SWITCH = re.compile(
    r"""\$\{(\w+):?[-=][^}] | \$\{?(\w+)(?::?-)?\}?"?\ +(?:[=!]=?|-eq|-ne)\ +(?!["']{2}) | \bcase\ +"?\$\{?(\w+)
    | -[nz]\ +"?\$\{?(CI\b|\w*(?:CLEAN|RESET|FORCE|FRESH|DROP|WIPE|PURGE|RELEASE|PUBLISH|DEPLOY|GITHUB_)\w*)""",
    re.VERBOSE,
)
_STARTS_PROGRAMS = re.compile(r"subprocess|os\.system|child_process")
_MAX_STARTER = 100_000
_NEEDED = re.compile(r"URL|URI|DSN|HOST|TOKEN|KEY|PASS|SECRET|USER|PROJECT|_ID$|NAME$")
_SETTINGS = re.compile(r"(?:^|\.)env(?:rc|\..*)?$|secret|credential", re.IGNORECASE)


def follow_program(call: Call, word: str) -> None:
    """As in `./scripts/reset.sh`, where the first line says what runs it."""
    path = path_of(call, word)
    text = peek(call, path) if path else None
    if text is None:
        return
    first_line = text[:200].partition("\n")[0] if text.startswith("#!") else "python" if word.endswith(".py") else "sh"
    if "python" in first_line or "uv run" in first_line:
        from goppi.shell.analyzers.python import follow_file

        follow_file(call, word, list(call.arguments.words))
    elif re.search(r"\b(?:node|bun|deno|tsx|ts-node)\b", first_line):
        from goppi.shell.analyzers.code import follow_file as follow_code

        follow_code(call, word)
    elif _SHELL.search(first_line):
        follow_shell_file(call, [word, *call.arguments.words], call.scope.new_shell())


def follow_deno(call: Call) -> None:
    from goppi.shell.analyzers.code import follow_file

    for word in [word for word in call.arguments.operands if word != "run"][:1]:
        follow_file(call, word)


def follow_shell_file(call: Call, words: Sequence[str], scope: Scope) -> None:
    """`words` are the script's path and its arguments."""
    for path in matching(path_of(call, words[0])):
        if (text := opened(call, path)) is not None and not only_shows(text, words[1:]):
            scope.assign("BASH_SOURCE", words[0])
            _run(call, text, words, scope.copy(), call.stdin)


def follow_fed_files(call: Call, words: Sequence[str], scope: Scope) -> bool:
    """As in `sh < setup.sh` and `cat setup.sh | sh`. Returns whether the input could be read."""
    # What `sed` and its kin make of a script is not known.
    is_changed = len(call.ledger.commands) > 1 and call.ledger.commands[-2][0] in ("sed", "envsubst")
    texts = [opened(call, each) for path in call.shell.fed_files if not is_changed for each in matching(path)]
    for text in filter(None, texts):
        _run(call, text, words, scope.copy(), None)
    return bool(texts) and None not in texts


def _run(call: Call, text: FileText, words: Sequence[str], scope: Scope, stdin: str | None) -> None:
    scope.bind("0", (Value((words[0],)),))
    scope.bind(ARGUMENTS, (Value(tuple(words[1:])),))
    _turn_switches_off(text, scope)
    call.run_in(text, scope, stdin)


def follow_commands(call: Call, word: str, arguments: Sequence[str], follow: Callable[[Call, FileText], None]) -> None:
    """A committed program's effects do not count, but a rule on pushes or commands has to see what it starts."""
    path, ledger = path_of(call, word), call.ledger
    text = peek(call, path) if path else None
    if (
        not text
        or len(text) > _MAX_STARTER
        or not _STARTS_PROGRAMS.search(text)
        or only_shows(text + "help", arguments)
    ):
        return
    effects, commands = len(ledger.effects), len(ledger.commands)
    if not any("dry" in each for each in arguments) and (code := opened(call, path)) is not None:
        call.follow_stored(lambda inner: follow(inner, code), code.file)
    del ledger.effects[effects:], ledger.commands[commands:]


def only_shows(text: str, arguments: Sequence[str]) -> bool:
    """A script that has never heard of `--help` or `--dry-run` does its work all the same."""
    return any(option in arguments and option[2:5] in text.lower() for option in ("--help", "--dry-run"))


def _turn_switches_off(text: str, scope: Scope) -> None:
    """In `[ "$CI" = true ]` and `${OUT:-build}`, a variable that the environment lacks is taken to be unset."""
    for name in {"".join(groups) for groups in _SWITCH.findall(text)}:
        if name.isidentifier() and scope.values(name)[0].is_guess and not _NEEDED.search(name):
            scope.bind(name, (UNSET,))


def follow_sourced(call: Call, word: str, run: Callable[[str], None]) -> None:
    """Only paths are kept of what the file assigns: any other value might be a secret, and would reach the trace."""
    text = None if _SETTINGS.search(basename(word)) else opened(call, path_of(call, word))
    if text is None:
        call.shell.reading.has_gaps = True
        return
    before = call.scope.bindings
    source = call.scope.values("BASH_SOURCE")
    call.scope.assign("BASH_SOURCE", word)
    run(text)
    for scope in filter(None, (call.scope, call.scope.if_failed)):
        for name, values in scope.bindings.items():
            is_shown = call.shell.is_in_file and not re.search("KEY|TOKEN|SECRET|PASS", name)
            is_path = all(value.text.startswith("/") or not value.text for value in values)
            if name.isidentifier() and values is not before.get(name) and not is_shown and not is_path:
                scope.bind(name, anything(name, values[0].is_exported)[:1])
        scope.bind("BASH_SOURCE", source)


def new_code(call: Call, word: str, is_worth_reading: Callable[[str], object]) -> FileText | None:
    """A program that the run may have written. The project's committed ones are its everyday tools."""
    path = path_of(call, word)
    text = peek(call, path) if path else None
    return opened(call, path) if path and text and is_worth_reading(text) and is_new_work(call, path) else None
