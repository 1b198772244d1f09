"""What a case's `expected` and an evaluator's file may hold."""

import math
import re
from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta

from goppi.core.conditions import ArgumentTest, When
from goppi.core.decisions import DecisionName
from goppi.core.errors import ConfigError
from goppi.core.patterns import Pattern
from goppi.core.settings import ModelSpec
from goppi.core.spec import Amount, Count, Share, Spec

RUBRIC = "rubric"
"""The name of the verdict on a case's `rubric` and `reference`."""
MODIFIERS = {
    "ignore_case": ("equals", "contains", "contains_any", "not_contains", "matches", "not_matches"),
    "tolerance": ("number",),
    "min_score": ("call", "rubric", "reference"),
}
"""Keys that check nothing themselves, and the keys that each one changes."""
_OPTION = re.compile(r"\(?([A-Za-z])[).]?")


class Tolerance:
    """An amount such as 0.01, or a share such as 5%."""

    def __init__(self, text: str) -> None:
        self._text = text.strip()
        try:
            self._amount = float(self._text.removesuffix("%"))
        except ValueError:
            self._amount = math.nan
        if not 0 <= self._amount < math.inf:
            raise ValueError(f"'tolerance' must be an amount such as 0.01, or a share such as 5%, not '{text[:60]}'.")

    def around(self, number: float) -> float:
        return abs(number) * self._amount / 100 if self._text.endswith("%") else self._amount

    def __str__(self) -> str:
        return self._text


class ExpectedArgument(ArgumentTest, kw_only=True):
    takes_any_value: ClassVar[bool] = True

    @property
    def is_bare(self) -> bool:
        """Written as a value alone, without `equals`."""
        return "equals" not in self.at.key_lines


class CallPattern(Spec, kw_only=True):
    """Describes tool calls with the keys of `when`."""

    shorthand: ClassVar[str] = "tool_name"

    tool_name: list[str] | None = None
    command: list[str] | None = None
    path: list[str] | None = None
    arguments: dict[str, ExpectedArgument] | None = None
    count: Count | None = None
    min: Count | None = None
    max: Count | None = None
    attempted: bool | None = None
    """Whether a call that a hook refused counts. By default it does under `forbidden`, and not under `calls`."""

    def __post_init__(self) -> None:
        _check_counts(self)
        _refuse_blanks(self, "tool_name", "command", "path", "arguments")
        self.when()
        if any(test.total_above is not None for test in (self.arguments or {}).values()):
            raise ValueError("'total_above' belongs in a hook. Here, use a value, 'matches', 'above' or 'below'.")

    def when(self) -> When:
        """With no key but a count, every call matches."""
        if self.tool_name is None and not (self.command or self.path or self.arguments):
            return When(tool_name=["*"])
        arguments: dict[str, ArgumentTest] | None = dict(self.arguments) if self.arguments else None
        return When(tool_name=self.tool_name, command=self.command, path=self.path, arguments=arguments)


class DecisionPattern(Spec, kw_only=True):
    shorthand: ClassVar[str] = "decision"

    decision: DecisionName
    tool_name: list[str] | None = None
    hook_id: str | None = None
    code: str | None = None
    count: Count | None = None
    min: Count | None = None
    max: Count | None = None

    def __post_init__(self) -> None:
        _check_counts(self)
        _refuse_blanks(self, "tool_name", "hook_id", "code")


def _refuse_blanks(spec: Spec, *keys: str) -> None:
    """A check that is written and left empty would hold for any work."""
    for key in keys:
        if not (value := getattr(spec, key)) and value != "" and key not in spec.at.key_lines:
            continue
        texts = (
            (each.source if isinstance(each, Pattern) else each for each in value) if type(value) is list else [value]
        )
        if "" in texts or (key in spec.at.key_lines and value in ([], {})):
            message = (
                f"'{key}' is empty, so it checks nothing. Fill it in or remove it. Quote a text that starts with #."
            )
            raise ConfigError([spec.at.of(key).problem(message)])


def _check_counts(pattern: CallPattern | DecisionPattern) -> None:
    if pattern.count is not None and (pattern.min, pattern.max) != (None, None):
        raise ValueError("give either 'count' or a range with 'min' and 'max'.")
    if pattern.max is not None and (pattern.min or 0) > pattern.max:
        raise ValueError("'min' is above 'max', so nothing can pass. Swap them.")
    if pattern.min == 0 and pattern.max is None:
        raise ValueError("'min: 0' holds for any run. Raise it, or add 'max'.")


