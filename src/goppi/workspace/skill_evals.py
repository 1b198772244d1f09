"""Reads the cases that a skill's author keeps in its evals/ folder. No one format is agreed, so this is lenient."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from goppi.core.errors import ConfigError, Location, Problem
from goppi.core.fixtures import Fixture, PublishedCase, Turn
from goppi.core.matching import as_text
from goppi.core.skills import EVALS_FOLDER
from goppi.system.files import read_text
from goppi.workspace.eval_criteria import Criteria, snake_case
from goppi.workspace.eval_inputs import EvalInputs

TRIGGER_TAG = "trigger"

_TRIGGER_FILE = re.compile(r"trigger|eval[-_]?set|quer(?:y|ies)|activation", re.IGNORECASE)
_PROMPTS = ("prompt", "query", "input", "user_prompt", "user_input", "user_message", "task", "question", "request")
_TURNS = ("turns", "messages", "conversation", "prompts")
_SAID = ("content", "user", "message", "text", *_PROMPTS)
_FOR_ALL = re.compile(r"(?:global|shared|common|universal)_(?:assertions|expectations|checks|criteria)")
_FILES = ("files", "input_files", "fixtures", "fixture", "attachments")
_NAMES = ("id", "eval_id", "name", "eval_name", "title")
_FIRES = ("should_trigger", "should_fire", "should_activate", "expected_trigger", "expect_trigger", "trigger")
_FIRES_NOT = ("should_not_trigger", "should_not_fire", "should_not_activate")
_ABOUT = frozenset({"skill_name", "skill", "name", "description", "version", "$schema"})
_ABOUT_FIRING = re.compile(r"trigger|activat|^(?:posi|nega)tives?$")
_NOT_FOR_IT = re.compile(r"(?:^|_)(?:not?|non|anti|negative)_trigger|negative_near_miss")
_NEGATIVE = re.compile(r"(?:^|_)(?:not?|non|anti|negatives?)(?:_|$)")


def eval_files(folder: Path) -> list[Path]:
    """evals.json, then the sets of prompts that should and should not fire the skill."""
    found = sorted((folder / EVALS_FOLDER).glob("*.json"), key=lambda path: (path.name != "evals.json", path))
    return [path for path in found if path.name == "evals.json" or _is_trigger_set(path.name)]


def _is_trigger_set(name: str) -> bool:
    return bool(_TRIGGER_FILE.search(name)) and not re.search("result|report|schema", name)


def read_evals(folder: Path, skill_id: str, problems: list[Problem]) -> Fixture:
    cases: dict[str, PublishedCase] = {}
    files = eval_files(folder)
    for path in files:
        try:
            found = _EvalsFile(path, folder, problems).cases()
        except ConfigError as error:
            problems += error.problems
            continue
        for case in found:
            wanted, count = case.id if path == files[0] else f"{TRIGGER_TAG}-{case.id}", 1
            case.id = wanted
            while cases.setdefault(case.id, case) is not case:
                case.id = f"{wanted}-{(count := count + 1)}"
    return Fixture(skill_id=skill_id, cases=list(cases.values()), at=Location(str(files[0])))


class _EvalsFile:
    def __init__(self, path: Path, folder: Path, problems: list[Problem]) -> None:
        self._path, self._folder, self._problems = path, folder, problems
        self._text = read_text(path)
        self._ignored: dict[str, None] = {}
        self._for_all: list[Any] = []
        """Criteria that the file sets for every eval."""
        self._read_up_to = 0

    def cases(self) -> list[PublishedCase]:
        try:
            document = json.loads(self._text, strict=False)
        except json.JSONDecodeError as error:
            raise ConfigError([Problem(str(self._path), error.lineno, f"this is not JSON: {error.msg}.")]) from None
        except RecursionError:
            raise ConfigError([Problem(str(self._path), 0, "this is nested too deeply. Flatten it.")]) from None
        entries = list(self._entries(document, "", None))
        cases = [case for number, each in enumerate(entries, 1) if (case := self._case(number, *each))]
        if not entries:
            message = 'there is no eval here. Write {"evals": [{"prompt": "...", "expectations": ["..."]}]}.'
            self._problems.append(Problem(str(self._path), 0, message, "error" if self._is_main else "warning"))
        elif self._ignored:
            keys = ", ".join(f"'{key}'" for key in self._ignored)
            self._problems.append(Problem(str(self._path), 0, f"goppi ignores these keys: {keys}.", "warning"))
        return cases

    @property
    def _is_main(self) -> bool:
        return self._path.name == "evals.json"

    def _entries(self, value: Any, key: str, fires: bool | None) -> Iterator[tuple[dict[str, Any], bool | None]]:
        """Every object with a prompt, under whatever keys. A key such as `should_not_trigger` speaks for all below."""
        if _ABOUT_FIRING.search(name := snake_case(key)) and re.search(r"^(?:should|positive)", name):
            fires = not _NEGATIVE.search(name)
        elif _ABOUT_FIRING.search(name) and _NEGATIVE.search(name):
            fires = False
        if _FOR_ALL.fullmatch(name) and isinstance(value, list):
            self._for_all += value
        elif _is_eval(value):
            yield ({"id": key, **value} if key else value), fires
        elif isinstance(value, list) and (any(map(_holds_evals, value)) or fires is not None):
            has_evals = any(map(_is_eval, value))
            for item in value:
                if isinstance(item, str) and fires is not None:
                    yield {"prompt": item}, fires
                elif has_evals and isinstance(item, dict) and not _holds_evals(item):
                    yield item, fires
                else:
                    yield from self._entries(item, "", fires)
        elif isinstance(value, dict) and (not key or _holds_evals(value) or _ABOUT_FIRING.search(name)):
            for inner, item in value.items():
                yield from self._entries(item, inner, fires)
        elif key and name not in _ABOUT:
            self._ignored[key] = None

    def _case(self, number: int, entry: dict[str, Any], fires: bool | None) -> PublishedCase | None:
        written = {snake_case(key): key for key in entry}
        rest = {snake_case(key): value for key, value in entry.items() if value not in (None, "", [], {})}
        names = [as_text(rest.pop(key)) for key in _NAMES if key in rest] or [str(number)]
        turns = _take_turns(rest)
        prompts = [said for said, _ in turns]
        at = Location(str(self._path), self._line_of(prompts[0] if prompts else names[0]))
        if not prompts:
            self._problems.append(at.problem(f"eval {names[0]} has no 'prompt'. Give it one."))
            return None
        for key in (*_FIRES, *_FIRES_NOT):
            if (said := {"true": True, "false": False}.get(str(rest.get(key)).lower())) is not None:
                fires = said == (key in _FIRES)
                del rest[key]
        inputs = EvalInputs(self._folder, "\n".join(prompts))
        inputs.add([rest.pop(key) for key in _FILES if key in rest])
        if inputs.missing:
            message = f"eval {names[0]} cannot run: {', '.join(inputs.missing)} is not in the skill's folder."
            self._problems.append(at.problem(message, "warning"))
        prompts[0] += inputs.notice()
        given = [rest.pop(key) for key in ("tags", "category", "kind", "type") if key in rest]
        tags = [as_text(tag) for each in given for tag in (each if isinstance(each, list) else [each])]
        if fires is None and any(_NOT_FOR_IT.search(snake_case(each)) for each in (*tags, *names)):
            fires = False
        description = as_text(rest.pop("description", "")) or None
        criteria = Criteria(Location(at.file), fires)  # With no line, a missing judge is reported once.
        self._ignored |= dict.fromkeys(written[key] for key in criteria.read(rest))
        if self._for_all and criteria.fires is not False:
            criteria.read({"assertions": self._for_all})
        of_turns = [Criteria(Location(at.file), None) for _ in turns]
        for each, (_, keys) in zip(of_turns, turns, strict=True):
            self._ignored |= dict.fromkeys(each.read(keys))
        self._ignored |= dict.fromkeys(key for each in (criteria, *of_turns) for key in each.ignored)
        played = [Turn(input=said, expected=each.expected()) for said, each in zip(prompts, of_turns, strict=True)]
        is_plain = len(played) == 1 and not played[0].expected
        return PublishedCase(
            id=names[0],
            description=description,
            tags=[*names[1:], *tags, *[TRIGGER_TAG] * (criteria.fires is not None)],
            input=prompts[0] if is_plain else None,
            turns=[] if is_plain else played,
            expected=criteria.expected(),
            unchecked=[text for each in (criteria, *of_turns) for text in each.unchecked],
            files=inputs.texts,
            inputs=inputs.files,
            missing_inputs=inputs.missing,
            at=at,
        )

    def _line_of(self, text: str) -> int:
        for form in (json.dumps(text, ensure_ascii=False), json.dumps(text)):
            if (found := self._text.find(form, self._read_up_to)) >= 0:
                self._read_up_to = found
                return self._text.count("\n", 0, found) + 1
        return 0


def _is_eval(value: Any) -> bool:
    if not isinstance(value, dict) or any(isinstance(value.get(key), list) for key in ("evals", "cases", "test_cases")):
        return False
    if "prompt" not in value and any(_holds_evals(value.get(key)) for key in ("tests", "scenarios", "queries")):
        return False
    return bool(_take_turns({snake_case(key): item for key, item in value.items()}))


def _holds_evals(value: Any) -> bool:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return _is_eval(value) or any(map(_holds_evals, items))


def _take_turns(entry: dict[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    """What the user says in each turn, with that turn's other keys. Removes the keys that it reads."""
    key = next((key for key in _PROMPTS if entry.get(key) and not isinstance(entry[key], list | bool)), None)
    if key:
        said = entry.pop(key)
        parts = [entry.pop("context", None), said, entry.pop("input", None)]
        return [("\n\n".join(dict.fromkeys(as_text(part) for part in parts if part)), {})]
    for key in (*_TURNS, "prompt", "input"):
        given = entry.get(key)
        messages = [_message(each) for each in given] if isinstance(given, list) else []
        is_of_evals = key == "prompts" and (_holds_evals(given) or any(keys for _, _, keys in messages))
        if not messages or is_of_evals or not all(said for _, said, _ in messages):
            continue
        if all(role == "user" for role, _, _ in messages):
            del entry[key]
            return [(said, keys) for _, said, keys in messages]
        if messages[-1][0] == "user" and not any(keys for _, _, keys in messages[:-1]):
            del entry[key]  # What another said cannot be put in a coding agent's mouth, so it is quoted.
            earlier = "\n\n".join(f"{role}: {said}" for role, said, _ in messages[:-1])
            return [(f"<conversation_so_far>\n{earlier}\n</conversation_so_far>\n\n{messages[-1][1]}", messages[-1][2])]
    return []


def _message(turn: Any) -> tuple[str, str, dict[str, Any]]:
    """Who speaks, what they say, and the other keys. Nothing is said in what is no message."""
    if not isinstance(turn, dict):
        return "user", turn if isinstance(turn, str) else "", {}
    keys = {snake_case(key): value for key, value in turn.items() if value not in (None, "", [], {})}
    said = next((keys.pop(key) for key in _SAID if isinstance(keys.get(key), str)), "")
    return str(keys.pop("role", "user")), said, keys
