"""A command check that runs tests. In a session, it compares the outcome with how the tests ran before."""

import contextlib
import os
import re
import tempfile
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import msgspec

from goppi.core.errors import GoppiError
from goppi.core.evaluation import Sample
from goppi.core.expectations import CommandExpectations, EvaluatorSpec
from goppi.core.policy import Policy
from goppi.core.spec import fingerprint
from goppi.core.storage import Store
from goppi.core.verdicts import Verdict
from goppi.evaluators.command_earlier import can_run_elsewhere, copy_as_it_was, variables_for
from goppi.evaluators.command_failures import failure_lines, kept_failures
from goppi.evaluators.command_run import CommandRun, execute
from goppi.evaluators.subjects import CannotEvaluate
from goppi.evaluators.weakening.commands import project_on_disk, runner_calls
from goppi.evaluators.weakening.names import asks_for_tests, is_only_for_tests
from goppi.files.history import SessionFiles
from goppi.system.sandbox import Sandbox

Found = TypeVar("Found")

_LEAST_SECONDS = 60
_NO_COUNT = (
    "it exited with 0 and gave no count of tests, as when the code under test ends the process. If it is always "
    "silent, have it write a JUnit report to {report}, or set `expect: {min_tests: 0}`."
)
_VARIES = re.compile(r"0x[0-9a-f]+|:\d+|/\S+")


class CheckOfTests:
    def __init__(
        self,
        spec: EvaluatorSpec,
        policy: Policy,
        store: Store,
        sample: Sample,
        sandbox: Callable[[], AbstractContextManager[Sandbox | None]],
        time_left: Callable[[float], float | None],
    ) -> None:
        self._spec, self._store, self._sample, self._sandbox, self._time_left = spec, store, sample, sandbox, time_left
        is_in_session = sample.case_files is None and not sample.sandbox and sample.input is not None
        files = SessionFiles(store, sample.event.run_id, str(sample.root), policy) if is_in_session else None
        self._files = None if files and files.is_new else files

    def verdict(self, verify: Callable[[bool], Verdict], may_run: bool) -> Verdict:
        """`verify` is told whether it may run the check."""
        is_answer = self._sample.event.event == "pre_response"
        is_question = is_answer and self._files and not self._files.history.turn
        verdict = verify(False) if is_question else None  # A failure need not be run again for that.
        verdict = verdict if verdict and verdict.failed else verify(may_run)
        evidence = verdict.evidence = verdict.evidence or {}
        command = self._spec.run or ""
        starts_runner = any(runner_calls(command, self._spec.cwd or ".", project_on_disk(str(self._sample.root))))
        is_silent = starts_runner and verdict.verdict == "pass" and "seconds" in evidence and not evidence["tests"]
        if is_silent and self._needs_a_count(evidence["seconds"], may_run):
            verdict.verdict, verdict.code, verdict.reason = "not_evaluated", "unverified", _NO_COUNT
        if evidence.get("tests") or asks_for_tests(command) or starts_runner:
            evidence["runs_tests"] = True
            if verdict.failed and is_answer and self._files:
                with contextlib.suppress(OSError, GoppiError, CannotEvaluate):  # Then no failure is known to be old.
                    self._compare(verdict, evidence, self._files, may_run)
        return verdict

    def _needs_a_count(self, seconds: float, may_run: bool) -> bool:
        """In grading a case, and in a session that began with one, unless the check says what else a pass shows."""
        expect = self._spec.expect or CommandExpectations()
        if expect.min_tests is not None or expect.output_matches:
            return False
        if self._files and may_run:
            with contextlib.suppress(OSError, GoppiError, CannotEvaluate):  # Then it may always have been silent.
                return self._counted_at_first(self._files, seconds)
        return self._sample.case_files is not None

    def _counted_at_first(self, files: SessionFiles, seconds: float) -> bool:
        if not (changed := files.changed_since(files.history.first_turn)):
            return False

        def counts() -> bool:
            done = self._run_on_copy(files, changed, seconds)
            return bool(done and done.tests)

        return self._once(f"counted-{fingerprint([self._spec, files.root])[:12]}.json", counts)

    def _compare(self, verdict: Verdict, evidence: dict[str, Any], files: SessionFiles, may_run: bool) -> None:
        failures, changed = evidence.get("failures", {}), files.changed_since(files.history.turn)
        if changed == {}:
            evidence["is_untouched"] = True
            verdict.reason += "\nNo file has changed since the prompt, so this failure is not new."
        if changed and all(map(is_only_for_tests, changed)):
            evidence["is_code_untouched"] = True
        if not (changed and failures and may_run):
            return
        if (earlier := self._earlier(files, changed, evidence["seconds"])) is None:
            return
        old = [name for name, said in failures.items() if name in earlier and _is_alike(said, earlier[name])]
        # Only the first failures are kept, so there may be new ones among the rest.
        if len(old) < len(failures) or evidence["tests"]["failed"] <= len(failures):
            evidence["failed_before"] = old
        labels = dict.fromkeys(failures, " (new)") | dict.fromkeys(earlier, " (failed before, in another way)")
        labels |= dict.fromkeys(old, " (failed before this prompt)")
        new_first = dict(sorted(failures.items(), key=lambda each: each[0] in old))
        verdict.reason = verdict.reason.replace(failure_lines(failures), failure_lines(new_first, labels))

    def _earlier(self, files: SessionFiles, changed: Mapping[str, str], seconds: float) -> dict[str, str] | None:
        """The failures at the start of the turn."""

        def failures() -> dict[str, str] | None:
            if not (done := self._run_on_copy(files, changed, seconds)):
                return None
            has_run = done.verdict == "pass" or (done.failures and done.tests and done.tests.passed + done.tests.failed)
            return kept_failures(done.failures, self._sample.mask) if has_run else None

        return self._once(f"failures-{fingerprint([self._spec, files.root, files.history.turn])[:12]}.json", failures)

    def _once(self, name: str, find_out: Callable[[], Found]) -> Found:
        """Keeps what was found with the run."""
        run_id = self._sample.event.run_id
        if not (stored := self._store.read_file(run_id, name)):
            stored = msgspec.json.encode(find_out())
            self._store.write_file(run_id, name, stored)
        found: Found = msgspec.json.decode(stored)
        return found

    def _run_on_copy(self, files: SessionFiles, changed: Mapping[str, str], seconds: float) -> CommandRun | None:
        command, root = self._spec.run or "", files.root
        if not can_run_elsewhere(self._spec, root):
            return None
        with (
            self._sandbox() as sandbox,
            tempfile.TemporaryDirectory(prefix="goppi-before-", dir=sandbox.temporary if sandbox else None) as scratch,
        ):
            copy, environ = f"{os.path.realpath(scratch)}/{os.path.basename(root)}", (sandbox or self._sample).environ
            if not copy_as_it_was(files, changed, copy):
                return None
            return execute(
                command,
                self._spec.expect or CommandExpectations(),
                root=copy,
                cwd=os.path.join(copy, self._spec.cwd or ""),
                environ={**environ, **variables_for(copy, root, environ)},
                timeout=self._time_left(max(_LEAST_SECONDS, 3 * seconds)),
                path=None,
                sandbox=sandbox,
            )


def _is_alike(one: str, other: str) -> bool:
    return _VARIES.sub("", one) == _VARIES.sub("", other)
