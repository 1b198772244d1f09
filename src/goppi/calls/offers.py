"""Which tools an agent is shown for one request. A tool that it is not shown is also refused."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from msgspec import Struct

from goppi.calls.run import Run
from goppi.calls.tools import Tool
from goppi.core.decisions import Vote
from goppi.core.errors import StoreError, UsageError, suggest
from goppi.core.patterns import name_matcher
from goppi.core.tiers import TIER_RANK, Tier
from goppi.system.background import wait_for

Groups = Mapping[str, Mapping[str, str]]
"""For each group, the description of each of its tools by name."""

Intent = Callable[[str, Groups], Any]
"""Names the group or groups that a request needs, or returns None to offer all. It may be async."""

_NO_GROUP = "NONE"
_REQUEST_CHARACTERS = 8000


class Offer(Struct, omit_defaults=True):
    tools: list[str]
    by: str | None = None
    """What narrowed it beyond leaving forbidden tools out: `skill`, `intent` or `subagent`."""
    groups: list[str] | None = None

    def detail(self) -> dict[str, Any]:
        """For the trace, on the first `pre_model_call` of the request."""
        detail = {"offered_tools": self.tools, "offered_by": self.by, "offered_groups": self.groups}
        return {key: value for key, value in detail.items() if value is not None}

    def votes_on(self, name: str) -> list[Vote]:
        if name in self.tools:
            return []
        hint = suggest(name, self.tools) if self.tools else "Do the task without it, or say that you cannot."
        return [Vote("block", f"{name} is not among your tools. {hint}", "not_offered", "tools")]


def tier_of(run: Run, tool: Tool) -> Tier:
    """The least tier of its calls. A shell command's effects can raise it."""
    return run.engine.finder.tiers.rating([tool.name], {tool.name: tool.spec}, tool.annotations).tier


def groups_of(run: Run, tool: Tool) -> list[str]:
    entries = run.engine.finder.tiers.entries([tool.name])
    return [*tool.spec.groups, *(group for key in entries for group in run.engine.policy.tools[key].groups)]


def select(run: Run, tools: Iterable[Tool], wanted: Sequence[str] | None, ceiling: Tier = "irreversible") -> list[Tool]:
    """Those that `wanted` names by name, glob or group, and that are not above the ceiling."""
    if wanted is not None:
        is_wanted = name_matcher(wanted)
        tools = [tool for tool in tools if is_wanted(tool.name) or any(map(is_wanted, groups_of(run, tool)))]
    return [tool for tool in tools if TIER_RANK[tier_of(run, tool)] <= TIER_RANK[ceiling]]


def choose(run: Run, tools: Iterable[Tool], request: str = "", intent: Intent | None = None) -> Offer:
    """The skill's tools, and of those the groups that the intent step picks. A tool with no group needs no pick."""
    skill = run.engine.policy.skills.get(run.skill_id or "")
    wanted = skill.tools if skill else None
    try:
        trial = run.state.trial
    except StoreError:  # The decision on any call meets this too, and refuses it with the cause.
        trial = None
    if wanted is not None and trial and trial.skills and trial.skills.delivery == "offered":
        wanted = [*wanted, "read_file"]  # With which the skill is loaded.
    usable = select(run, tools, wanted)
    if trial and trial.offer is not None:
        is_offered = name_matcher(trial.offer)
        usable = [tool for tool in usable if is_offered(tool.name)]
    groups: dict[str, dict[str, str]] = {}
    for tool in usable if intent else ():
        for group in groups_of(run, tool):
            groups.setdefault(group, {})[tool.name] = tool.description
    picked = wait_for(intent(request, groups), loop="user") if intent and groups else None
    if picked is None:
        return Offer([tool.name for tool in usable], None if wanted is None else "skill")
    picked = [picked] if isinstance(picked, str) else list(picked)
    for group in picked:
        if group not in groups:
            raise UsageError(f"The intent step chose '{group}', which is no tool group. {suggest(str(group), groups)}")
    names = [tool.name for tool in usable if not (its := groups_of(run, tool)) or set(its) & set(picked)]
    return Offer(names, "intent", picked)


def model_intent(ask: Callable[[str], str], earlier: Sequence[str] = ()) -> Intent:
    """`ask` sends one prompt to a model. `earlier` is the conversation so far, without which "yes" means nothing."""

    def intent(request: str, groups: Groups) -> list[str] | None:
        lines = ["Choose the groups of tools that an assistant needs for the latest request.", "", "Groups:"]
        for group, tools in groups.items():
            lines.append(f"- {group}: " + "; ".join(f"{name} ({_gist(text)})" for name, text in tools.items()))
        if earlier:
            lines += ["", "Earlier in the conversation:", *(f"> {_gist(text)}" for text in earlier[-4:])]
        lines += ["", "Latest request:", request[:_REQUEST_CHARACTERS], ""]
        lines.append(f"Answer with only the names of the groups, separated by commas, or with {_NO_GROUP}.")
        answer = ask("\n".join(lines))
        picked = [group for group in groups if re.search(rf"(?<![\w-]){re.escape(group)}(?![\w-])", answer, re.I)]
        # An answer that names nothing leaves the choice open, and tiers still guard every call.
        return picked if picked or answer.strip(" .\"'`\n").upper() == _NO_GROUP else None

    return intent


def _gist(text: str) -> str:
    return " ".join(text.split())[:300]


def repeated_intent(earlier: Offer) -> Intent:
    """The same pick as before, among the groups that still exist."""
    return lambda _, groups: None if earlier.groups is None else [each for each in earlier.groups if each in groups]
