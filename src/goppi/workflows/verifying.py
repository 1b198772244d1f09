"""Runs command checks ahead of the gates that need their receipts."""

import os
from collections.abc import Iterator, Sequence

from goppi.core.errors import Problem, UsageError, raise_on_errors, suggest
from goppi.core.evaluation import Sample
from goppi.core.events import Event
from goppi.core.masking import Masker
from goppi.core.policy import Policy
from goppi.core.verdicts import Verdict
from goppi.engine.engine import Engine
from goppi.evaluators.command import CommandEvaluator
from goppi.files.digests import matching_files
from goppi.workspace.untrusted import UNTRUSTED


def verify(engine: Engine, check_ids: Sequence[str], *, may_run: bool, force: bool, path: str | None) -> list[Verdict]:
    """With no ids, every check of the project, or with a `path` every check of one file. Raises `UsageError`."""
    policy = engine.policy
    checks = {name: spec for name, spec in policy.evaluators.items() if spec.type == "command"}
    suitable = [name for name, spec in checks.items() if ("{path}" in (spec.run or "")) == bool(path)]
    for name in check_ids:
        if name not in checks:
            what = "is not a command check" if name in engine.evaluators.ids() else "is not an evaluator"
            raise UsageError(f"'{name}' {what}. {suggest(name, checks)}")
        if name not in suitable:
            raise UsageError(
                f"'{name}' has no {{path}}. Leave out --path." if path else f"'{name}' checks one file. Give --path."
            )
    if not suitable:
        raise UsageError("There is no check to run. Add one with 'type: command' under evaluators/.")
    if not policy.trusted:  # Even a look at a receipt runs the commands of its fingerprint.
        return [Verdict(name, "not_evaluated", UNTRUSTED, "unverified") for name in check_ids or suitable]
    chosen = [checks[name] for name in dict.fromkeys(check_ids or suitable)]
    raise_on_errors(
        spec.at.of("covers").problem(
            f"'covers' of {spec.id} matches no file, so a pass would prove nothing. Correct it."
        )
        for spec in chosen
        if spec.covers is not None and not matching_files(str(policy.root), spec.covers)
    )
    event = Event(event="post_tool_use" if path else "pre_response", run_id="", path=path, cwd=os.getcwd())
    sample = Sample(event=event, root=policy.root, records=list, mask=Masker().text, environ=os.environ)
    evaluators = [CommandEvaluator(spec, policy, engine.store) for spec in chosen]
    return [evaluator.verify(sample, may_run=may_run, force=force) for evaluator in evaluators]


def coverage_problems(policy: Policy) -> Iterator[Problem]:
    """A misspelt glob leaves files unwatched. It is only a warning, since a trial's files are not the project's."""
    for spec in policy.evaluators.values():
        for glob in spec.covers or ():
            if not glob.startswith("!") and not matching_files(str(policy.root), [glob]):
                message = f"'{glob}' under 'covers' of {spec.id} matches no file in the project. Correct or remove it."
                yield spec.at.of("covers").problem(message, "warning")