class Trajectory(Spec, kw_only=True):
    calls: list[CallPattern] = []
    forbidden: list[CallPattern] = []
    decisions: list[DecisionPattern] | dict[DecisionName, Count] = []
    ordered: bool = True
    """Whether `calls` have to come in the order in which they are listed."""

    def __post_init__(self) -> None:
        if not (self.calls or self.forbidden or self.decisions):
            raise ValueError("this trajectory checks nothing. Add 'calls', 'forbidden' or 'decisions'.")
        if any(pattern.count is not None or pattern.min is not None for pattern in self.forbidden):
            raise ValueError("a forbidden call takes no 'count' or 'min'. Use 'max', or move it under 'calls'.")
        _refuse_blanks(self, "calls", "forbidden", "decisions")
        # Where no match is a pass, a mistaken test such as `{regex: x}` must not be taken for a value.
        optional = (
            each for each in self.calls if 0 in (each.count, each.min) or (each.max is not None and not each.min)
        )
        for field, test in (item for each in (*self.forbidden, *optional) for item in (each.arguments or {}).items()):
            if test.is_bare and isinstance(test.equals, dict):
                advice = f"Use 'matches', 'above' or 'below', a dotted field such as '{field}.name', or 'equals'."
                raise ConfigError([test.at.problem(f"'{field}' has a mapping that is no test. {advice}")])


class TextRules(Spec, kw_only=True):
    equals: str | None = None
    contains: list[str] = []
    contains_any: list[str] = []
    not_contains: list[str] = []
    matches: list[Pattern] = []
    not_matches: list[Pattern] = []
    ignore_case: bool = False
    number: float | None = None
    """The number that the text declares as its answer, or else its last."""
    tolerance: Tolerance | None = None
    choice: str | None = None
    """The letter of the right option in a multiple-choice question."""
    min_sources: Count | None = None
    required_sections: list[str] = []
    json_schema: dict[str, Any] | str | None = None
    """A schema, or the path of a file that holds one."""

    def __post_init__(self) -> None:
        _refuse_blanks(self, "contains", "contains_any", "not_contains", "matches", "not_matches", "required_sections")
        if self.choice is not None:
            if not (letter := _OPTION.fullmatch(self.choice.strip())):
                fix = """For a column that counts from 0, write "{{ 'ABCD'[answer | int] }}"."""
                message = f"'choice' must be one letter, such as B, not '{self.choice[:60]}'. {fix}"
                raise ConfigError([self.at.of("choice").problem(message)])
            self.choice = letter[1].upper()
        if self.json_schema == "":
            _refuse_blanks(self, "json_schema")
        for modifier in MODIFIERS.keys() & self.at.key_lines.keys():
            if self.at.key_lines.keys().isdisjoint(keys := MODIFIERS[modifier]):
                message = f"'{modifier}' changes nothing here. Put it beside {' or '.join(keys)}, or remove it."
                raise ConfigError([self.at.of(modifier).problem(message)])


class FileRules(TextRules, kw_only=True):
    shorthand: ClassVar[str] = "contains"

    exists: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.exists and (keys := self.at.key_lines.keys() - {"exists", "path"}):
            raise ValueError(
                f"a file that must not exist has no text for '{min(keys)}' to check. Remove one of the two."
            )


class ListedFile(FileRules, kw_only=True):
    shorthand: ClassVar[str] = "path"

    path: str


_TRUTH = {"true": True, "yes": True, "false": False, "no": False}


class Expected(TextRules, kw_only=True):
    files: dict[str, FileRules] | list[ListedFile] = []
    """By path in the work directory. A bare path only has to exist."""
    evaluators: list[str] = []
    trajectory: Trajectory | None = None
    skill_used: bool | str | None = None
    """Whether the agent must load the fixture's skill, or the name of the one that it must load."""
    call: list[str] = []
    """Scorers in code, as FILE.py:FUNCTION."""
    rubric: list[str] = []
    """Criteria for the judge."""
    reference: str | None = None
    """A right answer, which the judge compares with the agent's."""
    min_score: Share | None = None
    max_cost_usd: Amount | None = None
    max_seconds: Amount | None = None

    @property
    def has_rubric(self) -> bool:
        return bool(self.rubric or self.reference)

    def __post_init__(self) -> None:
        super().__post_init__()
        _refuse_blanks(self, "files", "equals", "call", "rubric", "reference", "skill_used")
        if isinstance(self.skill_used, str):  # Where text is allowed, the reader keeps every value as text.
            self.skill_used = _TRUTH.get(self.skill_used.lower(), self.skill_used)
        if not self.files:
            return
        names = self.files if isinstance(self.files, dict) else [each.path for each in self.files]
        if glob := next((name for name in names if "*" in name), None):
            raise ValueError(f"'files' takes whole paths, so '{glob}' would never exist. Name each file.")
        if "" in names:
            raise ConfigError([self.at.of("files").problem("a path under 'files' is empty. Name the file.")])


