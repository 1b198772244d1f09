"""Runs a check's command once, and decides whether what happened is a pass."""

import glob
import os
import re
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec import Struct, structs

from goppi.core.expectations import CommandExpectations
from goppi.core.patterns import is_within
from goppi.core.text import open_shell_quote
from goppi.core.verdicts import VerdictName
from goppi.evaluators.command_counts import Counts, counts_in_output, counts_in_reports, without_terminal_codes
from goppi.evaluators.command_failures import failures_in
from goppi.files.digests import signature
from goppi.system.code import POLICY_CODE_VARIABLE
from goppi.system.processes import MAX_JUDGED_BYTES, Finished, run_process
from goppi.system.sandbox import Sandbox

_SHOWN_OUTPUT = 2000
_CLOCK_SLACK_SECONDS = 2
_CANNOT_START = (126, 127)
_PLACEHOLDER = re.compile(r"\\.|(?<!\$)\{(path|report)\}", re.DOTALL)


class CommandRun(Struct, frozen=True):
    exit_code: int | None
    tests: Counts | None
    verdict: VerdictName
    finding: str
    output: str
    asked_git: bool = False
    """About the project's own repository, so that its result may depend on the index."""
    failures: dict[str, str] = {}
    """A message for each test that failed, where the runner names them."""


def run_shell(
    command: str, cwd: str, environ: Mapping[str, str], timeout: float | None, sandbox: Sandbox | None = None
) -> Finished:
    """A failure counts wherever it is in a pipe, and on whichever line of a script."""
    options = "-eo" if "\n" in command.strip() else "-o"
    arguments = ["bash", options, "pipefail", "-c", command]
    environ = {"PATH": os.defpath, **environ}
    if sandbox:
        return structs.replace(sandbox, environ=environ).run(arguments, cwd, timeout, MAX_JUDGED_BYTES)
    return run_process(
        arguments, cwd=cwd, environ=environ, timeout=timeout, merge_stderr=True, most_bytes=MAX_JUDGED_BYTES
    )


def _with_variables(command: str) -> str:
    """The placeholders become variables, quoted to suit their place, so a file's name is never read as shell code."""

    def replace(match: re.Match[str]) -> str:
        if not match[1]:
            return match[0]
        variable, quote = f"${{GOPPI_{match[1].upper()}}}", open_shell_quote(command[: match.start()])
        return variable if quote == '"' else f'{quote}"{variable}"{quote}'

    return _PLACEHOLDER.sub(replace, command)


def execute(
    command: str,
    expect: CommandExpectations,
    *,
    root: str,
    cwd: str,
    environ: Mapping[str, str],
    timeout: float | None,
    path: str | None,
    sandbox: Sandbox | None = None,
) -> CommandRun:
    outputs = _Outputs(expect.fresh_files, (root, cwd))
    with tempfile.TemporaryDirectory(prefix="goppi-check-", dir=sandbox.temporary if sandbox else None) as scratch:
        report = Path(scratch, "report.xml")
        variables = {**environ, "GOPPI_REPORT": str(report), "GOPPI_PATH": path or "", POLICY_CODE_VARIABLE: "1"}
        # Python trusts a .pyc whose source has the same size and second, so a quick edit could pass on old code.
        variables.setdefault("PYTHONDONTWRITEBYTECODE", "1")
        git_log = Path(scratch, "git.log")
        variables |= {"GIT_TRACE2": str(git_log), "GIT_TRACE2_BRIEF": "1"}
        done = run_shell(_with_variables(command), cwd, variables, timeout, sandbox)
        asked_git = _worked_in(root, git_log)
        output = without_terminal_codes(done.stdout)
        if done.exit_code is None:
            finding = f"it did not finish in {round(timeout or 0, 1):g} s and was ended"
            return CommandRun(None, None, "not_evaluated", finding, _end(output))
        if done.exit_code in _CANNOT_START:
            finding = f"a program in it could not be started (exit code {done.exit_code})"
            return CommandRun(done.exit_code, None, "not_evaluated", finding, _end(output))
        reports = sorted(report.rglob("*.xml")) if report.is_dir() else [report] * report.exists()
        fresh_xml = [Path(name) for name in outputs.fresh() if name.endswith(".xml")]
        tests, fault = _count(reports, fresh_xml, output)
        failures = failures_in(reports or fresh_xml, output) if tests and (tests.failed or done.exit_code) else {}
    if "{report}" in command and not reports:
        fault = "it wrote no report to {report}, so its tests cannot have run"
    if done.exit_code:
        fault = f"it exited with {done.exit_code}" + (f" ({tests})" if tests else "")
    is_read = expect.output_matches or expect.output_not_matches or not reports
    if done.is_cut and is_read and not fault:
        finding = f"it printed more than {MAX_JUDGED_BYTES >> 20} MiB, which goppi does not read. Have it print less"
        return CommandRun(done.exit_code, None, "not_evaluated", finding, _end(output))
    fault = fault or _fault_in_tests(tests, expect.min_tests) or _fault_in_output(output, expect) or outputs.fault()
    if fault:
        return CommandRun(done.exit_code, tests, "major_fail", fault, _end(output), asked_git, failures)
    return CommandRun(0, tests, "pass", str(tests or "exit code 0"), "", asked_git)


