"""What the engine needs to know about whoever sent an event. None of it is stored."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence

from msgspec import Struct, field

from goppi.core.sandboxing import SandboxTerms
from goppi.core.settings import ToolSpec


class Caller(Struct, kw_only=True, frozen=True):
    environ: Mapping[str, str] = field(default_factory=lambda: os.environ)
    """For masking its secrets, expanding its variables and running checks."""
    root: str | None = None
    """The project root of a run that this event starts. By default, the workspace's parent."""
    worktree: str | None = None
    """The project's root in the git worktree where the agent is now, which need not be the one that it started in."""
    most_rewrites: int | None = None
    """How often in a row the host lets an answer be sent back. goppi has to give up first, to say why."""
    tools: Mapping[str, ToolSpec] = {}
    """The tools that the caller declares, such as a host's built-in ones. tools.yaml can only be stricter."""
    seen_tools: Collection[str] | None = None
    """Names or globs of the tools whose every call this caller reports."""
    required_arguments: Sequence[str] = ()
    """Those that this call's tool cannot do without, so that an approver's edit keeps them."""
    asks_person: bool = False
    """The host prompts a person itself, so `require_approval` is recorded without a ticket."""
    lets_report: bool = False
    """After a stop that a prompt would lift, the agent may still call its model, to say what went wrong."""
    observes: bool = False
    """Every hook that is not locked only observes."""
    executes_once: bool = False
    """The caller never runs one `call_id` twice, so a claimed call that is delivered again keeps its answer."""
    applies_stubs: bool = False
    """The caller uses a decision's `stub` in place of the tool. For any other, a stubbed call is refused."""
    deadline: float | None = None
    """The `time.monotonic()` by which the caller needs the decision."""
    isolates_code: bool = False
    """A project's Python code must run in a child process, because this process serves many projects."""
    host_sandbox: Callable[[], SandboxTerms | None] | None = None
    """Finds out how the caller confines its agent's commands, if it does. Checks are confined likewise."""
    is_example: bool = False
    """The event is a hook's example, whose answer must not depend on the branch or the files of this checkout."""
    replaying: bool = False
    """The event is from the past: nothing is run, no file is consulted and no ticket is opened."""
