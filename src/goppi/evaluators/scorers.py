"""Scorers in code: a user's function that is given the work, and says how good it is."""

import contextlib
import copy
import functools
import numbers
import subprocess
from pathlib import Path
from typing import Any

from msgspec import Struct

from goppi.core.errors import GoppiError, Location, UsageError, describe_error
from goppi.core.evaluation import Sample
from goppi.core.expectations import EvaluatorSpec
from goppi.core.gaps import has_gaps
from goppi.core.policy import Policy
from goppi.core.records import Record, WholeRecord
from goppi.core.spec import fingerprint
from goppi.core.verdicts import Verdict
from goppi.evaluators.subjects import CannotEvaluate, NotKept, is_stored_copy, not_evaluated, subject_of
from goppi.evaluators.trajectory import calls_in
from goppi.system.code import call_with_timeout, load_function
from goppi.system.files import file_hash

SCORER_SECONDS = 300.0

_RETURNS = "Return True or False, a score from 0 to 1, or (score, reason)."


class CallMade(Struct, frozen=True):
    """A tool call that ran, or was answered by a stub."""

    tool_name: str
    arguments: dict[str, Any]
    result: Any


class Work:
    """What a scorer is given. Nothing in it is masked."""

    def __init__(self, sample: Sample, policy: Policy) -> None:
        self._sample, self._policy = sample, policy
        self.answer: str = subject_of(sample)[1]
        self.input: Any = sample.input if sample.case_input is None else copy.deepcopy(sample.case_input)
        """As the case gives it. Outside a suite, the prompt."""
        self.row: dict[str, Any] = copy.deepcopy(dict(sample.row))
        self._saw_gaps = is_stored_copy(sample) and has_gaps(self.answer)

    @property
    def workdir(self) -> Path:
        """With the case's hidden files in it."""
        self._saw_gaps |= self._sample.is_stored or bool(self._sample.files_not_kept)
        return self._sample.root

    @functools.cached_property
    def state(self) -> dict[str, Any]:
        """A copy of `task.state` as the agent left it."""
        state = self._sample.task_state()
        self._saw_gaps |= self._sample.is_stored and has_gaps(state)
        return state

    @property
    def conversation(self) -> list[dict[str, str]]:
        """Each message as `role` and `content`."""
        if not (messages := self._sample.conversation):
            raise CannotEvaluate(
                "The scorer reads `conversation`, which only the 'expected' of a case with a 'user' has."
            )
        self._saw_gaps |= self._sample.is_stored and any(has_gaps(each.content) for each in messages)
        return [{"role": each.role, "content": each.content} for each in messages]

    @functools.cached_property
    def calls(self) -> list[CallMade]:
        """In order. For an agent that reports no calls this raises, since an empty list would be a false claim."""
        sight, records = self._sample.sight, self._sample.real_records()
        if sight.declared is None and not sight.called:
            raise CannotEvaluate(
                "The scorer reads `calls`, and goppi does not see this agent's. "
                "Use `@goppi.tool`, an adapter or --proxy."
            )
        results = [each for each in records if each.event == "post_tool_use" and not each.facts.repeat]
        return [self._with_result(call, results) for call in calls_in(records) if call.went_ahead]

    def run(self, command: str, timeout: float = 60) -> "subprocess.CompletedProcess[str]":
        """Runs a shell command in the work directory, in the trial's sandbox. `returncode` is -1 after a time-out."""
        from goppi.evaluators.command_run import run_shell
        from goppi.evaluators.command_sandbox import sandbox_of

        # The command may hold the agent's text, so the files that it names are not opened to it as a check's are.
        nameless = EvaluatorSpec(id="scorer", type="command", run="true")
        sandbox = sandbox_of(nameless, self._policy, self._sample, None, {})
        environ = sandbox.environ if sandbox else self._sample.environ
        finished = run_shell(command, str(self.workdir), environ, timeout, sandbox)
        code = -1 if finished.exit_code is None else finished.exit_code
        return subprocess.CompletedProcess(command, code, finished.stdout, "")

    def _with_result(self, call: Record, results: list[Record]) -> CallMade:
        alike = [each for each in results if each.tool_name == call.tool_name]
        ended = next((each for each in alike if each.call_id == call.call_id), None)
        results[:] = [each for each in results if each is not ended]
        for record in filter(None, (call, ended)):
            self._saw_gaps |= not isinstance(record, WholeRecord) and has_gaps([record.arguments, record.result])
        return CallMade(call.tool_name or "", copy.deepcopy(call.arguments or {}), ended and ended.result)