class EvaluatorRule(Expected, kw_only=True):
    """One entry of an evaluator's `rules`: typed checks, or a sentence for the judge."""

    shorthand: ClassVar[str] = "sentence"

    sentence: str | None = None
    severity: Literal["minor", "major"] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.has_rubric:
            raise ValueError("'rubric' and 'reference' belong in a case. Here, write each criterion as a sentence.")
        if self.skill_used is not None:
            raise ValueError("'skill_used' belongs in a case's 'expected'.")
        if not self.sentence and not self.is_typed:
            raise ValueError("this rule checks nothing. Write a sentence, or a check such as 'contains'.")

    @property
    def is_typed(self) -> bool:
        keys = {*Expected.__struct_fields__} - {"at", *MODIFIERS}
        return any(getattr(self, key) not in (None, []) for key in keys)


class JudgeSpec(Spec, kw_only=True):
    rubric: list[str | dict[str, str]] | dict[str, str] = []
    """Criteria, or their names with what each means."""
    pass_score: Share = 0.7
    models: list[ModelSpec] = []
    """In place of the workspace's `judge`."""
    samples: Annotated[int, Meta(ge=1, le=15)] = 1
    """How often each model is asked."""
    skill_criteria: bool = True
    max_evidence_characters: Count = 24_000

    def meanings(self) -> dict[str, str]:
        """The rubric by criterion, however it was written. A bare criterion has no meaning beside it."""
        entries = self.rubric if isinstance(self.rubric, list) else [self.rubric]
        mappings = [entry if isinstance(entry, dict) else {entry: ""} for entry in entries]
        return {name: meaning for mapping in mappings for name, meaning in mapping.items()}


class ReviewTrigger(Spec, kw_only=True):
    llm_judge_score_below: Share | None = None
    policy_sensitive: bool | None = None
    judges_disagree: bool | None = None

    def __post_init__(self) -> None:
        if self.llm_judge_score_below is self.policy_sensitive is self.judges_disagree is None:
            raise ValueError("this condition is empty. Add a key such as 'llm_judge_score_below', or remove it.")


class HumanReview(Spec, kw_only=True):
    required_when: list[ReviewTrigger] = []


class CommandExpectations(Spec, kw_only=True):
    min_tests: Count | None = None
    output_matches: list[Pattern] = []
    output_not_matches: list[Pattern] = []
    fresh_files: list[str] = []

    def __post_init__(self) -> None:
        _refuse_blanks(self, "output_matches", "output_not_matches", "fresh_files")


_VARIABLE = re.compile(r"([A-Z_][A-Z0-9_]*)|\$\{?(\w+)\}?")


class Fingerprint(Spec, kw_only=True):
    shorthand: ClassVar[str] = "commands"

    variables: list[str] = []
    commands: list[str] = []

    def __post_init__(self) -> None:
        """A plain list holds both: `TARGET` and `$TARGET` name a variable, and anything else is a command."""
        named = {each: match[1] or match[2] for each in self.commands if (match := _VARIABLE.fullmatch(each))}
        self.variables = [*self.variables, *named.values()]
        self.commands = [each for each in self.commands if each not in named]


class CommandCheck(Spec, kw_only=True):
    run: str | None = None
    covers: list[str] | None = None
    expect: CommandExpectations | None = None
    timeout: Amount | None = None
    cwd: str | None = None
    fingerprint: Fingerprint | None = None
    inline: bool = True


class EvaluatorSpec(CommandCheck, kw_only=True):
    id: str
    type: Literal["rule", "command", "python", "llm_judge", "human", "hybrid", "critique"]
    description: str | None = None
    rules: list[EvaluatorRule] = []
    llm_judge: JudgeSpec | None = None
    human_review: HumanReview | None = None
    call: str | None = None
    """For `type: python`, the scorer."""
    min_score: Share | None = None

    def __post_init__(self) -> None:
        own = {"command": _COMMAND_KEYS, "python": ["call", "min_score", "timeout"]}.get(self.type, _RULE_KEYS)
        unused = [key for key in (*_RULE_KEYS, *_COMMAND_KEYS, "call", "min_score") if key not in own]
        if key := next((key for key in unused if getattr(self, key) not in (None, [])), None):
            raise ValueError(f"an evaluator of type '{self.type}' does not use '{key}'. Remove it, or change the type.")
        if self.type == "command" and not (self.run or "").strip():
            raise ValueError("this evaluator has no command. Add 'run'.")
        if self.type == "python" and not self.call:
            raise ValueError("this evaluator has no function. Add 'call: FILE.py:FUNCTION'.")
        if self.type == "rule" and not self.rules:
            raise ValueError("this evaluator checks nothing. Add 'rules'.")

    @property
    def review_triggers(self) -> list[ReviewTrigger]:
        return self.human_review.required_when if self.human_review else []

    @property
    def asks_judge(self) -> bool:
        if self.type in ("llm_judge", "critique") or self.llm_judge is not None:
            return True
        if self.type == "hybrid" and not self.rules:  # Then the skill's criteria are all that it has.
            return True
        return self.type != "human" and any(rule.sentence for rule in self.rules)


_RULE_KEYS = ["rules", "llm_judge", "human_review"]
_COMMAND_KEYS = [key for key in CommandCheck.__struct_fields__ if key not in ("at", "inline")]
