"""Turns what a published eval asserts into checks: in code where its type allows, and otherwise for the judge."""

import re
from pathlib import PurePosixPath
from typing import Any

from goppi.core.errors import Location
from goppi.core.expectations import Expected, ListedFile
from goppi.core.matching import as_text
from goppi.core.patterns import Pattern, is_glob

_LISTS = frozenset(
    "assertions expectations asserts assert checks criteria rubric scorers graders success_criteria "
    "acceptance_criteria evaluation_criteria expected_behavior expected_behaviors expected_behaviour".split()
)
_SUMMARIES = ("expected_output", "expected", "expected_result", "expected_outcome", "expected_response")
_DEMANDS = re.compile(r"must|should|expect|assert|criteri|rubric|forbid|required|prohibit|avoid|anti_|fail|check|pass_")
_SENTENCES = (
    "text",
    "assertion",
    "criterion",
    "criteria",
    "expectation",
    "statement",
    "check",
    "rubric",
    "description",
)
_VALUES = ("value", "values", "pattern", "patterns", "regex", "expected", "substring", "needle", "keywords", "terms")
_PATHS = ("path", "file", "filename", "file_path", "filepath", "file_name")
_LABELS = ("name", "id", "type", "kind")
_OF_THE_ANSWER = frozenset({"", "output", "response", "answer", "stdout", "final", "text"})
_CASE_BLIND = {"ignore_case": True, "case_insensitive": True, "case_sensitive": False}
_UNDERSTOOD = frozenset({*_SENTENCES, *_VALUES, *_PATHS, *_LABELS, *_CASE_BLIND, "flags", "target", "field"})
_REMARK = re.compile(
    r"desc|note|comment|reason|rationale|why|expla|purpose|intent|message|label|title|summary|hint|evidence|"
    r"weight|point|score|severity|priority|critical|required|blocking|level|categor|dimension|tag|passed|_id$|^_"
)
_AS_BY_DEFAULT = {
    **dict.fromkeys(("should_match", "must_match", "should_exist", "exists", "min_count", "min_matches"), True),
    **dict.fromkeys(("negate", "not", "invert"), False),
    **dict.fromkeys(("match", "mode"), "all"),
}
_TURNS_ROUND = re.compile(r"(?:^|_)(?:(?:not?|non|never|anti|without)(?:_|$)|neg|absen|forbid|prohibit|avoid|exclu)")
_RUNS_CODE = re.compile(r"(?:^|_)(?:script|command|cmd|shell|bash|python|javascript|exec|run|exit_code)(?:_|$)")
_TYPES = {
    "contains": "contains contain contains_all includes contains_string contains_text substring string_match icontains",
    "not_contains": "not_contains not_contain does_not_contain contains_none excludes absent not_icontains",
    "contains_any": "contains_any includes_any any_of icontains_any",
    "matches": "regex matches match regex_match matches_regex pattern contains_regex",
    "not_matches": "not_regex regex_not not_matches not_match regex_not_match regex_absent not_contains_regex",
    "equals": "equals exact exact_match",
    "exists": "exists created",
    "not_exists": "not_exists does_not_exist",
}
_CHECK_BY_TYPE = {name: check for check, names in _TYPES.items() for name in names.split()}
_FIRING_TYPES = re.compile(r"(not_)?(?:skill_(not_)?(?:used|triggered|invoked|loaded|activated)|triggered|triggers)")


def snake_case(key: str) -> str:
    return re.sub(r"[-\s]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", key)).lower()


