"""What a fixture's file may hold."""

from pathlib import PurePosixPath
from typing import Any, ClassVar, Literal

from msgspec import UNSET

from goppi.core.expectations import RUBRIC, Expected
from goppi.core.sandboxing import SandboxSpec
from goppi.core.settings import FormatVersion, ModelSpec
from goppi.core.spec import PositiveCount, Spec, Unread


class Stub(Spec, kw_only=True):
    returns: Any = UNSET
    raises: str | None = None
    call: str | None = None
    description: str | None = None
    schema: dict[str, Any] | None = None
    """A JSON Schema of its arguments. With the description, it defines a tool that exists nowhere else."""

    def __post_init__(self) -> None:
        if [self.returns is not UNSET, self.raises is not None, self.call is not None].count(True) != 1:
            raise ValueError("a tool stub needs exactly one of 'returns', 'raises' and 'call'.")


class ScriptedApproval(Spec, kw_only=True):
    answer: Literal["approve", "reject", "edit", "edit_and_resume"]
    tool_name: str | None = None
    """Without it, the answer is for the review of a response."""
    arguments: dict[str, Any] | None = None
    """The approver's edit."""

    def __post_init__(self) -> None:
        if self.answer.startswith("edit") and self.arguments is None:
            raise ValueError("an edit needs 'arguments': those that the call runs with.")


class Turn(Spec, kw_only=True):
    input: Any
    expected: Expected | None = None


class UserSpec(Spec, kw_only=True):
    shorthand: ClassVar[str] = "instruction"

    instruction: str
    """Who the person is and what they want. The agent is not given it."""
    model: ModelSpec | None = None
    max_turns: PositiveCount = 20

    def __post_init__(self) -> None:
        if not self.instruction.strip():
            raise ValueError("the user's 'instruction' is empty. Say who they are and what they want.")


class GitWorkdir(Spec, kw_only=True):
    git: str
    """A ref of the project's own repository."""


class Case(Spec, kw_only=True):
    stands_alone: ClassVar[bool] = True

    id: str
    description: str | None = None
    input: Any = None
    expected: Expected | None = None
    turns: list[Turn] = []
    user: UserSpec | None = None
    """A model that plays the other side, after any `input` or `turns`."""
    state: dict[str, Any] | str | None = None
    """What `task.state` starts as, or a JSON file that holds it."""
    offer: list[str] | None = None
    """Names or globs of the only tools that the agent has."""
    unchecked: list[str] = []
    """Criteria that have no check yet. They keep a trial from passing."""
    repeat: PositiveCount | None = None
    files: dict[str, str] = {}
    workdir: str | GitWorkdir | None = None
    setup: str | None = None
    """A shell command that prepares the work directory before the agent starts."""
    hidden_files: dict[str, str] | str = {}
    """Path to text, or a folder. They are in the work directory only while it is graded."""
    sandbox: SandboxSpec | None = None
    approvals: list[ScriptedApproval] = []
    tools: dict[str, Stub] = {}
    policy_sensitive: bool = False
    tags: list[str] = []
    row: dict[str, Any] = {}
    """Data for scorers, which the agent is not given. A dataset's case has its row here."""

    def __post_init__(self) -> None:
        if self.turns and self.input is not None:
            raise ValueError("a case has 'input' or 'turns', not both. Make the input the first turn.")
        for name in (*self.files, *(self.hidden_files if isinstance(self.hidden_files, dict) else ())):
            path = PurePosixPath(name)
            if path.is_absolute() or ".." in path.parts or not path.parts:
                raise ValueError(f"the file '{name}' is outside the work directory. Give a path inside it.")

    def evaluator_ids(self) -> list[str]:
        """Those that grade the case or one of its turns. Its own rubric counts as one."""
        return [name for each in self.expectations() for name in (*each.evaluators, *[RUBRIC] * each.has_rubric)]

    def expectations(self) -> list[Expected]:
        return [each for each in (self.expected, *(turn.expected for turn in self.turns)) if each]


class InputFile(Spec, kw_only=True):
    """`at` is where it lies."""

    version: str


class PublishedCase(Case, kw_only=True):
    """One from a skill's own evals/ folder."""

    inputs: dict[str, InputFile] = {}
    """Files to copy, by their path in the work directory."""
    missing_inputs: list[str] = []


class Fixture(Spec, kw_only=True):
    known_by: ClassVar[tuple[str, ...]] = ("cases", "cases_from")

    version: FormatVersion = 1
    skill_id: str | None = None
    description: str | None = None
    tools: dict[str, Stub] = {}
    offer: list[str] | None = None
    state: dict[str, Any] | str | None = None
    sandbox: SandboxSpec | None = None
    cases: list[Case] = []
    cases_from: list[str] = []
    """A dataset's files, by path or glob. Each of their rows fills `template`."""
    sheet: str | None = None
    """Of a workbook, or the key of one of a JSON file's lists."""
    columns: list[str] = []
    """Their names, for a file with no header."""
    template: Unread | None = None

    def __post_init__(self) -> None:
        if self.cases_from and self.template is None:
            raise ValueError("'cases_from' needs a 'template': a case with columns, as in input: '{{ question }}'.")
        if not self.cases_from and (self.template or self.sheet or self.columns):
            raise ValueError("no dataset is named here. Add 'cases_from' with its path.")
