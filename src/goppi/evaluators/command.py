"""A check that goppi runs itself. Its receipt counts for as long as what it checked stays the same."""

import contextlib
import functools
import os
import re
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path

from goppi.core.errors import StoreError
from goppi.core.evaluation import Sample
from goppi.core.expectations import CommandExpectations, EvaluatorSpec
from goppi.core.patterns import relative_to
from goppi.core.policy import Policy
from goppi.core.spec import fingerprint, to_plain
from goppi.core.storage import Store
from goppi.core.trace_hashes import TraceHashes, key_of
from goppi.core.verdicts import Verdict, worst
from goppi.evaluators.command_commit import Staging, index_hash, saw_index, staged_commits
from goppi.evaluators.command_failures import failure_lines, kept_failures
from goppi.evaluators.command_push import pushed_contents
from goppi.evaluators.command_receipts import Receipt, Receipts, Subject
from goppi.evaluators.command_run import execute, run_shell
from goppi.evaluators.command_sandbox import DRAFT_PREFIX, sandbox_of
from goppi.evaluators.subjects import CannotEvaluate, event_path, listed, new_content
from goppi.evaluators.weakening.names import may_run_tests
from goppi.files.digests import (
    Coverage,
    Digests,
    NamedFiles,
    combined_hash,
    differences,
    digests_of,
    scripts_of,
)
from goppi.files.kinds import is_lock_file
from goppi.system.sandbox import Sandbox, SandboxError
from goppi.system.turns import on_a_core, put_off

DEFAULT_TIMEOUT_SECONDS = 600
_FINGERPRINT_SECONDS = 30
_SECONDS_TO_ANSWER = 0.5
_POLL_SECONDS = 0.02
_NAMES_THE_INDEX = re.compile(r"--(?:cached|staged)\b")


class _NoReceipt(CannotEvaluate):
    """The check has not run on this content, and somebody can put that right."""


