"""What must hold before a step starts and after it ends."""

import os.path
from collections.abc import Mapping, Sequence

from msgspec import structs

from goppi.core.patterns import relative_to
from goppi.core.policy import Policy
from goppi.core.spec import fingerprint, to_plain
from goppi.files.digests import Coverage, combined_hash, scripts_of
from goppi.workflows.contracts import ContractFinding
from goppi.workflows.loading import WorkflowPlan
from goppi.workflows.outputs import content_hash, stamps
from goppi.workflows.specs import Artifact, Step


class Gates:
    def __init__(self, plan: WorkflowPlan, policy: Policy) -> None:
        self._plan, self._root, self._policy = plan, policy.root, policy

    def input_findings(self, step: Step, *, ahead: bool = False) -> list[ContractFinding]:
        """Looking `ahead`, before any step has run, leaves out the inputs that an earlier step will write."""
        inputs = [each for each in step.inputs if not (ahead and self._comes_from_a_step(step, each))]
        return [self._with_hint(finding) for each in inputs for finding in self._findings(each)]

    def output_findings(self, step: Step, before: Mapping[str, str] | None = None) -> list[ContractFinding]:
        """`before` are the outputs' stamps from when the step started."""
        now, found = stamps(self._root, step), []
        for output in step.outputs:
            if not (self._root / output.path).exists():
                found.append(
                    ContractFinding("schema_drift", output.path, "the step did not write this mandatory output.")
                )
            elif before and before.get(output.path) == now[output.path]:
                message = "the step did not write this output. The file is stale, left over from an earlier run."
                found.append(ContractFinding("schema_drift", output.path, message))
            elif before is not None or not self._is_rewritten_later(step, output):
                found += self._findings(output)
        return found

    def still_hold(self, step: Step) -> bool:
        """For a step that passed earlier. Its files, or their schemas, may have changed since."""
        return not self.output_findings(step) and not any(map(self._findings, self._lasting_inputs(step)))

    def inputs_hash(self, step: Step, versions: Sequence[str], executions: Mapping[str, str]) -> str:
        """Changes with whatever the step's result depends on.

        `versions` are those of its skill and evaluators. `executions` tells apart each run of earlier steps.
        """
        inputs = self._lasting_inputs(step)
        parts: list[object] = [content_hash(self._root, inputs), versions]
        parts.append(
            to_plain(structs.replace(step, on_failure="stop", max_attempts=None, timeout=None, description=None))
        )
        feeding = {producer.id for each in inputs if (producer := self._plan.producer(step, each))}
        for needed in (self._plan.by_id[name] for name in self._plan.needs[step.id] if name not in feeding):
            # It may read anything that such a step made.
            outputs = [each for each in needed.outputs if not self._is_rewritten_later(needed, each)]
            parts.append(content_hash(self._root, outputs) if outputs else executions.get(needed.id))
        if step.run:
            scripts = scripts_of(step.run, str(self._root / (step.cwd or "")))
            made = {name for name in scripts if step.writes(os.path.normpath(os.path.join(step.cwd or "", name)))}
            parts.append({name: scripts[name] for name in scripts.keys() - made})
        if step.covers:
            written = [output.path for output in step.outputs] + (step.expect.fresh_files if step.expect else [])
            parts.append(combined_hash(Coverage(str(self._root), self._policy, step.covers, written).digests()))
        return fingerprint(parts)

    def project_hash(self) -> str:
        return combined_hash(Coverage(str(self._root), self._policy, None, []).digests())

    def _lasting_inputs(self, step: Step) -> list[Artifact]:
        return [each for each in step.inputs if not self._is_rewritten_later(step, each, or_by_itself=True)]

    def _findings(self, artifact: Artifact) -> list[ContractFinding]:
        return self._plan.contract(artifact).findings(self._root / artifact.path, artifact.path)

    def _comes_from_a_step(self, step: Step, artifact: Artifact) -> bool:
        """A step that names the file without declaring it probably writes it, so that has to wait too."""
        name = os.path.basename(artifact.path)
        return any(
            each.writes(artifact.path)
            or any(output.path.startswith(f"{artifact.path}/") for output in each.outputs)
            or (name in (each.run or each.prompt or "") and all(one.path != artifact.path for one in each.inputs))
            for each in self._plan.before(step)
        )

    def _is_rewritten_later(self, step: Step, artifact: Artifact, or_by_itself: bool = False) -> bool:
        writers = [each for each in self._plan.steps if each.writes(artifact.path)]
        return any(
            or_by_itself if each is step else any(one is step for one in self._plan.before(each)) for each in writers
        )

    def _with_hint(self, finding: ContractFinding) -> ContractFinding:
        if finding.code != "missing_input":
            return finding
        from goppi.controls.nearest_paths import NearestPaths

        root = str(self._root)
        nearest = NearestPaths(root, str(self._policy.folder), ()).nearest(os.path.join(root, finding.file), 3)
        hint = f" Nearest real paths: {', '.join(relative_to(path, root) for path in nearest)}." if nearest else ""
        advice = "Provide it, or list it under the 'outputs' of the step that writes it."
        return structs.replace(finding, message=f"this input does not exist.{hint} {advice}")