class Criteria:
    def __init__(self, at: Location, fires: bool | None) -> None:
        self._at, self.fires = at, fires
        self._answer: dict[str, list[Any]] = {}
        self._files: list[ListedFile] = []
        self._sentences: list[str] = []
        self.unchecked: list[str] = []
        self.ignored: list[str] = []
        """Keys inside the assertions."""

    def read(self, entry: dict[str, Any]) -> list[str]:
        """Returns the keys that say nothing about what is expected."""
        unused, has_assertions = [], False
        for key, value in entry.items():
            if key in _SUMMARIES and isinstance(value, str):
                continue
            has_assertions |= _is_list(key)
            if not self._read_key(key, value):
                unused.append(key)
        has_any = self._answer or self._files or self._sentences or self.unchecked
        is_covered = (has_assertions and has_any) or not self._answer.keys().isdisjoint(("contains", "matches"))
        # Beside assertions it only describes them. For a prompt that is not to fire the skill, it says so.
        if not (is_covered or self.fires is False):
            self._sentences += [entry[key] for key in _SUMMARIES if isinstance(entry.get(key), str)]
        return unused

    def expected(self) -> Expected | None:
        keys: dict[str, Any] = {**self._answer, "files": self._files, "rubric": list(dict.fromkeys(self._sentences))}
        if not any(keys.values()) and self.fires is None:
            return None
        return Expected(**keys, skill_used=self.fires, at=self._at)

    def _read_key(self, key: str, value: Any, is_demand: bool = False) -> bool:
        if (is_demand or "contain" in key) and self._add_typed(key, {"value": value}):
            return True
        is_list = _is_list(key)
        is_demand |= isinstance(value, bool) and key.startswith(("should_", "must_", "expect"))
        if not (is_list or is_demand or (_DEMANDS.search(key) and isinstance(value, str | list | dict))):
            return False
        prefix = "" if is_list else f"{key.replace('_', ' ')}: "
        if isinstance(value, dict) and value.keys().isdisjoint(("type", *_SENTENCES)):
            for inner, item in value.items():
                if item not in (None, "", [], {}):
                    self._read_key(snake_case(inner) if is_list else f"{key}_{inner}", item, is_demand=True)
            return True
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, dict):
                self._add_object({snake_case(name): each for name, each in item.items()}, prefix)
            elif _RUNS_CODE.search(key):
                self.unchecked.append(f"{prefix}{as_text(item)}")
            elif item is not None and as_text(item).strip():
                self._sentences.append(f"{prefix}{as_text(item)}")
        return True

    def _add_object(self, item: dict[str, Any], prefix: str) -> None:
        kind = snake_case(str(item.get("type") or item.get("kind") or ""))
        if not kind and _check_of(snake_case(str(item.get("check"))))[0]:
            kind = snake_case(item.pop("check"))
        wanted = item.get("value", item.get("expected", True))
        if not prefix and (firing := _FIRING_TYPES.fullmatch(kind)) and isinstance(wanted, bool):
            self.fires = wanted != any(firing.groups())
            return
        if not prefix and self._add_typed(kind, item):
            return
        sentence = next((item[key] for key in _SENTENCES if isinstance(item.get(key), str) and item[key]), None)
        is_code = bool(_RUNS_CODE.search(kind)) or not item.keys().isdisjoint(("command", "script", "run"))
        is_exact = bool(_check_of(kind)[0]) and not item.keys().isdisjoint(_VALUES)
        if is_code or (is_exact and sentence is None):
            self.unchecked.append(f"{kind}: {sentence}" if sentence and kind else sentence or as_text(item))
            return
        details = {key: value for key, value in item.items() if key not in _LABELS and value != sentence}
        self.ignored += [
            key for key in ("weight", "points", "passed", "evidence") if details.pop(key, None) is not None
        ]
        # "not_contains" turns a bare text round, where "semantic" adds nothing to a sentence.
        label = kind if sentence is None or _check_of(kind)[0] or _TURNS_ROUND.search(kind) else ""
        name = "" if sentence else as_text(item.get("name") or item.get("id") or "")
        said = ": ".join(filter(None, (label, name, sentence, as_text(details) if details else "")))
        self._sentences += [f"{prefix}{said}"] * bool(said)

    def _add_typed(self, kind: str, item: dict[str, Any]) -> bool:
        """False if it is no check that can be made exactly as it is written."""
        check, is_of_file = _check_of(kind)
        path = next((item[key] for key in _PATHS if key in item), None)
        given = next((item[key] for key in _VALUES if key in item), item.get("text") if path else None)
        target = str(item.get("target") or item.get("field") or "")
        if not check or target not in _OF_THE_ANSWER or not all(map(_changes_nothing, item.items())):
            return False
        if check.endswith("exists"):
            is_denied = any(item.get(key) is False for key in _VALUES)
            return self._add_file(path or given, exists=(check == "exists") != is_denied)
        values = [as_text(each) for each in (given if isinstance(given, list) else [given]) if each is not None]
        if not values or not all(values) or isinstance(given, dict | bool) or item.get("expected") is False:
            return False
        is_blind = "icontains" in kind or any(item.get(key) is value for key, value in _CASE_BLIND.items())
        flags = "".join(flag for flag in "ims" if flag in str(item.get("flags", "")) or (flag == "i" and is_blind))
        is_pattern = check.endswith("matches") or not item.keys().isdisjoint(("pattern", "patterns", "regex"))
        if is_pattern or flags or check in ("contains_any", "equals"):
            values = values if is_pattern else list(map(_literal, values))
            values = ["|".join(values)] if check in ("contains_any", "equals") else values
            values = [rf"\A\s*(?:{values[0]})\s*\z"] if check == "equals" else values
            check = "not_matches" if check.startswith("not_") else "matches"
        try:
            rules = [Pattern(f"(?{flags})" * bool(flags) + each) if "matches" in check else each for each in values]
        except ValueError:
            return False
        if is_of_file or path:
            return self._add_file(path, **{check: rules})
        self._answer.setdefault(check, []).extend(rules)
        return True

    def _add_file(self, path: Any, **rules: Any) -> bool:
        if not isinstance(path, str) or not path or is_glob(path):
            return False
        if PurePosixPath(path).is_absolute() or ".." in PurePosixPath(path).parts or path[0] in "~$<{":
            return False
        self._files.append(ListedFile(path=path, **rules, at=self._at))
        return True


def _is_list(key: str) -> bool:
    """Of criteria that say all that they mean without the key's name."""
    is_named_so = re.fullmatch(r"(?!.*(?:not|neg|anti|fail))\w+_assertions", key)
    return key in _LISTS or key in _SUMMARIES or bool(is_named_so)


def _changes_nothing(entry: tuple[str, Any]) -> bool:
    """A key such as `min_count` or `scope` makes an assertion ask something else than its type says."""
    key, value = entry
    if key in _UNDERSTOOD or _REMARK.search(key) or value in (None, "", [], {}):
        return True
    return value == _AS_BY_DEFAULT.get(key) or (key in ("scope", "in") and str(value) in _OF_THE_ANSWER)


def _check_of(kind: str) -> tuple[str | None, bool]:
    """The check that a type stands for, and whether it is one of a file."""
    kind = re.sub(r"^(?:must|should|expected|expect)_", "", kind)
    bare = re.sub(r"^(?:output|response|answer|text|content|file)_", "", kind)
    check = _CHECK_BY_TYPE.get(bare)
    is_of_file = kind.startswith("file_")
    if is_of_file and bare == "absent":
        return "not_exists", True
    return (None if check and check.endswith("exists") and not is_of_file else check), is_of_file


def _literal(text: str) -> str:
    return re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", text)
