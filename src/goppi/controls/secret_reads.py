"""The files whose secrets a call would show to the agent, and so to its model's provider."""

import contextlib
import fnmatch
import glob
import itertools
import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence

from goppi.core.events import Event
from goppi.core.patterns import Pattern, is_glob
from goppi.core.records import Facts
from goppi.core.tool_verbs import words_of
from goppi.files.secret_files import (
    is_committed_fixture,
    may_hold_secrets,
    secret_files_in,
    secrets_in,
    starts_as_private_key,
    text_of,
)
from goppi.shell.arguments import Arguments
from goppi.shell.steps import ShellStep
from goppi.shell.values import as_glob, word_set

Reading = tuple[list[str], Callable[[str], bool] | None]
"""Files, and for a search the test of which lines it shows."""

_SHOW_NO_TEXT = word_set("list info stat exists search tree copy move")
_SEARCHES = word_set("grep egrep fgrep rg ag ack")
_INTERPRETERS = re.compile(r"(?:python|node|ruby|perl|php|pwsh)[\d.]*")
_PRINT = _SEARCHES | word_set(
    """cat bat batcat head tail less more nl tac rev sed awk gawk cut sort uniq tr paste column fold fmt pr tee jq yq
    strings xxd od hexdump base64 diff comm xargs dd envsubst type get-content"""
)
_SEARCH_VALUES = word_set("-e --regexp -A -B -C -m -g --glob -t --type --include --exclude --exclude-dir")
_HIDES_VALUES = re.compile(r"^s(.)[^/|]*=[^/|]{0,12}\.[*+].*?\1(?!.*(?:&|\\2))|print \$1(?!.*\$[02-9])")
_NAMES_ONLY = re.compile(r"(?!.*\.[*+])(?!.*=.).*")
_PRINTS_ALL = re.compile(r"[;&\n] *(?:env|printenv|set|export -p)(?: *\| *sort)? *(?:$|[;&\n])")
_PRINTS_SOME = re.compile(r"[;&\n] *((?:echo|printf|printenv) [^;&|>\n]*+)(?![|>])")
_ECHOES_LINES = re.compile(r"""while (?:IFS= )?read (?:-r )?(\w+); *do +echo "?\$\{?\1\}?"?; *done *<[^|>]*$""")
_UNHIDE = word_set("--hidden -. --no-ignore -u")
_MOST_FILES = 500


def shown_files(event: Event, facts: Facts, steps: Sequence[ShellStep], copies: Collection[str]) -> Iterator[str]:
    """`copies` are other files that have taken a secret file's text."""
    readings = [*_unnamed_input(facts, steps), *_printed(facts, steps)] if steps else _read_by_tool(event, facts)
    for paths, selects in (*readings, *_loaded_and_printed(event, facts, steps)):
        found = (each for path in paths for each in _expanded(path))
        yield from (path for path in found if _holds_secret(path, path in copies, selects))


def _read_by_tool(event: Event, facts: Facts) -> list[Reading]:
    arguments = event.arguments or {}
    if event.tool_name == "search_files":
        shows_lines = arguments.get("output_mode", "content") == "content"
        pattern = arguments.get("pattern")
        return [(facts.paths("read"), _selector([pattern], True))] if shows_lines and isinstance(pattern, str) else []
    return [] if _SHOW_NO_TEXT.intersection(words_of(event.tool_name or "")) else [(facts.paths("read"), None)]


def _unnamed_input(facts: Facts, steps: Sequence[ShellStep]) -> Iterator[Reading]:
    """What is read by `< .env`, or by code on the command line."""
    redirected = {each.command for each in facts.effects if each.kind == "write"}
    for effect in facts.effects:
        if not effect.path or not effect.summary.startswith("reads ") or effect.command in (None, *redirected):
            continue
        words = facts.commands[effect.command or 0]
        step = next((each for each in steps if each.program == words[0] and not each.is_captured), None)
        if step and _INTERPRETERS.fullmatch(words[0]) and (len(words) < 2 or words[1].startswith("-")):
            yield [effect.path], None
        elif step and words[0] in _PRINT and not _shows_no_value(step) and not os.path.isdir(effect.path):
            named, selects = _input_of(step)
            yield [effect.path] * (effect.path not in named), selects


def _printed(facts: Facts, steps: Sequence[ShellStep]) -> Iterator[Reading]:
    to_files = [facts.commands[each.command or 0] for each in facts.effects if each.kind == "write" and facts.commands]
    for position, step in enumerate(steps):
        if step.is_git("diff") and step.folder and "--no-index" in step.words:
            yield [os.path.join(step.cwd, as_glob(word)) for word in step.arguments().operands], None
        if step.program not in _PRINT or not step.folder or _shows_no_value(step):
            continue
        piped = list(itertools.takewhile(_only_filters, steps[position + 1 : position + 6]))
        is_kept = any([each.program, *each.words] in to_files for each in (step, *piped) if each.program != "tee")
        if is_kept or any(map(_shows_no_value, piped)):
            continue
        paths, selects = _input_of(step)
        if step.is_captured:
            echoes = (each for each in steps[position:] if each.program in ("echo", "printf"))
            said = " ".join(word for each in echoes for word in each.words)
            paths = [path for path in paths if os.path.basename(path) in said]
        yield paths, selects or next((_input_of(each)[1] for each in piped), None)


