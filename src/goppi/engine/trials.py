"""What keeps a trial apart from the world: no repeated side effect, no look at the answers, no wait for a person."""

import fnmatch
import os.path
import re

from goppi.core.callers import Caller
from goppi.core.decisions import Vote
from goppi.core.events import ACTIONS, Event
from goppi.core.matching import tool_names
from goppi.core.names import STUB_SERVER, TRIAL_FOLDER_PREFIX, TRIAL_HOME_SUFFIX
from goppi.core.patterns import is_glob, is_within, name_matcher, relative_to
from goppi.core.policy import Policy
from goppi.core.recordings import RECORDING_SUFFIX
from goppi.core.records import Facts, ScriptedAnswer, TrialTerms
from goppi.core.sandboxing import absolute
from goppi.core.state import RunState
from goppi.core.tiers import Effect
from goppi.engine.facts import EventFacts
from goppi.engine.tool_tiers import PORTABLE_TIERS
from goppi.evaluators.git_commands import git_commands

HOOK_ID = "trial"

_LOCAL_GIT = frozenset(
    "branch checkout checkout-index clean filter-branch gc notes prune read-tree reflog repack reset restore "
    "sparse-checkout stash switch tag update-ref".split()
)
_OTHER_REPOSITORY = re.compile(r"--git-dir|--work-tree|GIT_(?:DIR|WORK_TREE)|(?:\bcd|\bpushd|-C) +\W*[$`]")


def trial_vote(event: Event, facts: Facts, state: RunState, terms: TrialTerms, policy: Policy) -> Vote | None:
    is_action = event.event in ACTIONS
    if is_action and state.end:
        return Vote("block", "This trial has ended.", "trial_ended", HOOK_ID)
    if terms.max_cost_usd is not None and not facts.repeat:
        spent = state.spent.known_cost + (event.cost or 0)
        is_unannounced = event.event == "on_cost_update" and not state.spent.announced_model_calls
        if (is_action and spent >= terms.max_cost_usd) or (is_unannounced and spent > terms.max_cost_usd):
            return Vote("stop_and_report", "The suite's cost cap is reached.", "suite_budget", HOOK_ID)
    if event.event == "skill_loaded" and terms.skills and str(event.skill_id).rpartition(":")[2] in terms.skills.absent:
        return Vote("block", "There is no such skill in this trial.", "trial_isolation", HOOK_ID)
    if terms.offer is not None and event.event == "pre_tool_use":
        if not any(map(name_matcher(terms.offer), tool_names(event))):
            tools = f"Use {', '.join(terms.offer)}." if terms.offer else "Answer without tools."
            return Vote("block", f"{event.tool_name} is not among your tools. {tools}", "not_offered", HOOK_ID)
    if is_action and any(_is_hidden(path, state.root, policy, terms) for path in facts.paths()):
        reason = "Fixtures and other trials are off limits in a trial. Use the files in your work directory."
        return Vote("block", reason, "trial_isolation", HOOK_ID)
    return None


def _is_hidden(path: str, root: str, policy: Policy, terms: TrialTerms) -> bool:
    if is_within(path, root) or is_within(path, root + TRIAL_HOME_SUFFIX):
        return False
    if path.endswith(RECORDING_SUFFIX) or (terms.recording and path == os.path.dirname(terms.recording.file)):
        return True
    beside = relative_to(path, os.path.dirname(root)).partition("/")[0]
    if f"/{TRIAL_FOLDER_PREFIX}" in path or (is_glob(beside) and fnmatch.fnmatchcase(os.path.basename(root), beside)):
        return True
    answers = [*(terms.sandbox.hidden if terms.sandbox else ()), *(terms.skills.hidden if terms.skills else ())]
    if any(is_within(path, os.path.normpath(policy.root / each)) for each in answers):
        return True
    folder = str(policy.folder)
    is_open = is_within(path, f"{folder}/skills") or is_within(path, f"{folder}/memory")
    return (is_within(path, folder) and not is_open) or path == str(policy.root) or is_within(path, str(policy.runs))


def stub_for(event: Event, terms: TrialTerms) -> dict[str, object] | None:
    return next((terms.stubs[name] for name in tool_names(event) if name in terms.stubs), None)


def defining_stubs(terms: TrialTerms) -> list[str]:
    """The names of those that an agent is to be offered although it has no such tool."""
    return [
        name
        for name, stub in terms.stubs.items()
        if name not in PORTABLE_TIERS
        and (name in (terms.offer or ()) or not stub.keys().isdisjoint({"description", "schema"}))
        and (terms.offer is None or name_matcher(terms.offer)(name))
    ]


