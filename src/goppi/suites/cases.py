"""The workspace's cases, checked and selected."""

import operator
import os.path
from pathlib import Path

from msgspec import Struct

from goppi.core.chats import Chat, as_written
from goppi.core.errors import ConfigError, Location, Problem, UsageError, raise_on_errors, suggest
from goppi.core.expectations import Expected
from goppi.core.fixtures import Case, Fixture, GitWorkdir, InputFile, PublishedCase, Stub, Turn
from goppi.core.messages import Attachment, Message
from goppi.core.policy import Policy
from goppi.core.records import ScriptedAnswer
from goppi.core.sandboxing import SandboxTerms
from goppi.core.skills import Skill
from goppi.core.spec import fingerprint, to_plain
from goppi.engine.engine import Engine
from goppi.evaluators.attachments import as_image
from goppi.evaluators.expected import definitions_of, expected_problems
from goppi.evaluators.registry import Evaluators
from goppi.evaluators.schemas import Schema
from goppi.evaluators.scorers import scorer_name
from goppi.suites.answer_paths import Rows, answer_paths, case_folder
from goppi.suites.chat_inputs import ChatReader
from goppi.suites.choosing import CaseChoice, CaseKey, Chooser
from goppi.suites.git_workdirs import GitTree, read_tree
from goppi.suites.simulated_user import NO_MODEL, model_of_user
from goppi.suites.start_states import StartState, StartStates
from goppi.suites.stub_schemas import with_json_types
from goppi.system.code import anchor_reference
from goppi.system.collector import sparing_the_collector
from goppi.workspace.fixtures import dataset_files, read_fixtures
from goppi.workspace.skill_evals import eval_files, read_evals
from goppi.workspace.skill_folders import find_skill, project_skill_files, skill_names

_MAY_DANGLE = operator.attrgetter("evaluators", "call", "trajectory", "files", "json_schema", "matches", "min_sources")


class ReadyCase(Struct, kw_only=True):
    """A case with what it takes from its fixture, and with its paths found."""

    spec: Case
    skill_id: str | None
    dataset: Path | None
    """The file that holds its row."""
    turns: list[Turn]
    template: Path | None
    stubs: dict[str, dict[str, object]]
    offer: list[str] | None = None
    start_state: StartState | None = None
    conversation: list[Message] = []
    """In one trial's copy, once its simulated user is done."""
    approvals: list[ScriptedAnswer]
    tree: GitTree | None
    hidden_folder: Path | None
    sandbox: SandboxTerms
    skill_used: tuple[bool | str, ...] = ()
    """What the case and its turns expect."""
    other_skills: tuple[Skill, ...] = ()
    """Those that the agent is offered besides the fixture's own."""

    @property
    def asks_for_firing(self) -> bool:
        return bool(self.skill_used)

    @property
    def should_fire(self) -> bool:
        if self.skill_id is None:
            return any(self.skill_used or [True])
        return any(each in (True, self.skill_id) for each in self.skill_used or [True])

    @property
    def checks_only_firing(self) -> bool:
        if not self.asks_for_firing or self.spec.unchecked:
            return False
        return all(to_plain(each).keys() == {"skill_used"} for each in self.spec.expectations())

    @property
    def is_furnished(self) -> bool:
        """Whether its work directory starts with anything in it."""
        return bool(self.template or self.tree or self.spec.files or self.spec.setup or self.inputs or self.attachments)

    @property
    def inputs(self) -> dict[str, InputFile]:
        return self.spec.inputs if isinstance(self.spec, PublishedCase) else {}

    @property
    def attachments(self) -> list[Attachment]:
        return _attached_in(self.turns)

    def shown_to_judges(self, turns: int | None = None) -> list[Attachment]:
        """The files of the first turns, and the images among a published eval's inputs that its prompt names."""
        said = self.turns[:turns]
        named = (name for name in self.inputs if any(name in str(turn.input) for turn in said))
        images = (as_image(name, Path(self.inputs[name].at.file)) for name in named)
        return [*_attached_in(said), *filter(None, images)]

    @property
    def task_hash(self) -> str:
        """Of what the agent is given, apart from what is expected of it."""
        given = [
            [as_written(turn.input) for turn in self.turns],
            self.spec.files,
            self.tree.version if self.tree else self.spec.workdir,
            *filter(None, [self.inputs, [each.digest for each in self.attachments]]),
        ]
        if self.spec.user or self.start_state:
            given.append([self.spec.user and self.spec.user.instruction, self.start_state and self.start_state.version])
        return fingerprint([*given, self.spec.setup] if self.spec.setup else given)[:12]

    def score_names(self, evaluators: Evaluators) -> list[str]:
        own = [scorer_name(reference) for each in self.spec.expectations() for reference in each.call]
        return own + [name for name in self.spec.evaluator_ids() if evaluators.gives_a_score(name)]

    def check_hashes(self, policy: Policy) -> dict[str, str]:
        """Of what each key of `expected` asks, over all the turns. Evaluators have versions of their own."""
        asked: dict[str, list[object]] = {}
        for place, expected in enumerate([self.spec.expected, *(turn.expected for turn in self.turns)]):
            for key, definition in definitions_of(expected, policy).items() if expected else ():
                asked.setdefault(key, []).append([place, definition])
        return {key: fingerprint(definitions)[:12] for key, definitions in asked.items()}


