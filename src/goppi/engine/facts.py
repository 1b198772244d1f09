"""Finds out what an event would do, before any hook is asked."""

import functools
import os.path
import re
import shlex
from collections.abc import Mapping
from typing import TYPE_CHECKING

from msgspec import Struct, structs

from goppi.core.callers import Caller
from goppi.core.events import TOOL_EVENTS, Event
from goppi.core.masking import MAX_TEXT_CHARACTERS, encode
from goppi.core.matching import tool_names
from goppi.core.names import TRIAL_HOME_SUFFIX
from goppi.core.policy import Policy
from goppi.core.records import Facts
from goppi.core.spec import fingerprint
from goppi.core.state import RunState
from goppi.core.tiers import Effect, highest_tier
from goppi.core.tool_verbs import is_powershell, may_be_shell
from goppi.engine.file_effects import absolute, cwd_of, file_effects, real_path
from goppi.engine.script_commands import ScriptCommands
from goppi.engine.session_waivers import waivers_in
from goppi.engine.tool_tiers import PORTABLE_TIERS, ToolRating, ToolTiers
from goppi.shell.places import Surroundings
from goppi.shell.steps import Push, ShellStep, recorded_step
from goppi.system.file_names import ignores_case, legible

if TYPE_CHECKING:
    from goppi.models.prices import Prices
    from goppi.shell.analysis import ShellAnalyzer


class EventFacts(Struct):
    event: Event
    """With its cost, where goppi had to work that out."""
    facts: Facts
    arguments_hash: str | None = None
    rating: ToolRating | None = None
    contents: dict[str, str] = {}
    """The new text of those files that a shell command writes from a literal."""
    steps: list[ShellStep] = []
    pushes: list[Push] = []