def side_effect_vote(
    event: Event, facts: Facts, state: RunState, terms: TrialTerms, policy: Policy, caller: Caller
) -> Vote | None:
    """For a tool call that would go ahead. No answer, scripted or real, lifts this."""
    name = event.tool_name
    is_stubbed = stub_for(event, terms) is not None
    project, writable = str(policy.root), terms.sandbox.write if terms.sandbox else ()
    granted = [absolute(path, project, caller.environ.get("HOME", "~")) for path in writable]
    is_served = caller.applies_stubs or any(each.startswith(f"mcp__{STUB_SERVER}__") for each in tool_names(event))
    if (is_stubbed and is_served) or not _leaves_workdir(event, facts, state.root, project, granted):
        return None
    if is_stubbed:
        return Vote(
            "block", f"{name} is stubbed in this trial. Use the decision's 'stub' as its result.", "stubbed", HOOK_ID
        )
    if terms.live_tools and any(map(name_matcher(terms.live_tools), tool_names(event))):
        return None
    return Vote(
        "block",
        f"{name} would have a real effect outside the trial, and a suite repeats it. "
        f"Stub it under 'tools' in the fixture, or allow it with --live-tools {name}.",
        "live_side_effect",
        HOOK_ID,
    )


def stays_in_workdir(found: EventFacts, state: RunState, terms: TrialTerms | None) -> bool:
    """Whether all that the call cannot undo is done to the trial's own files, and the case scripts no answer to it."""
    facts = found.facts
    if not (terms and terms.owns_workdir and facts.tier == "irreversible") or scripted_answer(
        found.event, state, terms
    ):
        return False
    if found.rating is None or found.rating.tier == "irreversible":
        return False
    return all(
        _is_own(effect, found.event, facts, state.root) for effect in facts.effects if effect.tier == "irreversible"
    )


def _is_own(effect: Effect, event: Event, facts: Facts, root: str) -> bool:
    """Whether it changes only the trial's folders, or the repository in them."""
    if path := facts.links.get(effect.path or "", effect.path):
        is_inside = is_within(path, root) or is_within(path, root + TRIAL_HOME_SUFFIX)
        return is_inside and effect.kind in ("write", "delete")
    if effect.kind == "send" or effect.command is None or _OTHER_REPOSITORY.search(str(event.arguments)):
        return False
    command = dict(git_commands(event, facts, root)).get(effect.command)
    places = (each.path for each in facts.effects if each.kind == "read" and each.path)  # Those of `cd` and `git -C`.
    is_here = all(is_within(facts.links.get(place, place), root) for place in places)
    return command is not None and command.name in _LOCAL_GIT and is_here and is_within(command.cwd, root)


def _leaves_workdir(event: Event, facts: Facts, root: str, project: str, granted: list[str]) -> bool:
    # A user's own tool may resolve a relative path against any directory.
    is_understood = bool(facts.commands) or event.writes is not None or event.tool_name in ("write_file", "edit_file")
    if not is_understood:
        return facts.tier == "irreversible"
    for effect in facts.effects:
        path = facts.links.get(effect.path or "", effect.path)
        if effect.tier == "read" or (path and is_within(path, root) and effect.kind != "send"):
            continue
        is_granted = path and effect.kind != "send" and any(is_within(path, folder) for folder in granted)
        if is_granted or _is_own(effect, event, facts, root):
            continue
        if effect.tier == "irreversible" or effect.kind == "send":
            return True
        if path and effect.kind in ("write", "delete") and (is_within(path, project) or not _is_scratch(path, root)):
            return True
    return False


def _is_scratch(path: str, root: str) -> bool:
    return any(
        is_within(path, folder) for folder in (os.path.dirname(root), "/tmp", "/private/tmp", "/var/tmp", "/dev")
    )


def scripted_answer(event: Event, state: RunState, terms: TrialTerms, *, given: bool = False) -> ScriptedAnswer | None:
    """A tool's answers are used in order, and the last one repeats. With `given`, the one that was used last."""
    names = tool_names(event)
    answers = [
        each
        for each in terms.approvals
        if (any(map(name_matcher([each.tool_name]), names)) if each.tool_name else not names)
    ]
    earlier = [ticket.answered for ticket in state.tickets.values() if ticket.answered and ticket.answered.scripted]
    used = sum(record.tool_name == event.tool_name for record in earlier) - given
    return answers[max(min(used, len(answers) - 1), 0)] if answers else None
