"""The trace format: one record for each decision."""

import contextlib
from datetime import datetime
from typing import Any, Literal

import msgspec
from msgspec import Struct

from goppi.core.decisions import PROCEEDING, DecisionName, Vote
from goppi.core.errors import GoppiError
from goppi.core.events import TOOL_EVENTS, Event, StepAttempt, WorkflowEnd, WorkflowStart
from goppi.core.messages import Attachment
from goppi.core.recordings import RecordingTerms
from goppi.core.sandboxing import SandboxTerms
from goppi.core.skills import SkillTerms
from goppi.core.tiers import Effect, RiskLevel, Tier
from goppi.core.verdicts import Verdict

TRACE_VERSION = 1

TicketAnswer = Literal["approve", "reject"]


class Facts(Struct, kw_only=True, omit_defaults=True):
    """What was found out about an event before any hook voted, taken before masking."""

    tier: Tier | None = None
    risk_level: RiskLevel | None = None
    risk_reason: str | None = None
    preapproved: bool = False
    effects: list[Effect] = []
    commands: list[list[str]] = []
    """A shell call's simple commands, with wrappers both kept and unwrapped."""
    pushes_to: list[str] = []
    """The branches that the call pushes to. A `*` stands for a part that cannot be told."""
    links: dict[str, str] = {}
    """Where an effect's path really leads, for those that go through a symbolic link."""
    ignores_case: bool = False
    """The file system of these paths takes `.ENV` for `.env`, so conditions on paths do too."""
    worktree: str | None = None
    """The project's root for this event, if the agent has moved to another git worktree than the run's."""
    changed: list[str] = []
    """Files found changed since the last prompt, beyond those that the calls' effects name."""
    call_key: str | None = None
    """What an approval is bound to: the kind of event, the tool, its arguments and the directory."""
    result_hash: str | None = None
    addresses: list[str] = []
    """Hashes of the web addresses in a result that is too long for the trace to keep whole."""
    altered: list[str] | None = None
    """With a result: the files that changed while the call ran, if a snapshot saw them. The first 1,000."""
    verdicts: dict[str, list[Verdict]] = {}
    """By hook id."""
    answers: dict[str, Vote] = {}
    """By hook id: votes that took I/O to reach, such as a custom hook's."""
    notes: dict[str, Any] = {}
    """By hook id: anything else that a control gathered for its vote or its fold."""
    secret_marks: list[str] = []
    """Checksums of the secrets first met in this event, by which other processes know their echoes."""
    matched: list[str] = []
    """The `after` and `total_above` conditions that this call met, which its masked arguments may no longer show."""
    repeat: bool = False
    """An earlier delivery of this call was already counted."""

    def paths(self, *kinds: str) -> list[str]:
        """The absolute paths touched, by effects of these kinds or of any, with what their links lead to."""
        named = [effect.path for effect in self.effects if effect.path and (not kinds or effect.kind in kinds)]
        return named + [self.links[path] for path in named if path in self.links] if self.links else named

    def is_git_worktree(self, command: int | None) -> bool:
        """A worktree that is made or removed is no change to the project's files."""
        return (
            command is not None and command < len(self.commands) and self.commands[command][:2] == ["git", "worktree"]
        )


class ScriptedAnswer(Struct, omit_defaults=True):
    tool_name: str | None
    answer: TicketAnswer
    arguments: dict[str, Any] | None = None


class SessionWaiver(Struct):
    """A `preapproved` entry for one run."""

    tool_name: str
    when: dict[str, Any]

    def __str__(self) -> str:
        return f"{self.tool_name} when {msgspec.json.encode(self.when).decode()}"


class TrialTerms(Struct, kw_only=True, omit_defaults=True):
    """What makes a run a trial. It is in the trace so that every process which joins the run obeys it."""

    suite_id: str
    case_id: str
    trial: int
    approvals: list[ScriptedAnswer] = []
    stubs: dict[str, dict[str, Any]] = {}
    offer: list[str] | None = None
    """Names or globs of the only tools that it may call."""
    live_tools: list[str] = []
    policy_sensitive: bool = False
    max_cost_usd: float | None = None
    """The part of the suite's cost cap that is reserved for this trial."""
    owns_workdir: bool = False
    """Deleting or overwriting files in its own work directory needs no approval."""
    sandbox: SandboxTerms | None = None
    has_own_home: bool = False
    """Its commands are confined, so `~` and `$TMPDIR` in them are the trial's."""
    recording: RecordingTerms | None = None
    skills: SkillTerms | None = None
    attachments: list[Attachment] = []
    """Of the case's input, for judges."""
    unmasked: bool = False
    """Masking changed these terms, so the exact ones are kept as a document while the trial runs."""