class FactFinder:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self.tiers = ToolTiers(policy)
        self._script_commands = ScriptCommands(policy.hooks)

    @functools.cached_property
    def shell(self) -> "ShellAnalyzer":
        from goppi.shell.analysis import ShellAnalyzer

        return ShellAnalyzer(self._policy.tool_files)

    @functools.cached_property
    def prices(self) -> "Prices":
        from goppi.models.prices import Prices

        return Prices(self._policy.settings.prices)

    def find(self, event: Event, caller: Caller, state: RunState, known: Facts | None = None) -> EventFacts:
        """`known` is what a replayed event's record says."""
        if event.event in TOOL_EVENTS:
            return self._about_call(event, caller, state, known)
        if event.event == "on_cost_update" and event.cost is None and event.usage:
            if model := event.model or state.announced_model:
                event = structs.replace(event, model=model, cost=self.prices.cost(model, event.usage))
        subject = [event.event, event.response, event.step_id, event.arguments, event.model, event.agent_type]
        return EventFacts(
            event,
            Facts(
                call_key=state.hashes.keyed(fingerprint(subject)) if event.event in _KEYED else None,
                worktree=_worktree(caller, state),
            ),
        )

    def _about_call(self, event: Event, caller: Caller, state: RunState, known: Facts | None) -> EventFacts:
        cwd = cwd_of(event, state.root, caller.environ)
        arguments_hash = fingerprint(event.arguments or {})
        written = [event.path, event.new_content] if event.event == "pre_file_write" else None
        facts = Facts(
            call_key=state.hashes.keyed(fingerprint([event.tool_name, arguments_hash, legible(cwd), written])),
            worktree=_worktree(caller, state),
        )
        found = EventFacts(event, facts, state.hashes.keyed(arguments_hash))
        if event.event == "post_tool_use":
            # The call has changed the files by now, so only the earlier look at them says what it did.
            if earlier := state.open_calls.get(event.call_id or "") or state.open_calls.get(facts.call_key or ""):
                found.facts = structs.replace(earlier, changed=[], verdicts={}, answers={}, notes={}, repeat=False)
            result_hash = (known and known.result_hash) or fingerprint([event.result, event.status])
            found.facts.result_hash = state.hashes.keyed(result_hash)
            found.facts.addresses = known.addresses if known else _addresses_in_long(event.result)
            if earlier:
                return found

        names = tool_names(event) or ["write_file"]
        rating = found.rating = self.tiers.rating(names, caller.tools, event.annotations)
        command = _command_of(event) if any(map(may_be_shell, names)) else None
        if command is not None and any(map(is_powershell, names)):
            command = shlex.join(["pwsh", "-Command", command])
        around = Surroundings(cwd, facts.worktree or state.root, state.created, self._shell_environ(caller, state))
        if known and known.commands and not self._policy.tool_files:
            # Read before masking, and against the files as they were then.
            facts.effects, facts.commands = known.effects, known.commands
            found.steps = [recorded_step(words) for words in known.commands if words]
        elif command is not None or names[0] == "shell":
            self._analyze(found, command, around)
            if command and names[0] != "shell" and not rating.is_declared:
                from goppi.engine.tool_arguments import ToolArguments

                given = ToolArguments(max(names, key=len), {}, around, lambda: self.shell)
                facts.effects = given.as_statements(command, facts.effects)
        else:
            facts.effects = list(file_effects(event, names[-1], rating.tier, around, known))
            if rating.tier == "reversible" and not rating.is_declared and names[0] not in PORTABLE_TIERS:
                self._read_arguments(found, names, around)
        self._script_commands.add_to(facts, found.steps)
        facts.pushes_to = known.pushes_to if known and known.pushes_to else _pushes_to(found, names, around, caller)
        for path in {effect.path for effect in facts.effects if effect.path}:
            if (real := real_path(path, state.root)) != path:
                facts.links[legible(path)] = legible(real)
        folders = {os.path.dirname(path): path for path in facts.paths()}
        facts.ignores_case = known.ignores_case if known else any(map(ignores_case, folders.values()))
        facts.effects = list(map(_legible_effect, facts.effects))
        facts.commands = [list(map(legible, words)) for words in facts.commands]
        classify(facts, rating)
        if event.event == "pre_tool_use" and event.cost is None and rating.cost is not None:
            found.event = structs.replace(event, cost=rating.cost)
        return found

    def _shell_environ(self, caller: Caller, state: RunState) -> Mapping[str, str]:
        """The caller's, without what a host sets for its hooks alone."""
        if state.trial and state.trial.has_own_home:
            home = state.root + TRIAL_HOME_SUFFIX
            return {**caller.environ, "HOME": home, "TMPDIR": f"{home}/tmp"}
        hooks_own = {host.project_variable for host in self._policy.hosts.values()}
        if not any(name in caller.environ for name in hooks_own if name):
            return caller.environ
        return {name: value for name, value in caller.environ.items() if name not in hooks_own}

    def _read_arguments(self, found: EventFacts, names: list[str], around: Surroundings) -> None:
        from goppi.engine.tool_arguments import ToolArguments

        given = ToolArguments(max(names, key=len), found.event.arguments or {}, around, lambda: self.shell)
        found.facts.effects += [each for each in given.effects if each not in found.facts.effects]
        found.facts.commands, found.steps = given.commands, given.steps

    def _analyze(self, found: EventFacts, command: str | None, around: Surroundings) -> None:
        if command is None:
            found.facts.effects = [Effect("run", "irreversible", "has no 'command' that can be read")]
            return
        if isinstance(workdir := (found.event.arguments or {}).get("workdir"), str):
            around = structs.replace(around, cwd=os.path.normpath(os.path.join(around.cwd, workdir)))
        analysis = self.shell.analyze(command, around)
        found.facts.effects, found.facts.commands = analysis.effects, analysis.commands
        found.steps = analysis.steps
        found.contents = {legible(path): legible(text) for path, text in analysis.contents.items()}


_PUSHING_PROGRAMS = frozenset({"git", "hub", "jj", "gh", "glab", "curl"})
_MAY_WRITE_BRANCH = re.compile("push|file|branch|ref|commit|contents", re.IGNORECASE)
_KEYED = frozenset(
    {"pre_response", "pre_model_call", "pre_step", "post_step", "on_agent_start", "on_run_end", "before_suite"}
)