def _worked_in(root: str, git_log: Path) -> bool:
    lines = git_log.read_bytes().splitlines() if git_log.exists() else []
    worktrees = {os.fsdecode(line.removeprefix(b"worktree ")) for line in lines if line.startswith(b"worktree /")}
    return any(is_within(root, worktree) for worktree in worktrees)


def _count(reports: list[Path], fresh_xml: list[Path], output: str) -> tuple[Counts | None, str | None]:
    try:
        tests = counts_in_reports(reports)
        if reports and tests is None:
            return None, "what it wrote to {report} is not a JUnit report"
        return tests or counts_in_reports(fresh_xml) or counts_in_output(output), None
    except ValueError as error:
        return None, str(error)


def _fault_in_tests(tests: Counts | None, minimum: int | None) -> str | None:
    if tests is None:
        advice = "Have it write a JUnit report to {report}"
        return f"it exited with 0, but nothing shows that any test ran. {advice}" if minimum else None
    if tests.failed:
        return f"it exited with 0, but tests failed ({tests})"
    if tests.passed >= (1 if minimum is None else minimum):
        return None
    if tests.passed:
        return f"only {tests.passed} of the required {minimum} tests ran ({tests})"
    return f"it exited with 0, but {f'all {tests.skipped} tests were skipped' if tests.skipped else 'no tests ran'}"


def _fault_in_output(output: str, expect: CommandExpectations) -> str | None:
    for pattern in expect.output_not_matches:
        if (line := pattern.line_in(output)) is not None:
            return f"it exited with 0, but its output matches '{pattern.source}' on line {line}"
    for pattern in expect.output_matches:
        if not pattern.found_in(output):
            return f"it exited with 0, but its output does not match '{pattern.source}'"
    return None


def _end(output: str) -> str:
    """Whole lines only, so that no secret is cut where masking would no longer know it."""
    output = output.strip()
    return output if len(output) <= _SHOWN_OUTPUT else "…\n" + output[-_SHOWN_OUTPUT:].partition("\n")[2]


class _Outputs:
    """Watches the files that the command must write."""

    def __init__(self, globs: Sequence[str], folders: Sequence[str]) -> None:
        self._globs, self._folders = globs, folders
        self._started = time.time()
        self._before = {name: signature(os.stat(name)) for pattern in globs for name in self._matches(pattern)}

    def fresh(self) -> list[str]:
        return [name for pattern in self._globs for name in self._matches(pattern) if self._is_fresh(name)]

    def fault(self) -> str | None:
        for pattern in self._globs:
            if not (names := self._matches(pattern)):
                return f"it did not write {pattern}"
            if stale := [name for name in names if not self._is_fresh(name)]:
                return f"{os.path.relpath(stale[0], self._folders[0])} is older than this run, which did not write it"
        return None

    def _matches(self, pattern: str) -> list[str]:
        found = (
            os.path.normpath(os.path.join(folder, name))
            for folder in self._folders
            for name in glob.glob(pattern, root_dir=folder, recursive=True)
        )
        return sorted(set(filter(os.path.isfile, found)))

    def _is_fresh(self, name: str) -> bool:
        status = os.stat(name)
        return signature(status) != self._before.get(name) and status.st_mtime >= self._started - _CLOCK_SLACK_SECONDS
