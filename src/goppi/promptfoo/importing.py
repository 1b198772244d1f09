"""`goppi import promptfoo`: writes a fixture for each prompt, and says what could not be carried over."""

import itertools
import os
import re
import shlex
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import yaml
from msgspec import Struct

from goppi.core.errors import ConfigError, Problem, UsageError, raise_on_errors
from goppi.core.fixtures import Fixture
from goppi.core.patterns import name_matcher
from goppi.promptfoo.expecting import ExpectedOfTest
from goppi.promptfoo.files import DATA_SUFFIXES, NotCarried, as_list, read_data
from goppi.promptfoo.prompts import PromptSource, input_of, read_prompts
from goppi.promptfoo.providers import model_of, read_providers
from goppi.promptfoo.scenarios import MAX_CASES, SourceTest, read_tests, variable_sets
from goppi.promptfoo.templates import UnsetVariable
from goppi.system.files import MAX_FILE_BYTES, create_file
from goppi.workspace.reader import parse_specs, read_specs
from goppi.workspace.scaffold import scaffold

_NOT_RUN = {
    "extensions": "They are code, which may set up or change tests.",
    "redteam": "goppi generates no attacks. Import the redteam.yaml that promptfoo generates.",
    "assert": "promptfoo ignores it there too. It belongs under 'defaultTest'.",
    "derivedMetrics": "They change no verdict.",
}
_CHANGES_THE_TEST = ("transformVars", "assertScoringFunction", "providerOutput")
_ID_CHARACTERS = 48


class LeftBehind(Struct):
    what: str
    places: list[str]


class PromptfooImport(Struct, kw_only=True):
    files: list[str] = []
    cases: int = 0
    unverified_cases: int = 0
    """Those that cannot pass until a check is written for them."""
    not_carried: list[LeftBehind] = []
    """A case that lacks a check lists it under `unchecked`."""
    notes: list[LeftBehind] = []
    commands: list[str] = []


def import_promptfoo(path: Path, workspace: Path) -> PromptfooImport:
    """Overwrites nothing, and writes nothing if it raises."""
    if path.suffix.lower() not in DATA_SUFFIXES:
        raise UsageError(f"{path} is not YAML or JSON, and an import runs no code. Name a promptfooconfig.yaml.")
    config = read_data(path)
    if not isinstance(config, dict) or config.keys().isdisjoint({"prompts", "tests", "scenarios", "defaultTest"}):
        raise ConfigError(
            [Problem(str(path), 0, "this is no promptfoo configuration: it has no 'prompts' or 'tests'.")]
        )
    try:
        return _Importer(config, path, workspace).run()
    except NotCarried as error:
        raise ConfigError([Problem(str(path), 0, str(error))]) from None


