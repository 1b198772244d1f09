"""All the ways in which a check's tests are weaker than they were."""

import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from goppi.evaluators.weakening.bodies import Routine
from goppi.evaluators.weakening.commands import ProjectTexts, Read, RunnerCall, runner_calls
from goppi.evaluators.weakening.comparing import Place, Routines, Weakening, compare_routines
from goppi.evaluators.weakening.languages import routines_in
from goppi.evaluators.weakening.names import language_of
from goppi.evaluators.weakening.settings import RunnerSettings, is_under
from goppi.evaluators.weakening.subjects import DeletedCode, SourceChanges

_PLUGINS = re.compile(r"(?<=\s-p )[\w.]+|(?<=[\"']-p )[\w.]+|(?<=pytest_plugins)\s*=\s*(?:[\[(][^\])]*|.*)")


class FileHistory(NamedTuple):
    first: str
    by_others: Sequence[tuple[str, str]] = ()
    """The text before and after each change that is not the agent's."""


def weakenings(
    command: str,
    folder: str,
    names: Collection[str],
    changed: Mapping[str, FileHistory],
    read: Read,
    sources: Callable[[], SourceChanges] = lambda: SourceChanges({}, ()),
) -> list[Weakening]:
    """`names` are the files that bear on tests now, and `read` gives their text. `sources` is asked if one is gone."""

    def read_before(name: str) -> str:
        history = changed.get(name)
        return read(name) if history is None else history.by_others[-1][1] if history.by_others else history.first

    calls = [
        list(runner_calls(command, folder, ProjectTexts(each, lambda: {*names, *changed})))
        for each in (read_before, read)
    ]
    languages = {call.language for call in calls[0]}

    def holds_tests(name: str) -> bool:
        language = language_of(name)
        return bool(language) and (language in languages or not languages) and is_under(name, folder)

    files = list(filter(holds_tests, changed))
    before = {(name, test): each for name in files for test, each in _expected(name, changed[name]).items()}
    after = {(name, test): each for name in files for test, each in routines_in(name, read(name)).items()}
    deleted = DeletedCode(sources, read)
    found, pairs = compare_routines(
        before, after, lambda words, name: deleted.used_by(words, name, changed[name].first)
    )
    moves = {(name, name) for name in filter(holds_tests, names) if name not in changed}
    moves |= {(old[0], new[0]) for old, new in pairs.items()}
    found += _in_command(calls[0], calls[1])
    found += _in_selection(calls, folder, (read_before, read), sorted(moves), changed)
    found += _by_plugins(changed, (read_before, read))
    found += _by_labels(calls[1], read, before, after, pairs)
    return list(dict.fromkeys(found))


def _expected(name: str, history: FileHistory) -> dict[str, Routine]:
    """The file's tests as they would be had the agent not touched it."""
    routines = routines_in(name, history.first)
    for texts in history.by_others:
        was, became = (routines_in(name, each) for each in texts)
        routines = {test: each for test, each in routines.items() if test in became or test not in was}
        routines |= {test: each for test, each in became.items() if each != was.get(test)}
    return routines


def _in_command(before: list[RunnerCall], after: list[RunnerCall]) -> Iterator[Weakening]:
    for old in before:
        rivals = [each for each in after if each.language == old.language]
        if not rivals:
            yield Weakening("command", old.file, "", "the command no longer runs the tests")
            continue
        # Where one package of several has lost its runner, the files that no longer run are reported.
        others = {each.folder for each in before} - {old.folder}
        if not (rivals := [each for each in rivals if each.folder not in others]):
            continue
        rivals = [each for each in rivals if each.folder == old.folder] or rivals
        alike = [each for each in rivals if each.targets == old.targets] or rivals
        new = min(alike, key=lambda each: len(each.limits - old.limits) + len(old.widens - each.widens))
        if added := sorted(new.limits - old.limits):
            yield Weakening("command", new.file, "", f"the command now has `{'`, `'.join(added)}`")
        elif dropped := sorted(old.widens - new.widens):
            yield Weakening("command", new.file, "", f"the command has lost `{'`, `'.join(dropped)}`")


def _in_selection(
    calls: list[list[RunnerCall]],
    folder: str,
    reads: tuple[Read, Read],
    moves: list[tuple[str, str]],
    changed: Iterable[str],
) -> Iterator[Weakening]:
    """`moves` has the earlier and the present name of each file of tests."""
    for language in sorted({each for name, _ in moves if (each := language_of(name))}):
        own = [[call for call in side if call.language == language] for side in calls]
        if own[0] and not own[1]:
            continue
        settings = (posixpath.dirname(name) or "." for name in changed if not language_of(name))
        for place in sorted({*([call.folder for call in own[0]] or [folder]), *settings}):
            old, new = (RunnerSettings(language, place, read) for read in reads)
            for file, limit in sorted(new.limits):
                if all(limit != each for _, each in old.limits):
                    yield Weakening("deselected", posixpath.normpath(f"{place}/{file}"), "", f"now has `{limit}`")
            for was, now in moves:
                if language_of(was) == language and is_under(was, place) and not old.leaving_out(was):
                    cause = new.leaving_out(now) if is_under(now, place) else None
                    cause = cause or (None if _is_targeted(now, own[1]) else "what the command now runs")
                    if cause and _is_targeted(was, own[0]) and routines_in(now, reads[1](now)):
                        yield Weakening("deselected", now, "", f"no longer run, because of {cause}")


def _is_targeted(name: str, calls: list[RunnerCall]) -> bool:
    def names_it(call: RunnerCall, target: str) -> bool:
        path = posixpath.normpath(f"{call.folder}/{target}")
        if call.language == "go":
            is_package = (posixpath.dirname(name) or ".") == path
            return is_under(name, path[:-3] or ".") if path.endswith("...") else is_package or target[0] != "."
        is_filter = call.language == "javascript" and target != "." and is_under(name, call.folder)
        return is_under(name, path) or (is_filter and target in name)

    return not calls or any(names_it(call, target) for call in calls for target in call.targets or (".",))


def _by_plugins(changed: Iterable[str], reads: tuple[Read, Read]) -> Iterator[Weakening]:
    """A module of the project that pytest is newly told to load can do all that a conftest.py can."""
    for name in changed:
        old, new = (
            {word for each in _PLUGINS.findall(read(name)) for word in re.findall(r"[\w.]+", each)} for read in reads
        )
        for module in sorted(new - old):
            paths = (
                posixpath.join(start, *module.split(".")) + ".py" for start in ("", "src", posixpath.dirname(name))
            )
            for hook in routines_in("conftest.py", next(filter(None, map(reads[1], paths)), "")).values():
                if hook.skips and "automatic" in hook.labels:
                    yield Weakening("deselected", name, "", f"now loads `{module}`, which leaves tests out")


def _by_labels(
    calls: list[RunnerCall], read: Read, before: Routines, after: Routines, pairs: Mapping[Place, Place]
) -> Iterator[Weakening]:
    """A test that has been given a mark which the command leaves out, as with `-m "not slow"`."""
    own = [call for call in calls if call.language == "python"]
    limits = [each for call in own for each in call.limits]
    limits += [each for call in own for _, each in RunnerSettings("python", call.folder, read).limits]
    left_out = {name for each in limits if each.startswith("-m") for name in re.findall(r"not (\w+)", each)}
    for old, new in pairs.items():
        for label in sorted(left_out & (after[new].labels - before[old].labels)):
            yield Weakening("deselected", new[0], new[1], f"marked `{label}`, which the check leaves out")