def _loaded_and_printed(event: Event, facts: Facts, steps: Sequence[ShellStep]) -> Iterator[Reading]:
    """As in `source .env && env`. What is piped on to another program or into a file is not shown."""
    command = str((event.arguments or {}).get("command", ""))
    loads = [step for step in steps if step.program in ("source", ".") and step.folder and step.words]
    if paths := [os.path.normpath(os.path.join(step.cwd, as_glob(step.words[0]))) for step in loads]:
        if _PRINTS_ALL.search(command):
            yield paths, None
        if names := [name for said in _PRINTS_SOME.findall(command) for name in _named_in(said)]:
            yield paths, _selector([rf"^(?:export )?{name} *=" for name in names], False)
    if _ECHOES_LINES.search(command):
        yield facts.paths("read"), None


def _named_in(said: str) -> list[str]:
    return said.split()[1:] if said.startswith("printenv") else re.findall(r"\$\{?(\w+)\b(?!:?\+|:\d)", said)


def _input_of(step: ShellStep) -> Reading:
    def located(words: Sequence[str]) -> list[str]:
        return [os.path.normpath(os.path.join(step.cwd, as_glob(word))) for word in words if word[:1] != "\0"]

    if step.program not in _SEARCHES:
        return located([word.removeprefix("if=") for word in Arguments(step.words, ()).operands]), None
    arguments = Arguments(step.words, _SEARCH_VALUES)
    patterns = arguments.values("-e", "--regexp")
    paths = located(arguments.operands[not patterns :] or ["."])
    is_grep = step.program.endswith("grep")
    is_deep = arguments.has("-r", "-R", "--recursive") if is_grep else len(arguments.options.keys() & _UNHIDE) > 1
    if is_deep or (not is_grep and "-uu" in " ".join(step.words)):
        wanted, unwanted = arguments.values("--include") or ["*"], arguments.values("--exclude")
        inside = (each for path in paths for each in secret_files_in(path))
        paths += [each for each in inside if _is_named(each, wanted) and not _is_named(each, unwanted)]
    if arguments.has("-v", "--invert-match", "-A", "-B", "-C"):
        return paths, None
    return paths, _selector(patterns or arguments.operands[:1], arguments.has("-i", "--ignore-case"))


def _is_named(path: str, globs: Sequence[str]) -> bool:
    return any(fnmatch.fnmatchcase(os.path.basename(path), each) for each in globs)


def _selector(patterns: Sequence[str], is_loose: bool) -> Callable[[str], bool] | None:
    with contextlib.suppress(ValueError):
        source = "|".join(as_glob(each).replace("\\|", "|") for each in patterns)
        return Pattern("(?i)" * is_loose + source).found_in
    return lambda line: any(each in line for each in patterns)


def _only_filters(step: ShellStep) -> bool:
    """Whether it names no file, and so works on the output of the command before it."""
    if step.program not in _PRINT and step.program not in ("wc", "sha256sum", "shasum", "md5sum"):
        return False
    paths = (os.path.join(step.cwd, word) for word in step.words if "\0" not in word)
    return step.program == "tee" or not any(map(os.path.exists, paths))


def _shows_no_value(step: ShellStep) -> bool:
    """Such as `cut -d= -f1` and `grep -c`, with which an agent learns the names alone."""
    arguments = Arguments(step.words, ("-d", "-f", "-F", "-e") if step.program not in _SEARCHES else _SEARCH_VALUES)
    if step.program in _SEARCHES:
        is_quiet = arguments.has("-c", "-l", "-L", "-q", "--count", "--quiet", "--files", "--files-with-matches")
        return is_quiet or (arguments.has("-o") and bool(_NAMES_ONLY.fullmatch("".join(arguments.operands[:1]))))
    if step.program == "cut":
        return arguments.value("-d") in ("=", "") and arguments.value("-f") == "1"
    if step.program in ("sed", "awk", "gawk"):
        is_split = step.program == "sed" or arguments.value("-F") in ("=", "")
        return arguments.has("-i", "--in-place") or (is_split and any(map(_HIDES_VALUES.search, step.words)))
    return step.program not in _PRINT or (step.program == "jq" and arguments.operands[:1] == ["keys"])


def _expanded(path: str) -> list[str]:
    if is_glob(path) and not os.path.lexists(path):
        return list(itertools.islice(glob.iglob(path), _MOST_FILES))
    return [path]


def _holds_secret(path: str, is_copy: bool, selects: Callable[[str], bool] | None) -> bool:
    real = os.path.realpath(path) if os.path.islink(path) else path
    if not (is_copy or may_hold_secrets(path) or may_hold_secrets(real) or starts_as_private_key(real)):
        return False
    leaks = [] if is_committed_fixture(real) else secrets_in(real)
    if selects is None or not leaks:
        return bool(leaks)
    lines = text_of(path).splitlines()
    return any(selects(line) for line in lines if any(leak.mark in line for leak in leaks))