class _Importer:
    def __init__(self, config: dict[str, Any], path: Path, workspace: Path) -> None:
        self._config, self._path, self._workspace = config, path, workspace
        self._report = PromptfooImport()
        self._lost: dict[str, dict[str, None]] = {}
        self._notes: dict[str, dict[str, None]] = {}
        self._providers = read_providers(config.get("providers", config.get("targets")), path.parent)
        self._needs_judge = False
        folder = "" if path.resolve().parent == workspace.resolve().parent else path.resolve().parent.name
        self._name = _slug(f"promptfoo {folder} {re.sub('promptfoo(.?config)?', '', path.stem)}")
        existing = [file for file in (workspace / "fixtures").glob("*.*") if file.suffix in DATA_SUFFIXES]
        self._ids = {
            case.id for file in existing for fixture in read_specs(file, Fixture, []) for case in fixture.cases
        }

    def run(self) -> PromptfooImport:
        tests, prompts = read_tests(self._config, self._path, self._lose), read_prompts(self._config, self._path.parent)
        for provider in self._providers if len(prompts) > 1 else ():
            if provider.get("prompts"):
                self._lose(self._path.name, "A provider's own list of 'prompts' is left out. Choose them with --tag.")
        for key in filter(self._config.get, _NOT_RUN):
            self._lose(self._path.name, f"'{key}' is left out. {_NOT_RUN[key]}")
        files: dict[str, Any] = {}
        labels: set[str] = set()
        for number, prompt in enumerate(prompts, 1):
            label = _unique(_slug(prompt.label or "") or f"prompt-{number}", labels) if len(prompts) > 1 else None
            if cases := [
                case for place, test in enumerate(tests, 1) for case in self._cases(test, place, prompt, label)
            ]:
                description = str(self._config.get("description") or f"Imported from {self._path.name}")
                name = "-".join(filter(None, (self._name, label)))
                files[f"fixtures/{name}.yaml"] = {"description": description, "offer": [], "cases": cases}
        if not files:
            raise NotCarried(" ".join(["it has no test that can be imported.", *itertools.islice(self._lost, 5)]))
        if settings := self._settings(tests):
            files["harness.yaml"] = settings
        self._write({self._workspace / name: _as_yaml(data) for name, data in files.items()})
        self._report.not_carried = [LeftBehind(what, list(places)) for what, places in self._lost.items()]
        self._report.notes = [LeftBehind(what, list(places)) for what, places in self._notes.items()]
        return self._report

    def _lose(self, where: str, what: str) -> None:
        self._lost.setdefault(what, {})[where] = None

    def _note(self, where: str, what: str) -> None:
        self._notes.setdefault(what, {})[where] = None

    def _cases(self, test: SourceTest, place: int, prompt: PromptSource, label: str | None) -> Iterator[dict[str, Any]]:
        data = test.data
        if (chosen := as_list(data.get("prompts"))) and not _is_chosen(prompt.label, chosen):
            return
        if data.get("provider") or data.get("providers"):
            self._note(test.where, "This test names providers of its own. It now runs on each model that you give.")
        transforms = [each.get("transform") for each in self._providers]
        data["options"] = data["options"] | {"provider_transforms": transforms}
        try:
            sets = list(variable_sets(test))
        except NotCarried as error:
            self._lose(test.where, f"This test is left out: {error}")
            return
        for variables in sets:
            name = _slug(str(data.get("description") or "")) or f"test-{place}"
            yield self._case(test, variables, prompt, _unique("-".join(filter(None, (label, name))), self._ids), label)

    def _case(
        self, test: SourceTest, variables: dict[str, Any], prompt: PromptSource, case_id: str, label: str | None
    ) -> dict[str, Any]:
        data, checks = test.data, ExpectedOfTest(test, variables)
        unchecked = [f"{key}: it is not applied." for key in _CHANGES_THE_TEST if key in data or key in data["options"]]
        try:
            given = self._input(test, prompt, variables)
        except NotCarried as error:
            given = variables or "(no prompt)"
            if self._config.get("prompts"):
                unchecked.append(f"the prompt: {error} The case's input is the test's variables.")
            else:
                self._note(test.where, "There is no prompt, so the case's input is the test's variables.")
        unchecked += checks.unchecked
        for what in unchecked:
            self._lose(test.where, what)
        for what in checks.changed:
            self._note(test.where, what)
        if not (checks.expected or unchecked):
            self._note(test.where, "This test has no assertion, so it is unverified until you give it 'expected'.")
        self._needs_judge |= not checks.expected.keys().isdisjoint({"rubric", "reference"})
        self._report.cases += 1
        self._report.unverified_cases += bool(unchecked or not checks.expected)
        if self._report.cases > MAX_CASES:
            raise UsageError(f"{self._path} makes over {MAX_CASES:,} cases. Use a dataset with 'cases_from'.")
        tags = [f"{key}={each}" for key, value in data["metadata"].items() for each in as_list(value)]
        case = {
            "id": case_id,
            "description": data.get("description") and str(data["description"]),
            "tags": [
                self._name,
                *filter(None, [label]),
                *(tag for tag in tags if re.fullmatch(r"[\w=. -]{3,60}", tag)),
            ],
            "input": given,
            "row": variables | checks.row,
            "expected": checks.expected,
            "unchecked": list(dict.fromkeys(unchecked)),
        }
        return {key: value for key, value in case.items() if value}

    def _input(self, test: SourceTest, prompt: PromptSource, variables: dict[str, Any]) -> Any:
        try:
            return input_of(prompt, variables, test.data["options"], self._path.parent)
        except UnsetVariable as unset:
            if unset.name in variables or not self._config.get("prompts"):
                raise
            given = self._input(test, prompt, variables | {unset.name: ""})
            self._note(test.where, f"The prompt's '{unset.name}' is not set, so it is empty, as in promptfoo.")
            return given

    def _settings(self, tests: list[SourceTest]) -> dict[str, Any]:
        """For a workspace that has no harness.yaml. Also works out the commands."""
        models = list(filter(None, map(self._model, self._providers)))
        named = [each.data["options"].get("provider") for each in tests]
        named += [each.get("provider") for test in tests for each in test.data["assert"] if isinstance(each, dict)]
        graders = [each.get("text", each) if isinstance(each, dict) else each for each in filter(None, named)]
        judges = read_providers(graders[:1], self._path.parent) if self._needs_judge else []
        wanted = {"model": next(iter(models), None), "judge": next(filter(None, map(self._model, judges)), None)}
        settings = {key: value for key, value in wanted.items() if value}
        if any(os.path.lexists(self._workspace / name) for name in ("harness.yaml", "harness.yml")):
            settings = {}
        if self._needs_judge and "judge" not in settings:
            example = wanted["judge"]["name"] if wanted["judge"] else "MODEL"
            self._note("harness.yaml", f"Rubrics need a judge. Unless it has one, add `judge: {example}`.")
        servers: dict[str | None, dict[str, None]] = {}
        first = settings.get("model", {"name": ""})
        for model in models:
            servers.setdefault(model.get("base_url"), {})[model["name"]] = None
            shared = first if first["name"].partition(":")[0] == model["name"].partition(":")[0] else {}
            if own := sorted(
                key for key in {*model, *shared} - {"name", "base_url"} if model.get(key) != shared.get(key)
            ):
                why = "A run takes settings only from 'model' in harness.yaml."
                self._note(model["name"], f"This model will not run with its own {' and '.join(own)}. {why}")
        options = [self._config.get(key) for key in ("evaluateOptions", "commandLineOptions")]
        repeat = next((each["repeat"] for each in options if isinstance(each, dict) and "repeat" in each), None)
        for server, names in (servers or {None: {"MODEL": None}}).items():
            words = ["goppi", "run", "--tag", self._name, *(word for name in names for word in ("--model", name))]
            words += [*(["--base-url", server] if server else ()), *(["--repeat", str(repeat)] if repeat else ())]
            self._report.commands.append(shlex.join(words))
        return settings

    def _model(self, provider: dict[str, Any]) -> dict[str, Any] | None:
        name = re.sub(r"//[^/]*@|\?.*", "", provider["id"])  # An address may hold a secret.
        try:
            spec, others = model_of(provider)
        except NotCarried as error:
            self._lose(self._path.name, f"The provider {name} is left out. {error}")
            return None
        if others:
            self._lose(self._path.name, f"These settings of {name} are left out: {', '.join(others)}.")
        return spec

    def _write(self, texts: dict[Path, str]) -> None:
        problems: list[Problem] = []
        for path, text in texts.items():
            if os.path.lexists(path):
                raise UsageError(f"{path} exists, and an import overwrites nothing. Rename or remove it first.")
            if len(text.encode(errors="replace")) > MAX_FILE_BYTES:
                raise UsageError(f"{path} would be over {MAX_FILE_BYTES >> 20} MiB. Use a dataset with 'cases_from'.")
            if path.parent.name == "fixtures":
                parse_specs(text, str(path), Fixture, problems)
        raise_on_errors(problems)
        scaffold(self._workspace, {})
        for path, text in texts.items():
            path.parent.mkdir(exist_ok=True)
            create_file(str(path), text.encode(errors="replace"), 0o666)
            self._report.files.append(str(path))


def _is_chosen(label: str | None, names: Collection[Any]) -> bool:
    """A prompt with no label cannot be told apart, so it keeps every test."""
    globs = [glob for name in names for glob in (str(name), f"{name}:*")]
    return label is None or label in names or bool(name_matcher(globs)(label))


def _slug(text: str) -> str:
    return re.sub(r"[\W_]+", "-", text.lower()).strip("-")[:_ID_CHARACTERS].rstrip("-")


def _unique(name: str, taken: set[str]) -> str:
    free = name if name not in taken else next(each for n in itertools.count(2) if (each := f"{name}-{n}") not in taken)
    taken.add(free)
    return free


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _text_node(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    """What could be taken for a number is quoted, by the rules of any version of YAML."""
    style = (
        '"' if re.search("[\x85\u2028\u2029]", text) else "|" if "\n" in text else None if text[:1].isalpha() else "'"
    )
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _text_node)


def _as_yaml(data: Any) -> str:
    return yaml.dump(data, Dumper=_Dumper, allow_unicode=True, sort_keys=False, width=120)
