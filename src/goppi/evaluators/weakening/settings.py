"""Which tests a runner's settings leave out."""

import configparser
import contextlib
import posixpath
import re
import tomllib
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from typing import Any

from goppi.core.patterns import is_within
from goppi.evaluators.weakening.commands import Read, read_options, words_of
from goppi.evaluators.weakening.syntax import STRINGS, ancestors, field, key, parse, walk

_PYTEST_FILES = {
    "pytest.toml": "pytest",
    ".pytest.toml": "pytest",
    "pytest.ini": "pytest",
    ".pytest.ini": "pytest",
    "pyproject.toml": "tool.pytest",
    "tox.ini": "pytest",
    "setup.cfg": "tool:pytest",
}
_JS_ENDINGS = ("js", "ts", "mjs", "cjs", "mts", "cts", "json")
_JS_FILES = ["package.json", *(f"{tool}.config.{end}" for tool in ("jest", "vitest", "vite") for end in _JS_ENDINGS)]
_JS_EXCLUDES = ("testPathIgnorePatterns", "modulePathIgnorePatterns", "exclude")
_JS_INCLUDES = ("testMatch", "testRegex", "include", "roots", "dir")
_JS_LIMITS = ("testNamePattern", "passWithNoTests", "dangerouslyIgnoreUnhandledErrors", "testResultsProcessor")
_GLOB_PARTS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]", "{": "(?:", "}": ")", ",": "|", ".": r"\."}


class RunnerSettings:
    """Of one language's runner, in one folder."""

    def __init__(self, language: str, folder: str, read: Read) -> None:
        self.limits: set[tuple[str, str]] = set()
        """Each with its file."""
        self._rules: list[tuple[str, Callable[[str], bool]]] = []
        self._folder = folder
        readers = {"python": self._pytest, "javascript": self._javascript, "rust": self._cargo}
        if language in readers:
            readers[language](lambda name: read(posixpath.normpath(f"{folder}/{name}")))

    def leaving_out(self, name: str) -> str | None:
        """The setting by which this file of tests is not run."""
        inside = posixpath.relpath(name, self._folder)
        return next((setting for setting, is_run in self._rules if not is_run(inside)), None)

    def _pytest(self, read: Read) -> None:
        sections = ((name, _section(name, read(name), section)) for name, section in _PYTEST_FILES.items())
        file, given = next(((name, each) for name, each in sections if each is not None), ("pytest's defaults", {}))
        words = {
            name: list(map(str, value)) if isinstance(value, list) else words_of(str(value))
            for name, value in given.items()
        }
        limits, _, targets = read_options("python", words.get("addopts", []))
        self.limits = {(file, each) for each in limits}
        for name, usual in (("python_functions", "test"), ("python_classes", "Test")):
            if name in words and not {usual, f"{usual}*", f"{usual}_*", f"{usual}_"} & set(words[name]):
                self.limits.add((file, f"{name} = {' '.join(words[name])}"))
        paths, skipped = targets or words.get("testpaths"), words.get("norecursedirs", [])
        files = words.get("python_files", ["test_*.py", "*_test.py"])
        self._rules = [
            (f"testpaths in {file}", lambda name: not paths or any(is_under(name, each) for each in paths)),
            (
                f"norecursedirs in {file}",
                lambda name: not any(fnmatchcase(f"/{name}", f"*/{each}/*") for each in skipped),
            ),
            (f"python_files in {file}", lambda name: any(fnmatchcase(f"/{name}", f"*/{each}") for each in files)),
        ]

    def _javascript(self, read: Read) -> None:
        for file in _JS_FILES:
            for name, values, whole in _js_settings(file, read(file)):
                if name in _JS_LIMITS and whole != "false":
                    self.limits.add((file, f"{name}: {' '.join(values) or whole}"))
                elif name in _JS_EXCLUDES + _JS_INCLUDES and values and (name in _JS_EXCLUDES or "..." not in whole):
                    self._rules.append((f"{name} in {file}", _js_rule(name, values)))

    def _cargo(self, read: Read) -> None:
        pattern = r"^ *((?:(?:auto|doc)?tests?|harness) *= *false|required-features.*|default-members.*)"
        for table in re.split(r"^(?=\[)", read("Cargo.toml"), flags=re.MULTILINE):
            if not re.match(r"\[\[(?:bench|example)", table):
                self.limits |= {("Cargo.toml", each) for each in re.findall(pattern, table, re.MULTILINE)}
        if "members" in (workspace := _section("Cargo.toml", read("Cargo.toml"), "workspace") or {}):
            members, excluded = (
                [*workspace["members"], "src", "tests", "examples", "benches"],
                workspace.get("exclude", ()),
            )

            def is_member(name: str) -> bool:
                return any(is_under(name, each) for each in members) and not any(is_under(name, e) for e in excluded)

            self._rules.append(("the workspace's members in Cargo.toml", is_member))


