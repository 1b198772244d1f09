"""What the person who reads a session has to know first."""

import hashlib

from msgspec import Struct

from goppi.controls.oracle import OracleControl
from goppi.controls.protect import standing_changes
from goppi.core.decisions import TESTS_WEAKENED
from goppi.core.tickets import FailedNotice
from goppi.engine.engine import Engine
from goppi.engine.notifications import failed_notices
from goppi.runs.report import RunReport


class ProtectedFile(Struct):
    path: str
    name: str
    digest: str
    """Of the change as it stands, so that a later one is not accepted unseen."""


class Concerns(Struct):
    protected: list[ProtectedFile]
    weakened: list[str]
    assertions: list[str]
    notices: list[FailedNotice]
    tests_digest: str | None
    """Of the changes to the tests that a person can accept now."""


def concerns_of(engine: Engine, run: RunReport) -> Concerns:
    verdicts = [check.verdict for check in run.checks if check.verdict and check.verdict.evidence]
    weakened = (
        line for each in verdicts if each.code == TESTS_WEAKENED for line in _evidence(each.evidence, "weakened")
    )
    assertions = (line for each in verdicts for line in _evidence(each.evidence, "assertions"))
    return Concerns(
        protected_files(engine, run.run_id or ""),
        list(dict.fromkeys(weakened)),
        list(dict.fromkeys(assertions)),
        failed_notices(engine.store, run.run_id),
        tests_digest(engine, run.run_id or ""),
    )


def protected_files(engine: Engine, run_id: str) -> list[ProtectedFile]:
    changes = standing_changes([binding.control for binding in engine.bindings], engine.state(run_id))
    return [
        ProtectedFile(path, each.name, hashlib.sha256(ascii((path, each.after)).encode()).hexdigest())
        for path, each in sorted({each.path: each for each in changes}.items())
    ]


def tests_digest(engine: Engine, run_id: str) -> str | None:
    """None while a protected file waits too, because accepting all of the tests would accept it unseen."""
    state = engine.state(run_id)
    gates = [each.control.gate for each in engine.bindings if isinstance(each.control, OracleControl)]
    lines = [line for gate in gates for line in gate.unaccepted(state)]
    if not lines or state.trial or protected_files(engine, run_id):
        return None
    return hashlib.sha256(ascii(lines).encode()).hexdigest()


def _evidence(evidence: dict[str, object] | None, name: str) -> list[str]:
    lines = (evidence or {}).get(name)
    return list(map(str, lines)) if isinstance(lines, list) else []
