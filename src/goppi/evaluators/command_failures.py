"""Which tests failed and why, from a JUnit report or else from what the runner printed."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

from goppi.core.text import one_line
from goppi.evaluators.command_counts import labelled_outputs

_MOST_SHOWN = 5
_MOST_KEPT = 100
_PYTEST = re.compile(r"^(?:FAILED|ERROR) (\S+\.py(?:::.*?)?)(?: - (.*))?$", re.MULTILINE)
_UNITTEST = re.compile(r"^(?:FAIL|ERROR): (\w+ \(.*)\n(?:.*\n)?-{70}\nTraceback.*\n(?: .*\n)*(.*)", re.MULTILINE)
_VITEST = re.compile(r"^ FAIL  (.+)\n(?=(?: FAIL .*\n)*(.*))", re.MULTILINE)
_JEST = re.compile(
    r"^FAIL (\S+)|^  ● (?!Console$)(.+)\n\n((?:(?!    >? *\d+ \||      at |  ●|\S).*\n){1,8})", re.MULTILINE
)
_CARGO = re.compile(
    r"^---- (.+) stdout ----\n(?:(?!----|failures:)(?!thread ).*\n)*(?:thread .*\n((?:.+\n){0,3}))?", re.MULTILINE
)
_GO = re.compile(r"^ *--- FAIL: (\S+) .*\n(?: +(\S+\.go:\d+: .*)|(panic: .*))?", re.MULTILINE)


def failures_in(reports: Iterable[Path], output: str) -> dict[str, str]:
    """A message for each name."""
    found = dict(each for report in reports for each in _in_report(report)) or dict(_in_output(output))
    found = found or {
        f"{label}: {name}": message
        for label, text in labelled_outputs(output).items()
        for name, message in _in_output(text)
    }
    return {name: " ".join(message.split()) for name, message in found.items()}


def kept_failures(failures: Mapping[str, str], mask: Callable[[str], str]) -> dict[str, str]:
    """Masked before they are cut, so that no part of a secret is left."""
    first = list(failures.items())[:_MOST_KEPT]
    return {one_line(mask(name), 160): one_line(mask(message), 160) for name, message in first}


def failure_lines(failures: Mapping[str, str], labels: Mapping[str, str] = {}) -> str:
    """In the order given."""
    lines = [f"- {name}{labels.get(name, '')}: {said}".removesuffix(": ") for name, said in failures.items()]
    return "\n".join(lines[:_MOST_SHOWN] + [f"- and {len(lines) - _MOST_SHOWN} more"] * (len(lines) > _MOST_SHOWN))


def _in_report(report: Path) -> Iterator[tuple[str, str]]:
    from xml.etree import ElementTree

    try:
        cases = ElementTree.parse(report).iter("testcase")
    except ElementTree.ParseError:
        return
    for case in cases:
        for fault in (*case.findall("failure"), *case.findall("error"))[:1]:
            name = "::".join(dict.fromkeys(filter(None, (case.get("classname"), case.get("name", "?")))))
            message, whole = fault.get("message", ""), (fault.text or "").strip()
            if message == "collection failure":
                message = "\n".join(re.findall(r"^E +(\w+(?:\.\w+)*: .*)", whole, re.MULTILINE)[-1:]) or message
            yield name, " ".join((message or whole).splitlines()[:2])


def _in_output(output: str) -> Iterator[tuple[str, str]]:
    for pattern in (_PYTEST, _UNITTEST, _VITEST):
        yield from pattern.findall(output)
    file = ""
    for named, test, message in _JEST.findall(output):
        file = named.removeprefix("./") or file
        yield from [(f"{file}::{test}", message)] if test else ()
    for name, message in _CARGO.findall(output):
        yield name, re.split(r"^(?:note:|stack backtrace:)", message, flags=re.MULTILINE)[0]
    tests = _GO.findall(output)
    parents = {name.rpartition("/")[0] for name, _, _ in tests}
    yield from ((name, message or panic) for name, message, panic in tests if message or name not in parents)
