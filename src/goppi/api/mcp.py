"""Runs the MCP gateway on this process's standard input and output."""

import os
import signal
import sys
from collections.abc import Sequence
from typing import BinaryIO

from msgspec import structs

from goppi.adapters.mcp.gateway import Gateway
from goppi.api.harness import Harness
from goppi.calls.run import Run
from goppi.core.errors import GoppiError, ProviderError
from goppi.system.streams import protected_stdout


def serve(harness: Harness, command: Sequence[str], run_id: str | None = None, skill_id: str | None = None) -> None:
    """One session is one run. Raises `ProviderError` if the server is lost."""
    with protected_stdout() as replies:  # Whatever a custom hook prints must not reach the client.
        _serve(harness, command, replies, run_id, skill_id)


def _serve(
    harness: Harness, command: Sequence[str], replies: BinaryIO, run_id: str | None, skill_id: str | None
) -> None:
    run = harness.start_run(run_id, skill_id=skill_id)
    run.caller = structs.replace(run.caller, environ=dict(run.caller.environ))  # A copy is faster to search.
    print(f"goppi: run {run.run_id}, under the policy in {harness.policy.folder}", file=sys.stderr)

    def current_run() -> Run:
        nonlocal harness
        if not run.joined:
            harness = harness.refreshed()
            run.engine = harness.engine
        return run

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # It is how many clients say goodbye.
    failure = None
    try:
        # Not `sys.stdin`, whose lock a thread that is still reading would hold while Python exits.
        if lost := Gateway(command, replies, current_run).serve(os.fdopen(os.dup(0), "rb")):
            raise ProviderError(lost)
    except GoppiError as error:
        failure = str(error)
        raise
    finally:
        if not run.joined:
            run.end("error" if failure else None, failure)
