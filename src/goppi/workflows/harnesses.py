"""Compares several harnesses: their controls, what they repeat, and where their contracts disagree."""

import itertools
import os.path
from collections.abc import Iterator, Mapping
from typing import Literal

from msgspec import Struct, structs

from goppi.core.errors import raise_on_errors
from goppi.core.expectations import EvaluatorSpec
from goppi.core.hooks import Hook
from goppi.core.policy import Policy
from goppi.core.spec import fingerprint
from goppi.workflows.compatibility import mismatches
from goppi.workflows.contracts import Contract
from goppi.workflows.loading import WorkflowPlan, load_workflows

Presence = Literal["enforced", "observed", "disabled", "missing"]


class ControlRow(Struct):
    id: str
    kind: str
    workspaces: dict[str, Presence]


class Repetition(Struct):
    """The same definition, written out in several workspaces. It belongs in a pack."""

    kind: Literal["hook", "evaluator"]
    ids: list[str]
    workspaces: list[str]
    files: list[str]


class Disagreement(Struct):
    kind: Literal["contract", "hook", "evaluator", "tool"]
    subject: str
    workspaces: list[str]
    message: str


class HarnessComparison(Struct):
    workspaces: list[str]
    controls: list[ControlRow]
    repeated: list[Repetition]
    disagreements: list[Disagreement]
    not_checked: list[str]


class _Use(Struct):
    """A file that a workflow of one workspace reads from outside, or writes."""

    workspace: str
    path: str
    is_output: bool
    contract: Contract


def compare_harnesses(policies: Mapping[str, Policy]) -> HarnessComparison:
    """`policies` are by the names to show. Raises `ConfigError` if any does not load."""
    raise_on_errors(problem for policy in policies.values() for problem in policy.errors)
    uses = [use for name, policy in policies.items() for use in _uses(name, policy)]
    not_checked: list[str] = []
    disagreements = [*_contract_disagreements(uses, not_checked), *_diverged(policies), *_tier_disagreements(policies)]
    return HarnessComparison(list(policies), _controls(policies), list(_repeated(policies)), disagreements, not_checked)


def _controls(policies: Mapping[str, Policy]) -> list[ControlRow]:
    rows: dict[str, ControlRow] = {}
    for name, policy in policies.items():
        states: list[tuple[Hook, Presence]] = [(hook, "disabled") for hook in policy.disabled]
        states += [(hook, "observed" if hook.mode == "observe" else "enforced") for hook in policy.hooks]
        for hook, presence in states:
            row = rows.setdefault(hook.id, ControlRow(hook.id, hook.kind, dict.fromkeys(policies, "missing")))
            row.workspaces[name] = presence
    return sorted(rows.values(), key=lambda row: row.id)


def _definitions(policies: Mapping[str, Policy]) -> Iterator[tuple[str, Hook | EvaluatorSpec, str]]:
    """Each with its workspace and a hash of what it does, whatever it is called."""
    for name, policy in policies.items():
        for hook in policy.hooks:
            wording = structs.replace(hook, id="", description=None, reason=None, examples=[], mode="enforce")
            yield name, hook, fingerprint(wording)
        for spec in policy.evaluators.values():
            yield name, spec, fingerprint(structs.replace(spec, id="", description=None))


def _kind(item: Hook | EvaluatorSpec) -> Literal["hook", "evaluator"]:
    return "hook" if isinstance(item, Hook) else "evaluator"


def _repeated(policies: Mapping[str, Policy]) -> Iterator[Repetition]:
    groups: dict[str, dict[str, Hook | EvaluatorSpec]] = {}
    for name, item, digest in _definitions(policies):
        if policies[name].scope_of(item.at.file) == "project":
            groups.setdefault(digest, {})[name] = item
    for group in groups.values():
        if len(items := list(group.values())) > 1:
            yield Repetition(
                _kind(items[0]), sorted({each.id for each in items}), list(group), [str(each.at) for each in items]
            )


def _diverged(policies: Mapping[str, Policy]) -> Iterator[Disagreement]:
    named: dict[tuple[Literal["hook", "evaluator"], str], dict[str, tuple[str, str]]] = {}
    for name, item, digest in _definitions(policies):
        named.setdefault((_kind(item), item.id), {})[name] = (digest, str(item.at))
    for (kind, item_id), found in named.items():
        if len({digest for digest, _ in found.values()}) > 1:
            places = ", ".join(dict.fromkeys(at for _, at in found.values()))
            yield Disagreement(kind, item_id, list(found), f"one id has different definitions: {places}.")


def _tier_disagreements(policies: Mapping[str, Policy]) -> Iterator[Disagreement]:
    for tool in sorted({tool for policy in policies.values() for tool in policy.tools}):
        tiers = {name: spec.tier for name, policy in policies.items() if (spec := policy.tools.get(tool)) and spec.tier}
        if len(set(tiers.values())) > 1:
            yield Disagreement(
                "tool", tool, list(tiers), ", ".join(f"{tier} in {name}" for name, tier in tiers.items()) + "."
            )


def _uses(name: str, policy: Policy) -> Iterator[_Use]:
    for plan in (WorkflowPlan(workflow, policy) for workflow in load_workflows(policy).values()):
        for step in plan.steps:
            inputs = [each for each in step.inputs if not plan.producer(step, each)]
            for is_output, artifacts in ((False, inputs), (True, step.outputs)):
                for each in artifacts:
                    yield _Use(name, each.path, is_output, plan.contract(each))


def _contract_disagreements(uses: list[_Use], not_checked: list[str]) -> Iterator[Disagreement]:
    """A file passes between harnesses in place or as a copy, so its name is what connects the two sides."""
    seen = set()
    for one, other in itertools.permutations(uses, 2):
        is_handed_over = (
            one.is_output and not other.is_output and os.path.basename(one.path) == os.path.basename(other.path)
        )
        is_shared = one.is_output == other.is_output and one.path == other.path and one.workspace < other.workspace
        if one.workspace == other.workspace or not (is_handed_over or is_shared):
            continue
        sides = f"{one.workspace} is the producer, {other.workspace} the consumer"
        found = [(each.severity, f"{sides}: {each.message}") for each in mismatches(one.contract, other.contract)]
        for severity, message in found if is_handed_over else _differences(one, other):
            if (other.path, message) in seen:
                continue
            seen.add((other.path, message))
            if severity == "note":
                not_checked.append(f"{other.path}: {message}")
            else:
                yield Disagreement("contract", other.path, [one.workspace, other.workspace], message)


def _differences(one: _Use, other: _Use) -> Iterator[tuple[str, str]]:
    """Two that both write a file, or both read it, disagree if either's contract would not do for the other."""
    for first, second in ((one, other), (other, one)):
        for each in mismatches(first.contract, second.contract):
            if each.severity == "error":
                text = each.message.replace("the producer", first.workspace).replace("the consumer", second.workspace)
                yield "error", f"both {'write' if one.is_output else 'read'} it: {text}"
