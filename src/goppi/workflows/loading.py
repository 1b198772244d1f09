"""Reads a workspace's workflows, puts their steps in order and finds what is wrong with them."""

import graphlib
from collections.abc import Iterator

from goppi.core.errors import ConfigError, Problem, UsageError, raise_on_errors, suggest
from goppi.core.policy import Policy
from goppi.engine.engine import Engine
from goppi.evaluators.schemas import Schema
from goppi.workflows.compatibility import mismatches
from goppi.workflows.contracts import Contract, load_schema
from goppi.workflows.specs import Artifact, Step, Workflow
from goppi.workspace.scopes import Reading


class WorkflowPlan:
    """A workflow whose steps are in order and whose schemas are read, so that no step can loosen a later gate."""

    def __init__(self, workflow: Workflow, policy: Policy) -> None:
        """Raises `ConfigError`."""
        self.workflow = workflow
        self.by_id = {step.id: step for step in workflow.steps}
        problems = list(self._naming_problems())
        self._contracts: dict[int, Contract] = {}
        for artifact in (each for step in workflow.steps for each in (*step.inputs, *step.outputs)):
            try:
                self._contracts[id(artifact)] = Contract(_schema(artifact, policy), artifact.version, artifact.format)
            except ConfigError as error:
                problems += error.problems
        raise_on_errors(dict.fromkeys(problems))
        self.needs = {step.id: list(step.needs) for step in workflow.steps}
        self._refuse_cycles()
        self._add_producers()
        self.steps = self._in_order()

    def contract(self, artifact: Artifact) -> Contract:
        return self._contracts[id(artifact)]

    def before(self, step: Step) -> list[Step]:
        """The steps that this one depends on, directly or not, nearest first."""
        found = list(self.needs[step.id])
        for step_id in found:
            found += [each for each in self.needs[step_id] if each not in found]
        return [self.by_id[step_id] for step_id in found]

    def producer(self, step: Step, artifact: Artifact) -> Step | None:
        return next((each for each in self.before(step) if each.writes(artifact.path)), None)

    def _naming_problems(self) -> Iterator[Problem]:
        for step in self.workflow.steps:
            if (last := self.by_id[step.id]) is not step:
                yield last.at.of("id").problem(f"duplicate step '{step.id}', first at {step.at}. Rename one of them.")
            for name in step.needs:
                if name not in self.by_id:
                    yield step.at.of("needs").problem(f"there is no step '{name}'. {suggest(name, self.by_id)}")

    def _refuse_cycles(self) -> None:
        try:
            graphlib.TopologicalSorter(self.needs).prepare()
        except graphlib.CycleError as error:
            cycle = error.args[1][::-1]
            message = f"the steps form a cycle: {' needs '.join(cycle)}. Remove one of these 'needs'."
            raise ConfigError([self.by_id[cycle[0]].at.of("needs").problem(message)]) from None

    def _add_producers(self) -> None:
        """A step that reads or replaces another's output needs it, said or not. Otherwise a leftover could count."""
        steps = self.workflow.steps
        for position, step in enumerate(steps):
            above, below = steps[:position][::-1], steps[position + 1 :]
            for artifact in step.inputs:
                self._add_producer(step, artifact, above + below)
            for artifact in step.outputs:
                self._add_producer(step, artifact, above)

    def _add_producer(self, step: Step, artifact: Artifact, candidates: list[Step]) -> None:
        if not self.producer(step, artifact):
            writers = (each for each in candidates if each.writes(artifact.path))
            earlier = [each.id for each in writers if all(step is not one for one in self.before(each))]
            self.needs[step.id] += earlier[:1]

    def _in_order(self) -> list[Step]:
        """As they are written, where `needs` leaves the choice."""
        ordered: dict[str, Step] = {}
        waiting = list(self.workflow.steps)
        while waiting:
            ready = next(index for index, step in enumerate(waiting) if ordered.keys() >= {*self.needs[step.id]})
            step = waiting.pop(ready)
            ordered[step.id] = step
        return list(ordered.values())


def _schema(artifact: Artifact, policy: Policy) -> Schema | None:
    at = artifact.at.of("schema")
    if not isinstance(artifact.schema, str):
        return None if artifact.schema is None else Schema(artifact.schema, at, is_check=True)
    try:
        return load_schema(artifact.schema, policy.root, *policy.folders_for(at.file))
    except ConfigError:
        raise
    except UsageError as error:
        raise ConfigError([at.problem(str(error))]) from None


def read_workflows(policy: Policy, problems: list[Problem]) -> dict[str, Workflow]:
    """By id. A project's workflow replaces a pack's of the same id."""
    reading = Reading()
    workflows: dict[str, Workflow] = {}
    for folder in dict.fromkeys(policy.scopes.values() or [policy.folder]):
        workflows |= {each.id: each for each in reading.unique(reading.items(folder / "workflows", Workflow))}
    problems += reading.problems
    return workflows


def load_workflows(policy: Policy) -> dict[str, Workflow]:
    """Raises `ConfigError` for any that cannot be read."""
    problems: list[Problem] = []
    workflows = read_workflows(policy, problems)
    raise_on_errors(problems)
    return workflows


def load_plan(engine: Engine, workflow_id: str) -> WorkflowPlan:
    """Raises `UsageError` unless the workflow can run."""
    workflows = load_workflows(engine.policy)
    if workflow_id not in workflows:
        raise UsageError(f"There is no workflow '{workflow_id}'. {suggest(workflow_id, workflows)}")
    raise_on_errors(_unknown_names(workflows[workflow_id], engine))
    return WorkflowPlan(workflows[workflow_id], engine.policy)


def workflow_problems(engine: Engine) -> list[Problem]:
    """Everything that `goppi check` reports about workflows, their contracts included."""
    problems: list[Problem] = []
    for workflow in read_workflows(engine.policy, problems).values():
        problems += _unknown_names(workflow, engine)
        try:
            problems += _contract_problems(WorkflowPlan(workflow, engine.policy))
        except ConfigError as error:
            problems += error.problems
    return list(dict.fromkeys(problems))


def _unknown_names(workflow: Workflow, engine: Engine) -> Iterator[Problem]:
    skills, evaluators = engine.policy.skills, engine.evaluators.ids()
    for step in workflow.steps:
        if step.skill and step.skill not in skills:
            yield step.at.of("skill").problem(f"there is no skill '{step.skill}'. {suggest(step.skill, skills)}")
        for name in step.evaluators:
            if name not in evaluators:
                yield step.at.of("evaluators").problem(f"there is no evaluator '{name}'. {suggest(name, evaluators)}")


def _contract_problems(plan: WorkflowPlan) -> Iterator[Problem]:
    for step in plan.steps:
        for wanted in step.inputs:
            if producer := plan.producer(step, wanted):
                for given in (output for output in producer.outputs if output.path == wanted.path):
                    for each in mismatches(plan.contract(given), plan.contract(wanted)):
                        code = "" if each.severity == "note" else "schema_drift: "
                        where = f"{wanted.path}, from step '{producer.id}' to '{step.id}'"
                        yield wanted.at.problem(f"{code}{where}: {each.message}", each.severity)
