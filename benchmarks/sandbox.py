"""What the sandbox adds to one command of a trial.

python benchmarks/sandbox.py
"""

import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from goppi import Harness
from goppi.core.sandboxing import SandboxTerms
from goppi.suites import workdirs
from goppi.system.process_scopes import ProcessOwner, ProcessScope
from goppi.system.processes import run_process
from goppi.system.sandbox import trial_sandbox

ROUNDS = 200
COMMAND = ["bash", "-c", "true"]


def milliseconds(ways: dict[str, Callable[[], object]]) -> dict[str, list[float]]:
    """In turns, so that a busy moment costs each the same."""
    taken: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(ROUNDS):
        for name, way in ways.items():
            began = time.perf_counter()
            way()
            taken[name].append((time.perf_counter() - began) * 1000)
    return taken


def main(project: str, workdir: str) -> None:
    Path(project, "agent-harness").mkdir()
    policy = Harness.load(Path(project, "agent-harness"), trust=False).engine.policy

    def confined(terms: SandboxTerms) -> object:
        return trial_sandbox(terms, policy, workdir, os.environ).run(COMMAND, workdir, 60)

    def started(program: str) -> object:
        return run_process([program, *COMMAND[1:]], cwd=workdir, environ=os.environ, timeout=60)

    owner = ProcessOwner("benchmark")
    with ProcessScope(owner), trial_sandbox(SandboxTerms(), policy, workdir, os.environ).as_shell() as shell:
        taken = milliseconds(
            {
                "unconfined": lambda: started("bash"),
                "the runner's shell, a check": lambda: confined(SandboxTerms()),
                "the same with no network": lambda: confined(SandboxTerms(network=False)),
                "a host's shell wrapper": lambda: started(shell),
            }
        )
    owner.close()
    plain = statistics.median(taken["unconfined"])
    for name, times in taken.items():
        median = statistics.median(times)
        print(f"{name:30} median {median:5.1f} ms, which adds {median - plain:5.1f} ms; least {min(times):5.1f} ms")


if __name__ == "__main__":
    folder = workdirs.create(workdirs.scratch_folder())
    try:
        with tempfile.TemporaryDirectory() as scratch:
            main(scratch, folder)
    finally:
        workdirs.remove(folder)