class Record(Event, kw_only=True, omit_defaults=True, forbid_unknown_fields=False):
    """An event with its decision. Text in it is masked and capped in size."""

    v: int
    timestamp: datetime
    decision: DecisionName
    hook_id: str | None = None
    code: str | None = None
    tier: Tier | None = None
    arguments_hash: str | None = None
    facts: Facts = msgspec.field(default_factory=Facts)
    votes: list[Vote] = []
    ticket: str | None = None
    """With a holding decision or a stop, the ticket asked for. With a proceeding one, the ticket claimed."""
    expires_at: datetime | None = None
    root: str | None = None
    """On a run's first record: its project root."""
    trial: TrialTerms | None = None
    answer: TicketAnswer | None = None
    by: str | None = None
    scripted: bool = False
    edited_arguments: dict[str, Any] | None = None
    granted: dict[str, int | float] | None = None
    """Extra amounts by budget limit, for this run alone."""
    limits: dict[str, dict[str, int | float]] | None = None
    """By budget hook, the limits in force from this record on. Written when they change."""
    total_cost: float | None = None
    preapproved: SessionWaiver | None = None
    """What the approver lets run without asking from now on."""

    def __post_init__(self) -> None:
        if self.detail:
            with contextlib.suppress(msgspec.ValidationError):  # Then it is a caller's own detail.
                self._read_first_release(self.detail)

    def _read_first_release(self, detail: dict[str, Any]) -> None:
        """goppi 0.1 kept the `OWN_FIELDS` in `detail`."""
        if "outcome_unknown" in detail:
            self.outcome_unknown = bool(detail["outcome_unknown"])
        elif self.event in TOOL_EVENTS and detail.keys() == {"reply"}:
            self.reply_id = msgspec.convert(detail["reply"], str | int)
        elif self.event == "on_run_start" and "workflow" in detail:
            self.workflow = msgspec.convert({**detail, "id": detail["workflow"]}, WorkflowStart)
        elif self.event == "on_run_end" and "reached" in detail:
            self.workflow_end = msgspec.convert(detail, WorkflowEnd)
        elif self.event in ("pre_step", "post_step") and not self.step_attempt:
            renamed = {"command": detail.get("run"), "breaks_contract": bool(detail.get("findings"))}
            self.step_attempt = msgspec.convert(detail | renamed, StepAttempt)

    @property
    def went_ahead(self) -> bool:
        """Whether the action may have happened. With no ticket, the host itself asked the person."""
        return self.decision in PROCEEDING or self.is_asked_in_host or self.is_stubbed

    @property
    def is_asked_in_host(self) -> bool:
        return self.decision == "require_approval" and self.ticket is None

    @property
    def is_stubbed(self) -> bool:
        """The hooks let the call through, and its caller was told to take the trial's stub in place of the tool."""
        return self.code == "stubbed" and self.hook_id == "trial"

    @property
    def unverified_votes(self) -> list[Vote]:
        """Those in force whose required check had no result."""
        return [vote for vote in self.votes if vote.unverified and not vote.observed]

    @property
    def host(self) -> str | None:
        """The coding agent, on the start, the prompts and the answers of its session."""
        detail = self.detail if self.detail and not self.workflow else {}
        name = detail.get("runtime") or detail.get("imported_from")
        return name if isinstance(name, str) else None

    @property
    def stop_votes(self) -> list[Vote]:
        return [vote for vote in self.votes if vote.decision == "stop_and_report" and not vote.observed]

    @property
    def stops_until_prompt(self) -> bool:
        return all(vote.until_prompt for vote in self.stop_votes)

    @property
    def is_new_call(self) -> bool:
        """Whether this record adds one to the tool calls that the run has made."""
        return self.event == "pre_tool_use" and self.went_ahead and not self.facts.repeat


class WholeRecord(Record):
    """A record as it was before masking and cutting. Checks read it, and nothing shows it."""


_decoder = msgspec.json.Decoder(Record)


def decode_record(line: bytes) -> Record:
    try:
        record = _decoder.decode(line)
    except msgspec.DecodeError as error:
        record = _decode_minimal(line, error)
    if record.v > TRACE_VERSION:
        raise GoppiError(f"A trace has format {record.v}; this goppi reads up to {TRACE_VERSION}. Upgrade goppi.")
    return record


def _decode_minimal(line: bytes, cause: Exception) -> Record:
    """A trace that another tool wrote may hold little more than `event`, and say `tool` and `check`."""
    absent = {"v": TRACE_VERSION, "run_id": "", "timestamp": "1970-01-01T00:00:00Z", "decision": "allow"}
    try:
        fields = msgspec.json.decode(line, type=dict[str, Any])
        renamed = {"tool_name": fields.get("tool"), "hook_id": fields.get("check")}
        return msgspec.convert(absent | renamed | fields, Record)
    except msgspec.DecodeError:
        raise GoppiError(f"A trace record cannot be read ({cause}). Remove that line or the run.") from None