class CommandEvaluator:
    def __init__(self, spec: EvaluatorSpec, policy: Policy, store: Store) -> None:
        self._spec, self._policy, self._store = spec, policy, store
        self._command = spec.run or ""
        self._expect = spec.expect or CommandExpectations()

    def evaluate(self, sample: Sample) -> Verdict:
        # From inside a trial's sandbox, the agent cannot reach `goppi verify`.
        may_run = self._spec.inline or bool(sample.sandbox and sample.sandbox.enabled)
        if "{path}" in self._command or not (may_run_tests(self._command) or self._expect.min_tests):
            return self.verify(sample, may_run=may_run)
        from goppi.evaluators.command_tests import CheckOfTests

        sandbox = functools.partial(self._sandbox, sample, None, {})
        check = CheckOfTests(
            self._spec, self._policy, self._store, sample, sandbox, lambda limit: _time_left(limit, sample)
        )
        return check.verdict(lambda runs: self.verify(sample, may_run=runs), may_run)

    def verify(self, sample: Sample, *, may_run: bool = True, force: bool = False) -> Verdict:
        """With `force`, runs even if a receipt holds."""
        return self._keyed(self._verdict(sample, may_run, force))

    def _verdict(self, sample: Sample, may_run: bool, force: bool) -> Verdict:
        try:
            if "{path}" in self._command:
                return self._check_saved_files(sample)
            coverage = self._coverage(sample)
            with staged_commits(sample, coverage) as stagings:
                verdicts = [self._check_commit(sample, coverage, may_run, force, each) for each in stagings]
            return _worst_of(verdicts) if verdicts else self._check_project(sample, coverage, may_run, force)
        except CannotEvaluate as error:
            return self._not_evaluated(error, sample)

    def run_as_step(self, sample: Sample, inputs: Sequence[str], outputs: Sequence[str]) -> Verdict:
        """A step is meant to write files, so without `covers` it covers only its inputs. It always runs."""
        try:
            coverage = self._coverage(sample, inputs, outputs)
            return self._keyed(self._run(sample, coverage, self._covered(coverage)).as_verdict())
        except CannotEvaluate as error:
            return self._not_evaluated(error, sample)

    def _keyed(self, verdict: Verdict) -> Verdict:
        """A verdict is traced and shared, and a plain hash would let its reader test guesses at a variable's value."""
        if self._spec.fingerprint and verdict.evidence and (plain := verdict.evidence.pop("fingerprint_hash", None)):
            with contextlib.suppress(OSError, StoreError):  # A sandbox may keep us from the key.
                verdict.evidence["fingerprint_hash"] = TraceHashes(lambda: key_of(self._store)).keyed(plain)
        return verdict

    def _not_evaluated(self, error: CannotEvaluate, sample: Sample) -> Verdict:
        evidence = {"command": sample.mask(self._command), "needs_receipt": isinstance(error, _NoReceipt)}
        return Verdict(self._spec.id, "not_evaluated", sample.mask(str(error)), "unverified", evidence=evidence)

    def _check_commit(
        self, sample: Sample, coverage: Coverage, may_run: bool, force: bool, staging: Staging
    ) -> Verdict:
        verdict = self._check_project(sample, coverage, may_run, force, staging)
        evidence = verdict.evidence or {}
        if verdict.verdict == "pass" and staging.unlike_disk and not evidence.get("index_hash"):
            raise CannotEvaluate(
                f"{self._spec.id} passed on the files on disk, and the commit holds another version of "
                f"{listed(staging.unlike_disk)}. Stage those files as they are, or stash the rest."
            )
        return verdict

    def _check_project(
        self, sample: Sample, coverage: Coverage, may_run: bool, force: bool, staging: Staging | None = None
    ) -> Verdict:
        files = self._covered(coverage)
        if may_run and self._is_trial(sample):  # Sharing a receipt would make one trial's result another's.
            return self._run(sample, coverage, files, staging=staging).as_verdict()
        subject, receipts = self._subject(sample, files), self._receipts(sample)
        pushed = pushed_contents(sample, coverage, files)
        if pushed is not None:
            proofs = [
                self._proof_of_commit(content, files, subject, receipts) for content in pushed if content != files
            ]
            if files not in pushed and (proofs or not staging):
                return proofs[0] if proofs else Verdict(self._spec.id, "pass", "The push sends no content.")
        receipt = receipts.latest(subject)
        if receipt and not force and (receipt.verdict == "pass" or not may_run):
            if (not may_run and not staging) or saw_index(receipt, coverage.root, staging):
                return receipt.as_verdict(reused=True)
        if not may_run:
            again = f"`goppi verify {self._spec.id}{' --force' if receipt else ''}`"
            if receipt:
                raise _NoReceipt(f"{self._spec.id} has not run on what this would commit. Stage it, and run {again}.")
            raise _NoReceipt(f"{self._why_no_receipt(subject, receipts)} Run {again}.")
        with self._turn(sample) as has_waited:
            if has_waited:
                files = self._still_pushed(files, coverage) if pushed else self._covered(coverage)
                subject = self._subject(sample, files)
            # A failure is shared only with those who waited for it: its cause may lie outside the covered files.
            latest = receipts.latest(subject)
            if latest and latest != receipt and saw_index(latest, coverage.root, staging):
                return latest.as_verdict(reused=True)
            receipt = self._run(sample, coverage, files, subject, staging)
            if not receipts.add(receipt):
                receipt.reason += "\nNo receipt could be written here. Run it in the folder where the session began."
        return receipt.as_verdict()

    def _receipts(self, sample: Sample) -> Receipts:
        return Receipts(self._store, self._spec.id, sample.root, (sample.root / (sample.event.cwd or "")).resolve())

    def _still_pushed(self, files: Digests, coverage: Coverage) -> Digests:
        if changed := coverage.not_ignored(differences(files, now := self._covered(coverage))):
            raise CannotEvaluate(f"{listed(changed)} changed while the push was being checked. Push again.")
        return now

    def _proof_of_commit(self, content: Digests, on_disk: Digests, subject: Subject, receipts: Receipts) -> Verdict:
        receipt = receipts.latest(Subject(combined_hash(content), subject.definition_hash, subject.fingerprint_hash))
        if receipt and receipt.verdict == "pass":
            return receipt.as_verdict(reused=True)
        raise _NoReceipt(
            f"{self._spec.id} has not passed on the content being pushed, which differs from the files on disk in "
            f"{listed(differences(content, on_disk))}. Commit or stash the uncommitted changes, with the branch "
            "to push checked out, and push again."
        )

    def _check_saved_files(self, sample: Sample) -> Verdict:
        event, root = sample.event, str(sample.root)
        if event.event not in ("pre_file_write", "post_tool_use"):
            raise CannotEvaluate(
                f"{self._spec.id} checks one file, {{path}}, and {event.event} names none. "
                "Use it on post_tool_use or pre_file_write, or give `goppi verify` a --path."
            )
        coverage = self._coverage(sample)
        paths = [str(event_path(sample))] if event.path else sample.facts.paths("write")
        names = [relative_to(os.path.normpath(path), root) for path in dict.fromkeys(paths)]
        names = [name for name in names if not self._spec.covers or coverage.includes(name)]
        if event.event == "pre_file_write" and names:
            with tempfile.TemporaryDirectory(prefix=DRAFT_PREFIX) as scratch:
                draft = Path(scratch, os.path.basename(names[0]))
                draft.write_text(new_content(sample), encoding="utf-8", newline="")
                return self._run(sample, None, digests_of(root, [str(draft)])).as_verdict()
        verdicts = [
            self._run(sample, None, {name: digest}).as_verdict() for name, digest in digests_of(root, names).items()
        ]
        return _worst_of(verdicts or [Verdict(self._spec.id, "pass", "The call saved no file that this check covers.")])

    @on_a_core()
    def _run(
        self,
        sample: Sample,
        coverage: Coverage | None,
        files: Digests,
        subject: Subject | None = None,
        staging: Staging | None = None,
    ) -> Receipt:
        """With no `coverage`, `files` is the one file that `{path}` stands for."""
        root, name = str(sample.root), self._spec.id
        subject = subject or self._subject(sample, files)
        index = staging.index_hash if staging else index_hash(root) if coverage else ""
        started_at, started = datetime.now(UTC), time.monotonic()
        default = DEFAULT_TIMEOUT_SECONDS if self._spec.inline else None
        limit = default if self._spec.timeout is None else self._spec.timeout
        timeout = _time_left(limit, sample)
        path, variables = None if coverage else os.path.join(root, *files), staging.variables if staging else {}
        with self._sandbox(sample, path, variables) as sandbox:
            done = execute(
                self._command,
                self._expect,
                root=root,
                cwd=self._cwd(sample),
                environ={**(sandbox or sample).environ, **variables},
                timeout=timeout,
                path=path,
                sandbox=sandbox,
            )
        hint = sandbox.hint(done.output, self._command) if sandbox and done.verdict != "pass" else ""
        verdict, finding = done.verdict, done.finding
        if done.exit_code is None and timeout == limit and self._is_trial(sample):
            verdict = "major_fail"  # The check had all of its time, and the work under test is the agent's.
        after = coverage.digests() if coverage else files
        if coverage and self._is_trial(sample):  # A check may build there, or copy in tests that the agent never saw.
            after = {name: digest for name, digest in after.items() if name in files}
        changed = coverage.not_ignored(differences(files, after)) if coverage and verdict == "pass" else []
        # cargo and uv bring their lock file up to date before they run the tests. A commit would hold the old one.
        if changed and (sample.event.event == "pre_tool_use" or not all(map(is_lock_file, changed))):
            verdict, after = "not_evaluated", files
            finding = (
                f"{listed(changed)} changed while it ran. Run it again; if the check itself writes there, "
                "have git ignore those files or leave them out of 'covers'"
            )
        is_about_index = done.asked_git or bool(_NAMES_THE_INDEX.search(self._command))
        if verdict == "pass" and staging and staging.variables and is_about_index and not done.asked_git:
            verdict = "not_evaluated"  # Its git ran without our variables, as in a container.
            finding = "it did not see what this command would stage. Run the commit as a command of its own"
        failures = kept_failures(done.failures, sample.mask)
        return Receipt(
            evaluator=name,
            command=sample.mask(self._command),
            exit_code=done.exit_code,
            started_at=started_at,
            seconds=round(time.monotonic() - started, 3),
            tests=done.tests,
            failures=failures,
            files=len(after),
            files_hash=combined_hash(after if verdict == "pass" else files),
            definition_hash=subject.definition_hash,
            fingerprint_hash=subject.fingerprint_hash,
            index_hash=index if is_about_index else "",
            verdict=verdict,
            reason=sample.mask(f"{finding}. {hint}".strip() + f"\n{failure_lines(failures) or done.output}".rstrip()),
        )

    def _coverage(self, sample: Sample, inputs: Sequence[str] | None = None, outputs: Sequence[str] = ()) -> Coverage:
        fresh = self._expect.fresh_files
        written = [
            *outputs,
            *self._policy.trace_copies,
            *fresh,
            *(os.path.normpath(f"{self._spec.cwd}/{name}") for name in fresh if self._spec.cwd),
        ]
        if inputs is not None and self._spec.covers is None:
            return NamedFiles(str(sample.root), self._policy, inputs, written)
        return Coverage(str(sample.root), self._policy, self._spec.covers, written)

    def _covered(self, coverage: Coverage) -> Digests:
        try:
            files = coverage.digests()
        except OSError as error:
            raise CannotEvaluate(
                f"{error.filename} cannot be read ({error.strerror}). Leave it out of 'covers'."
            ) from None
        if not files and self._spec.covers is not None:
            raise CannotEvaluate(
                f"{self._spec.at.of('covers')}: 'covers' of {self._spec.id} matches no file under {coverage.root}, "
                "so a pass would prove nothing. Correct the globs."
            )
        return files

    def _subject(self, sample: Sample, files: Digests) -> Subject:
        cwd, given = self._cwd(sample), self._spec.fingerprint
        scripts = {
            name: digest
            for name, digest in scripts_of(self._command, cwd).items()
            if relative_to(os.path.normpath(os.path.join(cwd, name)), str(sample.root)) not in files
        }
        variables = [sample.environ.get(name) for name in given.variables] if given else []
        outputs = [self._output_of(command, cwd, sample) for command in given.commands] if given else []
        definition = fingerprint([to_plain(self._spec), scripts])
        return Subject(combined_hash(files), definition, fingerprint([variables, outputs]))

    def _output_of(self, command: str, cwd: str, sample: Sample) -> str:
        with self._sandbox(sample, None, {}) as sandbox:
            timeout = _time_left(_FINGERPRINT_SECONDS, sample)
            done = run_shell(command, cwd, (sandbox or sample).environ, timeout, sandbox)
        if done.exit_code != 0:
            raise CannotEvaluate(f"The fingerprint of {self._spec.id}, `{command}`, {done.failure()}")
        return done.stdout

    @contextlib.contextmanager
    def _sandbox(self, sample: Sample, path: str | None, staging: Mapping[str, str]) -> Iterator[Sandbox | None]:
        try:
            yield sandbox_of(self._spec, self._policy, sample, path, staging)
        except SandboxError as error:
            raise CannotEvaluate(
                f"{self._spec.id} runs the agent's code, and cannot be confined as the agent is: {error}. "
                "A person can let it run with their own rights by putting `sandbox: false` in harness.yaml."
            ) from None

    def _cwd(self, sample: Sample) -> str:
        cwd = os.path.normpath(os.path.join(sample.root, self._spec.cwd or ""))
        if not os.path.isdir(cwd):
            raise CannotEvaluate(f"{self._spec.at.of('cwd')}: {self._spec.id} runs in {cwd}, which does not exist.")
        return cwd

    def _is_trial(self, sample: Sample) -> bool:
        return sample.root != self._policy.root and any(record.trial for record in sample.records())

    def _why_no_receipt(self, subject: Subject, receipts: Receipts) -> str:
        last = receipts.latest()
        if last is None:
            return f"{self._spec.id} has never run."
        if last.files_hash != subject.files_hash:
            cause = "the files that it covers have"
        else:
            cause = "its definition has" if last.definition_hash != subject.definition_hash else "its fingerprint has"
        return f"The receipt of {self._spec.id} is stale: {cause} changed since it ran."

    @contextlib.contextmanager
    def _turn(self, sample: Sample) -> Iterator[bool]:
        """One execution at a time in a project. Yields whether another came first."""
        has_waited = False
        while True:
            with contextlib.ExitStack() as stack:
                name = f"check-{fingerprint([self._spec.id, str(sample.root)])}"
                try:
                    is_ours = stack.enter_context(self._store.exclusive(name, wait=False))
                except (OSError, StoreError):  # A sandbox keeps us from the store. Taking turns only saves work.
                    is_ours = True
                if is_ours:
                    yield has_waited
                    return
            if _time_left(None, sample) == 0:
                raise CannotEvaluate(f"{self._spec.id} is still running for another request. Try again when it ends.")
            has_waited = True
            time.sleep(_POLL_SECONDS)


def _worst_of(verdicts: list[Verdict]) -> Verdict:
    return next(verdict for verdict in verdicts if verdict.verdict == worst(verdicts))


def _time_left(limit: float | None, sample: Sample) -> float | None:
    if sample.deadline is None:
        return limit
    left = max(put_off(sample.deadline) - time.monotonic() - _SECONDS_TO_ANSWER, 0)
    return left if limit is None else min(limit, left)
