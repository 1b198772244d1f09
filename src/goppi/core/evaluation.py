"""The contract between the engine and whatever judges an agent's work."""

from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from msgspec import Struct, field

from goppi.core.events import Event
from goppi.core.messages import Attachment, Message
from goppi.core.recordings import ReplySource
from goppi.core.records import Facts, Record
from goppi.core.sandboxing import SandboxTerms
from goppi.core.sight import Sight
from goppi.core.skills import Skill, SkillTerms
from goppi.core.verdicts import Verdict

REWRITE_CHECKS = ("preserve_frontmatter", "preserve_wikilinks", "rewrite_summary_exists")
SOURCE_CHECKS = ("citation_check", "source_freshness_check")
JUDGED_CHECKS = ("policy_conflict_check", "critique")
BUILT_IN_EVALUATORS = (*REWRITE_CHECKS, *SOURCE_CHECKS, *JUDGED_CHECKS)


class Sample(Struct, kw_only=True):
    """The work to judge. It is not masked: an evaluator that sends it anywhere calls `mask` first."""

    event: Event
    """An answer is a `pre_response` event; a file about to be written is a `pre_file_write`."""
    root: Path
    """The run's project root. In a trial, its work directory."""
    records: Callable[[], Sequence[Record]]
    """Reads the run's trace so far, which is masked and cut: fit for a judge, and not for a check of values."""
    restore: Callable[[Sequence[Record]], Sequence[Record]] = list
    """Puts the originals that are still kept in the place of their records."""
    mask: Callable[[str], str]
    environ: Mapping[str, str]
    facts: Facts = field(default_factory=Facts)
    """The event's effects and commands."""
    sight: Sight = field(default_factory=Sight)
    """Which tools' calls are in the records."""
    input: str | None = None
    """What the agent was asked."""
    attachments: Sequence[Attachment] = ()
    """The images and files that came with a case's input."""
    skill: Skill | None = None
    skill_terms: SkillTerms | None = None
    policy_sensitive: bool = False
    case_files: Mapping[str, str] | None = None
    """None unless a case is being graded."""
    case_folder: Path | None = None
    """With `case_files`, what a trial's work directory held at its start."""
    case_input: Any = None
    row: Mapping[str, Any] = {}
    task_state: Callable[[], dict[str, Any]] = dict
    """Makes a copy of the trial's `task.state` as it is at this answer."""
    conversation: Sequence[Message] = ()
    """With a simulated user, all that both sides said. Only a case's last grading has it."""
    changed_files: Mapping[str, str | None] = {}
    """When a case is being graded, the text of each file that the agent changed. None if it is binary or huge."""
    replaced_files: Collection[str] = ()
    """Those in whose place a hidden file lies meanwhile."""
    sandbox: SandboxTerms | None = None
    """In a trial."""
    host_sandbox: Callable[[], SandboxTerms | None] | None = None
    """Finds out how the host confines its agent's commands, if it does."""
    deadline: float | None = None
    """The `time.monotonic()` by which the caller needs the verdict."""
    replies: ReplySource | None = None
    """In a trial: what a judge's requests go through."""
    is_stored: bool = False
    """The answer and the files are a stored copy, in which a mask hides something."""
    files_not_kept: Sequence[str] = ()
    """Those whose content that copy lacks."""

    def real_records(self) -> Sequence[Record]:
        """With the values that were really sent, as far as they are kept. No reason may quote them."""
        return self.restore(self.records())


class Evaluator(Protocol):
    def evaluate(self, sample: Sample) -> Verdict:
        """Whatever could not be checked is `not_evaluated`, never a pass."""
        ...
