"""Drafts remedies from the recorded runs. Nothing changes until `accept` is called."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import get_args

import msgspec
from msgspec import Struct, structs

from goppi.core.errors import GoppiError, Problem, UsageError, raise_on_errors, suggest
from goppi.core.hooks import Hook
from goppi.core.policy import Policy
from goppi.core.storage import Store
from goppi.core.wording import some
from goppi.learning.promotion.accidents import Accidents
from goppi.learning.promotion.drafts import Draft, DraftKind, DraftReplay
from goppi.learning.promotion.failures import FailedRuns, RepeatedFailures
from goppi.learning.promotion.habits import RepeatedContext, RepeatedProcedures
from goppi.learning.promotion.stories import Story, read_story
from goppi.learning.replaying import replay
from goppi.runs.cores import map_runs
from goppi.system.files import replace_file
from goppi.workspace.memory import FILES, read_memory, remember
from goppi.workspace.reader import parse_specs

DEFAULT_MIN_RUNS = 3

# Between processes, several times faster than pickle.
_encode = msgspec.json.encode
_decode = msgspec.json.Decoder(Story | str).decode


class Promotion(Struct, kw_only=True):
    runs: int
    drafts: list[Draft]
    """Hooks, cases, skills and then memory; of each, those with the most runs first."""
    unreadable: dict[str, str]


def draft_remedies(policy: Policy, store: Store, run_ids: Sequence[str], min_runs: int = DEFAULT_MIN_RUNS) -> Promotion:
    unreadable: dict[str, str] = {}

    def story_or_cause(run_id: str) -> bytes:
        try:
            return _encode(read_story(store, run_id))
        except GoppiError as error:
            return _encode(str(error))

    def stories() -> Iterator[Story]:
        for run_id, story in zip(run_ids, map(_decode, map_runs(store, story_or_cause, run_ids)), strict=True):
            if isinstance(story, Story):
                yield story
            else:
                unreadable[run_id] = story

    accidents, cases, failures = Accidents(min_runs), FailedRuns(), RepeatedFailures(min_runs)
    context, procedures = RepeatedContext(min_runs), RepeatedProcedures(min_runs)
    for story in stories():
        for finder in (accidents, cases, failures, context, procedures):
            finder.add(story)
    memory = read_memory(policy.folder)
    found = list(accidents.drafts(stories, memory.failure_patterns))
    explained = {run_id for draft in found if draft.kind == "hook" for run_id in draft.runs}
    found += [*failures.drafts(explained, memory.failure_patterns), *cases.drafts(), *procedures.drafts()]
    drafts = [draft for draft in found if draft.kind == "memory" or not (policy.folder / draft.file).exists()]
    drafts += context.drafts(memory.context)
    drafts.sort(key=lambda draft: (get_args(DraftKind).index(draft.kind), -len(draft.runs)))
    _replay_hooks([draft for draft in drafts if draft.kind == "hook"], policy, store, run_ids)
    return Promotion(runs=len(run_ids), drafts=drafts, unreadable=unreadable)


def _replay_hooks(drafts: list[Draft], policy: Policy, store: Store, run_ids: Sequence[str]) -> None:
    """The drafts only observe, and no other hook is there, so each is judged alone on the runs as they happened."""
    if not drafts:
        return
    problems: list[Problem] = []
    hooks = [hook for draft in drafts for hook in parse_specs(draft.content, draft.file, Hook, problems)]
    raise_on_errors(problems)
    observing = [structs.replace(hook, mode="observe") for hook in hooks]
    replayed = replay(structs.replace(policy, hooks=observing), store, run_ids)
    for draft, hook in zip(drafts, hooks, strict=True):
        troubled, effect = set(draft.runs), replayed.hooks.get(hook.id)
        draft.replay = DraftReplay(calls=effect.blocked if effect else 0, caught=[], disturbed=[])
        for run in replayed.runs:
            if hook.id in run.objecting_hooks:
                is_caught = run.status == "failed" or (run.run_id in troubled and run.status != "passed")
                (draft.replay.caught if is_caught else draft.replay.disturbed).append(run.run_id)


def choose(drafts: Sequence[Draft], draft_ids: Sequence[str]) -> list[Draft]:
    by_id = {draft.id: draft for draft in drafts}
    if unknown := next((each for each in draft_ids if each not in by_id), None):
        raise UsageError(f"There is no draft '{unknown}'. {suggest(unknown, by_id)} `goppi promote` lists them.")
    return [by_id[each] for each in dict.fromkeys(draft_ids)]


def accept(draft: Draft, workspace: Path) -> list[Path]:
    """Writes the draft, and the failure behind it into failure_patterns.md. Returns the files that changed."""
    path = workspace / draft.file
    evidence = some(draft.runs, 1)
    if draft.kind == "memory":
        kind = next(kind for kind, name in FILES.items() if name == path.name)
        return [remember(workspace, kind, draft.content, run_id=evidence if kind == "failure" else None)]
    if path.exists():
        raise UsageError(f"{path} exists already, and was left as it is.")
    path.parent.mkdir(parents=True, exist_ok=True)
    replace_file(path, draft.content.encode())
    return [path, remember(workspace, "failure", draft.failure, run_id=evidence)] if draft.failure else [path]