def _attached_in(turns: list[Turn]) -> list[Attachment]:
    return [each for turn in turns if isinstance(turn.input, Chat) for each in turn.input.attachments]


def read_cases(
    policy: Policy, evaluators: Evaluators, problems: list[Problem], chooser: Chooser | None = None
) -> dict[CaseKey, ReadyCase]:
    """Every valid case that is chosen. What is wrong with the fixtures, and with the rows read, adds to `problems`."""
    cases: dict[CaseKey, ReadyCase] = {}
    chooser = chooser or Chooser(CaseChoice())
    skill_id, folder = chooser.choice.skill_id, chooser.choice.skill_folder
    if skill_id and folder and eval_files(Path(folder)):
        fixtures = [read_evals(Path(folder), skill_id, problems)]
    else:
        fixtures = read_fixtures(policy, problems)
    with sparing_the_collector():
        datasets = [Rows(fixture, policy) for fixture in fixtures]
        readier = _Readier(policy, evaluators, fixtures, datasets, problems)
        for fixture, reading in zip(fixtures, datasets, strict=True):
            for case in fixture.cases:
                ready = readier.ready(fixture, case)
                if chooser.takes(fixture.skill_id, case):
                    _add(cases, ready, problems)
            rows = reading.read(problems)
            while chooser.wants_more_of(fixture.skill_id) and (row := next(rows, None)):
                dataset, case = row
                if chooser.takes(fixture.skill_id, case):
                    _add(cases, readier.ready(fixture, case, dataset), problems)
    return cases


def select_cases(engine: Engine, choice: CaseChoice, warnings: list[Problem] | None = None) -> dict[CaseKey, ReadyCase]:
    """Raises `ConfigError` with every error of the workspace at once. Adds the fixtures' `warnings`."""
    policy, problems, skill_id = engine.policy, [] if warnings is None else warnings, choice.skill_id
    cases = read_cases(policy, engine.evaluators, problems, chooser := Chooser(choice))
    raise_on_errors(dict.fromkeys([*engine.problems, *problems]))
    if not chooser.was_offered_any:
        skills = {*skill_names(policy), *(each.skill_id for each in read_fixtures(policy, []) if each.skill_id)}
        if skill_id and skill_id not in skills:
            raise UsageError(f"There is no skill '{skill_id}'. {suggest(skill_id, skills)}")
        whose, key = (f" for '{skill_id}'", f"'skill_id: {skill_id}' and ") if skill_id else ("", "")
        message = f"there are no cases{whose}. Add a YAML file here with {key}a list of 'cases'."
        if not skill_id:
            message += (
                " `goppi init --example` writes some to try."
                " Your hooks need none: `goppi install` enforces them, and `goppi verify` runs your checks."
            )
        raise ConfigError([Problem(str(policy.folder / "fixtures"), 0, message)])
    chooser.refuse_idle_options()
    return cases


def _add(cases: dict[CaseKey, ReadyCase], case: ReadyCase, problems: list[Problem]) -> None:
    if (first := cases.setdefault((case.skill_id, case.spec.id), case)) is not case and (case.dataset or first.dataset):
        message = f"the id '{case.spec.id}' is also that of a case from {first.dataset or first.spec.at}."
        problems.append(case.spec.at.of("id").problem(f"{message} Give the template an 'id' with a prefix."))


