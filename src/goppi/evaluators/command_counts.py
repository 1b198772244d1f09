"""How many tests a command ran, from its JUnit report or else from the summary that it printed."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec import Struct

_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_LABELLED = re.compile(
    r"^(\[[^\]\s]{1,99}\]:?|\S{1,99}(?: [\w:.-]{1,40})??:|[\w.-]{1,99} +\|)(?: |$)(.*)", re.MULTILINE
)


class Counts(Struct, frozen=True):
    passed: int = 0
    failed: int = 0
    skipped: int = 0

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(self.passed + other.passed, self.failed + other.failed, self.skipped + other.skipped)

    def __str__(self) -> str:
        return f"{self.passed} passed, {self.failed} failed, {self.skipped} skipped"


def _total(parts: Iterable[Counts | None]) -> Counts | None:
    found = [part for part in parts if part is not None]
    return sum(found, Counts()) if found else None


def counts_in_reports(paths: Iterable[Path]) -> Counts | None:
    """None if no file is a JUnit report. Raises `ValueError` for one that is cut short."""
    return _total(map(_counts_in_report, paths))


def _counts_in_report(path: Path) -> Counts | None:
    from xml.etree import ElementTree

    try:
        root = ElementTree.parse(path).getroot()
    except ElementTree.ParseError as error:
        raise ValueError(f"its report is not valid XML ({error})") from None
    if root.tag not in ("testsuites", "testsuite"):
        return None
    cases = list(root.iter("testcase"))
    failed = [case for case in cases if case.find("failure") is not None or case.find("error") is not None]
    skipped = sum(case.find("skipped") is not None or case.get("status") in ("notrun", "disabled") for case in cases)
    suites = [suite for suite in root.iter() if suite.tag.startswith("testsuite") and suite.find("testsuite") is None]

    def declared(*names: str) -> int:
        return sum(int(suite.get(name) or 0) for suite in suites for name in names)

    # A suite that could not start has an error and no test case.
    failures = max(len(failed), declared("failures", "errors"))
    total, skipped = (len(cases), skipped) if cases else (declared("tests"), declared("skipped"))
    return Counts(max(total - failures - skipped, 0), failures, skipped)


def counts_in_output(output: str) -> Counts | None:
    """None if the output holds no summary of a test runner that goppi knows."""
    text = without_terminal_codes(output)
    return _counts_in(text) or _total(map(_counts_in, labelled_outputs(text).values()))


def labelled_outputs(output: str) -> dict[str, str]:
    """What each package or container printed, where pnpm, turbo, Compose and the like put its name before each line."""
    lines = dict[str, list[str]]()
    for label, line in _LABELLED.findall(output):
        lines.setdefault(label.strip("[]:| "), []).append(line)
    return {label: "\n".join(each) + "\n" for label, each in sorted(lines.items()) if each[1:]}


def _counts_in(text: str) -> Counts | None:
    return _total([*_tallies(text), *_unittest(text), *_totals(text), _go(text) or _tap(text)])


def without_terminal_codes(text: str) -> str:
    return _TERMINAL_CODES.sub("", text).replace("\r\n", "\n")


_TALLY_LINE = re.compile(
    r"^(?:=+ )?(?:no tests ran|[1-9]\d* (?:x?passed|x?failed|skipped|deselected|warnings?|errors?)\b.{0,200})"
    r" in [\d.]+s"  # pytest
    r"|^test result: .*"  # cargo
    r"|^ *Tests:? +\d+ (?:passed|failed|skipped|todo|total).*|^No test(?:s| files) found.*"  # Jest, Vitest
    r"|^No tests were found.*"  # CTest
    r"|^\[INFO\] (?:No tests to run|Tests are skipped)\."  # Maven
    r"|^ +\d+ (?:passing \(\d+\w+\)|failing|pending)$",  # Mocha
    re.MULTILINE,
)
_TALLY = re.compile(
    r"(\d+) (?:(passed|passing|xpassed)|(failed|failing|errors?)|(skipped|pending|ignored|todo|xfailed))"
)


def _tallies(text: str) -> Iterator[Counts]:
    for line in _TALLY_LINE.findall(text):
        tallies = _TALLY.findall(line)
        passed, failed, skipped = (sum(int(tally[0]) for tally in tallies if tally[kind]) for kind in (1, 2, 3))
        yield Counts(passed, failed, skipped)


def _unittest(text: str) -> Iterator[Counts]:
    for total, ending in re.findall(r"^Ran (\d+) tests? in [\d.]+s\n+(.*)", text, re.MULTILINE):
        named = {name: int(count) for name, count in re.findall(r"[(,] ?([a-z ]+)=(\d+)", ending)}
        failed = named.get("failures", 0) + named.get("errors", 0) + named.get("unexpected successes", 0)
        skipped = named.get("skipped", 0)
        yield Counts(max(int(total) - failed - skipped, 0), failed, skipped)


_TOTAL_LINES = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        r"TESTS=(?P<total>\d+) PASS=\d+ FAIL=(?P<failed>\d+) SKIP=(?P<skipped>\d+)",  # cocotb
        r"% tests passed, (?P<failed>\d+) tests failed out of (?P<total>\d+)",  # CTest
        r"^(?P<total>\d+) examples?, (?P<failed>\d+) failures?(?:, (?P<skipped>\d+) pending)?"  # RSpec
        r"(?:, (?P<errors>\d+) errors? occurred)?",
        r"Tests run: (?P<total>\d+), Failures: (?P<failed>\d+), Errors: (?P<errors>\d+), "  # Maven
        r"Skipped: (?P<skipped>\d+)(?:, Flakes: \d+)?$",
        r"^[ℹ#] tests (?P<total>\d+)\n(?:[ℹ#] .*\n){0,3}?[ℹ#] fail (?P<failed>\d+)\n"  # Node
        r"[ℹ#] cancelled (?P<errors>\d+)\n[ℹ#] skipped (?P<skipped>\d+)\n[ℹ#] todo (?P<todo>\d+)",
    )
]


def _totals(text: str) -> Iterator[Counts]:
    for pattern in _TOTAL_LINES:
        for match in pattern.finditer(text):
            named = {name: int(count or 0) for name, count in match.groupdict().items()}
            failed, skipped = named["failed"] + named.get("errors", 0), named.get("skipped", 0) + named.get("todo", 0)
            yield Counts(max(named["total"] - failed - skipped, 0), failed, skipped)


def _go(text: str) -> Counts | None:
    """Without -v, go test reports packages and not tests."""
    packages = re.findall(r"^(ok  |FAIL|\?   )\t(.*)", text, re.MULTILINE)
    if not packages:
        return None
    tests = re.findall(r"^--- (PASS|FAIL|SKIP): ", text, re.MULTILINE)
    passing = sum(word == "ok  " and "[no tests to run]" not in rest for word, rest in packages)
    failed = tests.count("FAIL") or sum(word == "FAIL" for word, _ in packages)
    return Counts(tests.count("PASS") if "=== RUN" in text else passing, failed, tests.count("SKIP"))


def _tap(text: str) -> Counts | None:
    """Node's TAP has a line for a suite whose tests were all skipped, so there its own summary counts instead."""
    if not re.search(r"^1\.\.\d+( #.*)?$", text, re.MULTILINE) or "\n# cancelled " in text:
        return None
    lines = re.findall(r"^(not )?ok\b(.*)", text, re.MULTILINE)
    ran = [failed for failed, rest in lines if not re.search(r"# (skip|todo)", rest, re.IGNORECASE)]
    return Counts(ran.count(""), ran.count("not "), len(lines) - len(ran))