def scorer_name(reference: str) -> str:
    return reference.rpartition(":")[2]


def run_scorer(
    name: str,
    reference: str,
    at: Location,
    sample: Sample,
    policy: Policy,
    min_score: float | None,
    timeout: float | None,
) -> Verdict:
    """One that raises, hangs or returns anything else has not checked the work."""
    min_score = 1 if min_score is None else min_score
    try:
        if not policy.trusted and policy.scope_of(at.file) == "project":
            raise UsageError(f"{name} is Python code, and this project is not trusted. Run `goppi trust`.")
        with sample.replies.own_clients(f"the scorer {name}") if sample.replies else contextlib.nullcontext():
            function, work = load_function(reference, *policy.folders_for(at.file)), Work(sample, policy)
            score, why = _score_in(call_with_timeout(lambda: function(work), timeout or SCORER_SECONDS), name)
        if work._saw_gaps:
            verdict = not_evaluated(name, NotKept("Part of this work", looks_right=score >= min_score))
        elif score >= min_score:
            verdict = Verdict(name, "pass", why, score=score)
        else:
            reason = f"It scores {score:.6g}, and needs {min_score:g}." if score > 0 or not why else ""
            verdict = Verdict(name, "major_fail", f"{why} {reason}".strip(), score=score)
    except GoppiError as error:
        return Verdict(name, "not_evaluated", str(error), "scorer_error")
    except TimeoutError:
        return Verdict(name, "not_evaluated", f"{reference} did not return in time.", "scorer_error")
    except Exception as error:
        return Verdict(name, "not_evaluated", f"{reference} raised {describe_error(error)}", "scorer_error")
    verdict.evidence = {**(verdict.evidence or {}), "version": _version(function, min_score)}
    return verdict


def _score_in(returned: Any, name: str) -> tuple[float, str]:
    is_pair = isinstance(returned, tuple) and len(returned) == 2 and isinstance(returned[1], str | None)
    score, why = returned if is_pair else (returned, "")
    if getattr(score, "shape", None) == ():  # NumPy's own bool is no number.
        score = score.item()
    if not isinstance(score, numbers.Real) or not 0 <= float(score) <= 1:
        raise CannotEvaluate(f"{name} returned {repr(returned)[:80]}. {_RETURNS}")
    return float(score), why or ""


@functools.lru_cache(64)
def _version(function: Any, min_score: float) -> str:
    """A function is loaded again when its file changes."""
    code = getattr(function, "__code__", None)
    return _version_of(code and code.co_filename, code and code.co_name, min_score)


def unloaded_version(spec: EvaluatorSpec, policy: Policy) -> str:
    """What its verdicts would carry, without running its file. A decorated or imported function's will differ."""
    module, _, name = (spec.call or "").rpartition(":")
    folders = policy.folders_for(spec.at.file)
    files = [folder / module for folder in folders]
    files += [folder / f"{module.replace('.', '/')}.py" for folder in folders]
    file = next((str(each) for each in files if each.is_file()), None)
    return _version_of(file, name, 1 if spec.min_score is None else spec.min_score)


def _version_of(file: str | None, name: str | None, min_score: float) -> str:
    return fingerprint([file and file_hash(file), name, min_score])[:12]