def _pushes_to(found: EventFacts, names: list[str], around: Surroundings, caller: Caller) -> list[str]:
    if found.steps and _PUSHING_PROGRAMS.isdisjoint(step.program for step in found.steps):
        return []
    if not found.steps and (names[0] in PORTABLE_TIERS or not _MAY_WRITE_BRANCH.search(names[-1])):
        return []
    from goppi.shell.checkouts import Checkouts
    from goppi.shell.forge_writes import branches_written_by_tool
    from goppi.shell.pushes import pushes_of

    looks = not (caller.replaying or caller.is_example)
    found.pushes = pushes_of(found.steps, around.environ, looks=looks)
    checkouts = Checkouts(around.environ, looks)
    by_tool = branches_written_by_tool(
        names[-1],
        found.event.arguments or {},
        lambda folder: checkouts.at(absolute(folder, around.cwd, around.environ)),
    )
    return sorted(map(legible, by_tool.union(push.branch for push in found.pushes if push.branch)))


def _addresses_in_long(result: object) -> list[str]:
    text = result if isinstance(result, str) else encode(result).decode()
    if len(text) <= MAX_TEXT_CHARACTERS or "http" not in text:
        return []
    from goppi.evaluators.sources import hashed_addresses

    return hashed_addresses(text)


def _worktree(caller: Caller, state: RunState) -> str | None:
    return None if state.trial or caller.worktree == state.root else caller.worktree


def _command_of(event: Event) -> str | None:
    arguments = event.arguments or {}
    key = next((key for key in ("command", "cmd", "commands") if key in arguments), "")
    command = arguments.get(key)
    if isinstance(command, list) and all(isinstance(each, str) for each in command):
        return "\n".join(command) if key == "commands" else shlex.join(command)
    return command if isinstance(command, str) else None


def _legible_effect(effect: Effect) -> Effect:
    path, summary = effect.path and legible(effect.path), legible(effect.summary)
    if effect.script and (script := legible(effect.script)) != effect.script:
        effect = structs.replace(effect, script=script)
    if path == effect.path and summary == effect.summary:
        return effect
    return structs.replace(effect, path=path, summary=summary, must_exist=effect.must_exist and path == effect.path)


def classify(facts: Facts, rating: ToolRating) -> None:
    tier = facts.tier = highest_tier([rating.tier, *(effect.tier for effect in facts.effects)])
    facts.risk_level = rating.risk_at(tier)
    if tier != rating.tier and facts.risk_level == "high":
        worst = dict.fromkeys(_describe(effect) for effect in facts.effects if effect.tier == tier)
        subject = "command" if facts.commands or rating.tier == "read" else "call"
        facts.risk_reason = f"This {subject} {'; '.join(list(worst)[:5])}."
    elif facts.risk_level == "high":
        facts.risk_reason = rating.reason


def _describe(effect: Effect) -> str:
    names_it = not effect.path or os.path.basename(effect.path) in effect.summary
    places = ", ".join(filter(None, (None if names_it else effect.path, effect.script)))
    return f"{effect.summary} ({places})" if places else effect.summary


def is_waived(found: EventFacts, state: RunState) -> bool:
    """Whether `preapproved` covers the call. It must cover each irreversible effect on its own."""
    facts, rating = found.facts, found.rating
    if facts.tier != "irreversible" or not rating:
        return False
    if not (waivers := [*rating.waivers, *waivers_in(state, tool_names(found.event))]):
        return False
    effects = [effect for effect in facts.effects if effect.tier == "irreversible"]
    return all(
        any(waiver.holds(found.event, part, state) for part in parts for waiver in waivers)
        for parts in [_as_calls(each, facts) for each in effects] or [[facts]]
    )


def _as_calls(effect: Effect, facts: Facts) -> list[Facts]:
    """The effect with its own command, and with the one that starts its script."""
    numbers = [number for number in (effect.command, effect.started_by) if number is not None]
    commands = [[facts.commands[number]] for number in numbers] or [[]]
    return [structs.replace(facts, effects=[effect], commands=each) for each in commands]