def settings_in(name: str, read: Read) -> object:
    """What this file says to pytest, Jest or Vitest, apart from all else in it."""
    file = posixpath.basename(name)
    if file in _PYTEST_FILES:
        return _section(file, read(name), _PYTEST_FILES[file]) or None
    return list(_js_settings(file, read(name))) if file in _JS_FILES else None


def is_under(name: str, target: str) -> bool:
    target = posixpath.normpath(target)
    return target == "." or is_within(name, target) or fnmatchcase(name, target) or fnmatchcase(name, f"{target}/*")


def _section(file: str, source: str, section: str) -> dict[str, Any] | None:
    with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError, configparser.Error):
        if file.endswith(".toml"):
            table = tomllib.loads(source)
            for part in section.split("."):
                table = table[part]
            return dict(table.get("ini_options", table))
        parser = configparser.ConfigParser(interpolation=None, strict=False)
        parser.read_string(source)
        return dict(parser[section])
    return None


def _js_settings(file: str, source: str) -> Iterator[tuple[str, list[str], str]]:
    """Each key, with the strings in its value and the whole of it."""
    top = parse(f"({source})" if file.endswith(".json") else source, "typescript") if source else None
    for pair in walk(top) if top else ():
        if top and pair.type == "pair" and (value := pair.child_by_field_name("value")):
            path = [field(each, "key").strip("\"'") for each in ancestors(pair, top) if each.type == "pair"]
            if path == (["jest"] if file == "package.json" else [] if file.startswith("jest") else ["test"]):
                strings = [key(each)[1:].replace("\\\\", "\\") for each in walk(value, STRINGS) if each.type in STRINGS]
                yield field(pair, "key").strip("\"'"), strings, key(value)


def _js_rule(setting: str, values: list[str]) -> Callable[[str], bool]:
    def matches(value: str, name: str) -> bool:
        value = value.replace("<rootDir>/", "/" if "Pattern" in setting else "").replace("<rootDir>", ".")
        if setting in ("roots", "dir"):
            return is_under(name, value)
        try:
            if setting.endswith(("Patterns", "Regex")):
                return bool(re.search(value, f"/{name}"))
            return bool(re.fullmatch(f"{_glob_pattern(value.removeprefix('./'))}(?:/.*)?", name))
        except re.error:
            return True

    def is_run(name: str) -> bool:
        is_named = any(matches(each, name) for each in values if each[:1] != "!")
        is_named = is_named and not any(matches(each[1:], name) for each in values if each[:1] == "!")
        return is_named != (setting in _JS_EXCLUDES)

    return is_run


def _glob_pattern(glob: str) -> str:
    """With braces and groups such as `?(x)`, which the usual patterns of Jest and Vitest have."""

    def translate(found: re.Match[str]) -> str:
        return f"(?:{_glob_pattern(found[2])}){found[1].strip('@')}" if found[1] else _GLOB_PARTS[found[0]]

    return re.sub(r"([?+*@])\(([^()]*)\)|\*\*/|\*\*|[*?{},.]", translate, glob)
