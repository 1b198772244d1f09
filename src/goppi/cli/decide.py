import os
import sys
from collections.abc import Iterator
from typing import BinaryIO

import click

from goppi.calls.run import Run, invalid_event
from goppi.cli.common import BAD_USAGE, open_harness, print_problems
from goppi.core.errors import UsageError
from goppi.core.events import MAX_EVENT_BYTES, decode_event
from goppi.core.masking import encode
from goppi.system.streams import protected_stdout


@click.command()
@click.option("--json", is_flag=True, expose_value=False, hidden=True)
def command() -> None:
    """Read events as JSON Lines on stdin, and write one decision line for each.

    \b
    Example:
      echo '{"event": "pre_tool_use", "run_id": "r1", "tool_name": "shell",
             "arguments": {"command": "git push --force"}}' | tr -d '\\n' | goppi decide
    """
    harness = open_harness(trust=True, strict=False)
    print_problems(errors := harness.engine.errors, err=True)
    run_id = os.environ.get("GOPPI_RUN_ID")
    joined = Run(harness.engine, run_id, joined=True) if run_id else None
    with protected_stdout() as answers:
        for line in _lines(sys.stdin.buffer):
            harness = harness.refreshed()
            try:
                decision = harness.engine.decide(decode_event(line, run_id))
            except UsageError as error:
                decision = joined.refuse_unreadable(error) if joined else invalid_event(error, os.environ)
            answers.write(encode(decision) + b"\n")
            answers.flush()
    if errors and harness.engine.errors:
        raise SystemExit(BAD_USAGE)


def _lines(stream: BinaryIO) -> Iterator[bytes]:
    """Of a line past the limit, only enough is kept to refuse it."""
    while line := stream.readline(MAX_EVENT_BYTES + 1):
        rest = line
        while len(line) > MAX_EVENT_BYTES and rest and not rest.endswith(b"\n"):
            rest = stream.readline(MAX_EVENT_BYTES)
        if line.strip():
            yield line