class _Readier:
    """Finds what cases name. What a fixture's cases share is found once, since a dataset may have a million."""

    def __init__(
        self, policy: Policy, evaluators: Evaluators, fixtures: list[Fixture], rows: list[Rows], problems: list[Problem]
    ) -> None:
        self._policy, self._evaluators, self._problems = policy, evaluators, problems
        self._datasets = [path for each in fixtures for path in dataset_files(each, policy, problems)]
        self._answers = answer_paths(fixtures, rows, self._datasets, policy)
        self._last_checked: dict[Location, object] = {}
        self._skills: dict[str, Skill | None] = {}
        self._chats = ChatReader(policy, self._datasets, problems)
        self._trees: dict[str, GitTree] = {}
        self._folders: dict[tuple[str, str, str], Path | None] = {}
        everywhere = SandboxTerms(hidden=self._answers).widened(policy.settings.sandbox)
        self._sandboxes = {id(each): everywhere.widened(each.sandbox) for each in fixtures}
        self._stubs = {id(each): self._plain(each.tools) for each in fixtures}
        self._start_states = StartStates(policy, problems)
        self._states = {id(each): self._start_states.of(each) for each in fixtures}

    def ready(self, fixture: Fixture, case: Case, dataset: Path | None = None) -> ReadyCase:
        skill_used: tuple[bool | str, ...] = ()
        for expected in case.expectations():
            if expected.skill_used is not None:
                skill_used += (expected.skill_used,)
            if not fixture.template or self._is_unlike_earlier_rows(expected):
                self._problems += expected_problems(expected, self._evaluators)
        shared, stubs = self._sandboxes[id(fixture)], self._stubs[id(fixture)]
        template, hidden = self._folder(case, "workdir"), self._folder(case, "hidden_files")
        if template and hidden and hidden.is_relative_to(template):
            message = f"'{case.hidden_files}' is inside the 'workdir', where the agent would see it. Move it out."
            self._problems.append(case.at.of("hidden_files").problem(message))
        start = self._states[id(fixture)] if case.state is None else self._start_states.of(case)
        if start and start.file and template and start.file.is_relative_to(template):
            message = f"{start.file.name} is inside the 'workdir', where the agent would see it. Move it out."
            self._problems.append(case.at.of("workdir").problem(message))
        if case.user and not model_of_user(case.user, self._policy):
            self._problems.append(case.at.of("user").problem(NO_MODEL))
        return ReadyCase(
            spec=case,
            skill_id=fixture.skill_id,
            dataset=dataset,
            turns=self._chats.turns_of(case, dataset),
            template=template,
            tree=self._tree(case) if case.workdir else None,
            hidden_folder=hidden,
            skill_used=skill_used,
            other_skills=self._other_skills(fixture, case, skill_used) if skill_used else (),
            sandbox=shared.widened(case.sandbox) if case.sandbox else shared,
            stubs=stubs | self._plain(case.tools) if case.tools else stubs,
            offer=fixture.offer if case.offer is None else case.offer,
            start_state=start,
            approvals=[
                ScriptedAnswer(each.tool_name, "reject" if each.answer == "reject" else "approve", each.arguments)
                for each in case.approvals
            ],
        )

    def _is_unlike_earlier_rows(self, expected: Expected) -> bool:
        """In the keys that can name something that is not there. Rows share the parts that have no placeholder."""
        parts = _MAY_DANGLE(expected)
        is_unlike = parts != self._last_checked.get(expected.at)
        self._last_checked[expected.at] = parts
        return is_unlike

    def _other_skills(self, fixture: Fixture, case: Case, skill_used: tuple[bool | str, ...]) -> tuple[Skill, ...]:
        """Those that it names. A fixture that has no skill of its own tests the choice among all the project's."""
        policy, names = self._policy, {each for each in skill_used if isinstance(each, str)} - {fixture.skill_id}
        if fixture.skill_id is None:
            names |= {*policy.skills, *(file.parent.name for file in project_skill_files(policy))}
        for name in names - self._skills.keys():
            self._skills[name] = find_skill(policy, name)
            if not self._skills[name] and not any(name in Path(path).parts for path in case.files) and not case.workdir:
                message = f"there is no skill '{name}' for 'skill_used'. {suggest(name, skill_names(policy))}"
                self._problems.append(case.at.of("expected").problem(message))
        return tuple(filter(None, (self._skills[name] for name in sorted(names))))

    def _plain(self, stubs: dict[str, Stub]) -> dict[str, dict[str, object]]:
        return {
            name: _plain_stub(stub, self._policy, self._problems) | _definition(stub, self._problems)
            for name, stub in stubs.items()
        }

    def _folder(self, case: Case, key: str) -> Path | None:
        if not isinstance(name := getattr(case, key), str):
            return None
        if (known := (case.at.file, key, name)) not in self._folders:
            folder = self._folders[known] = case_folder(case, key, self._policy, self._problems)
            for dataset in self._datasets if folder and key == "workdir" else ():
                if folder and dataset.is_relative_to(folder):
                    message = f"'{name}' holds the dataset {dataset.name}, which an agent must not read. Move one."
                    self._problems.append(case.at.of(key).problem(message))
        return self._folders[known]

    def _tree(self, case: Case) -> GitTree | None:
        if not isinstance(case.workdir, GitWorkdir):
            return None
        policy, ref = self._policy, case.workdir.git
        try:
            if ref not in self._trees:
                own = [os.path.relpath(folder, policy.root) for folder in (policy.folder, policy.runs) if folder]
                self._trees[ref] = read_tree(policy.root, ref, [*own, *self._answers])
        except UsageError as error:
            self._problems.append(case.at.of("workdir").problem(str(error)))
        return self._trees.get(ref)


def _definition(stub: Stub, problems: list[Problem]) -> dict[str, object]:
    schema = stub.schema and with_json_types({"type": "object", **stub.schema})
    if schema:
        try:
            Schema(schema, stub.at.of("schema"), is_check=True)
        except ConfigError as error:
            problems += error.problems
    return {key: value for key, value in (("description", stub.description), ("schema", schema)) if value}


def _plain_stub(stub: Stub, policy: Policy, problems: list[Problem]) -> dict[str, object]:
    if stub.call is None:
        return {"raises": stub.raises} if stub.raises is not None else {"returns": stub.returns}
    try:
        return {"call": anchor_reference(stub.call, *policy.folders_for(stub.at.file))}
    except UsageError as error:
        problems.append(stub.at.of("call").problem(str(error)))
        return {}
