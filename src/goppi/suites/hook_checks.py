"""Puts finished work before the hooks' evaluators, when the agent can no longer be asked to try again."""

from msgspec import structs

from goppi.core.decisions import HOLDING, PROCEEDING
from goppi.core.evaluation import Sample
from goppi.core.events import Event
from goppi.core.records import Facts
from goppi.core.state import RunState
from goppi.core.tiers import Effect
from goppi.core.verdicts import Verdict
from goppi.engine.engine import Engine
from goppi.engine.file_effects import old_content
from goppi.evaluators.subjects import NotKept, not_evaluated
from goppi.runtimes.opening import capabilities_of
from goppi.suites.cases import ReadyCase
from goppi.suites.workdirs import ChangedFiles


def ask_oracles(engine: Engine, event: Event, facts: Facts, state: RunState, sample: Sample) -> list[Verdict]:
    """The verdicts of the enforced hooks on this event. What a hook would send back has failed."""
    checks = []
    for binding in engine.index.matching(event, facts, state):
        if binding.kind != "oracle" or binding.hook.mode != "enforce":
            continue
        verdicts = engine.evaluators.evaluate_all(binding.hook.evaluators or [], sample)
        found = structs.replace(facts, verdicts={binding.hook.id: verdicts})
        vote = binding.control.vote(event, found, state, engine.clock())
        only_warns = vote is not None and vote.decision in PROCEEDING
        checks += [each for each in verdicts if not (each.failed and only_warns)]
        if vote and vote.decision in HOLDING and not any(each.failed for each in verdicts):
            checks.append(Verdict(binding.hook.id, "not_evaluated", "A person would have to review this."))
    return checks


def check_unseen_writes(
    engine: Engine, case: ReadyCase, changes: ChangedFiles, state: RunState, sample: Sample, runtime: str
) -> list[Verdict]:
    """For the changed files that no tool call named, and so no hook on `pre_file_write` has seen."""
    if "pre_file_write" not in engine.index.events:
        return []
    seen = {path for record in sample.records() if record.went_ahead for path in record.facts.paths("write")}
    checks = []
    for name in (*changes.texts, *changes.not_kept):
        path = str(sample.root / name)
        old = case.spec.files.get(name, case.template and old_content(str(case.template / name)))
        text = changes.texts.get(name)
        is_lost = bool(old) and name in sample.files_not_kept
        if old and name in changes.not_kept and not is_lost:  # Too large to store, and not to check.
            text = old_content(path)
        # Where every tool call is seen, a new file that none named is a program's output, such as a build's.
        if (text is None and not is_lost) or path in seen or (old is None and capabilities_of(runtime).sees_every_call):
            continue
        write = {"event": "pre_file_write", "tool_name": "write_file", "response": None}
        event = structs.replace(sample.event, **write, path=name, old_content=old, new_content=text)
        facts = Facts(effects=[Effect("write", "reversible", f"writes {name}", path)], worktree=str(sample.root))
        found = ask_oracles(engine, event, facts, state, structs.replace(sample, event=event, facts=facts))
        checks += [
            not_evaluated(each.evaluator, NotKept(name)) if is_lost and each.verdict != "pass" else each
            for each in found
        ]
    # A sound write does not vouch for the answer, so a pass is kept only for what its judge cost.
    return [check for check in checks if check.verdict != "pass" or check.cost]
