"""Finds out whether installed hooks really work, by running the installed command as the host would."""

import json
import os
import shutil
import time
from collections.abc import Iterator

from msgspec import Struct, structs

from goppi.core.errors import ConfigError
from goppi.engine.engine import Engine
from goppi.hosts.coverage import HookReach, coverage
from goppi.hosts.installing import plan_install
from goppi.hosts.setup import DoctorNote, InstalledHook, Setup
from goppi.system.processes import Finished, run_process


class Diagnosis(Struct):
    host: str
    scope: str
    settings: str
    findings: list[DoctorNote]
    hooks: list[HookReach] = []

    @property
    def is_healthy(self) -> bool:
        return all(finding.status != "error" for finding in self.findings)


def diagnose(setup: Setup, engine: Engine) -> Diagnosis:
    """`engine` has the policy that the installed command applies."""
    target = setup.target
    diagnosis = Diagnosis(target.host.name, target.scope, str(setup.settings_file), [], list(coverage(engine, setup)))
    diagnosis.findings += [
        DoctorNote("policy", "error", str(each)) for each in engine.problems if each.severity == "error"
    ]
    try:
        hooks = setup.installed()
    except ConfigError as error:
        problem = error.problems[0]
        cause = problem.message.partition(" Nothing was changed.")[0]
        message = f"{setup.title} drops every hook in {structs.replace(problem, message=cause)}"
        diagnosis.findings.append(DoctorNote("settings", "error", message))
        return diagnosis
    if command := next((hook.command for hook in hooks if hook.event == setup.gates[0]), None):
        diagnosis.findings += [
            *_completeness(setup, hooks, command),
            *setup.diagnose(),
            *_self_test(setup, engine, command),
        ]
    else:
        message = f"No goppi hook sees tool calls. Run: {target.install_command}"
        diagnosis.findings.append(DoctorNote("installed", "error", message))
    return diagnosis


def _completeness(setup: Setup, hooks: list[InstalledHook], command: str) -> Iterator[DoctorNote]:
    target = setup.target
    fix = f"Run: {target.reinstall_command}"
    if not shutil.which(target.host.program, path=target.environ.get("PATH", "")):
        yield DoctorNote(
            "program", "warning", f"`{target.host.program}` is not on PATH, so {setup.title} itself was not asked."
        )
    if "-agent" in command.partition(" ")[0]:
        yield DoctorNote("installed", "warning", f"Only some agents have hooks, and the main thread has none. {fix}")
        return
    whole = [hook.event for hook in hooks if hook.is_whole]
    if missing := [event for event in setup.events if event not in whole]:
        yield DoctorNote("installed", "error", f"Hooks are missing or narrowed for {', '.join(missing)}. {fix}")
        return
    try:
        stale = [
            os.path.relpath(change.path, target.root) for change in plan_install(setup).changes if not change.is_private
        ]
    except ConfigError as error:
        yield DoctorNote("installed", "error", str(error))
        return
    if stale:
        yield DoctorNote("installed", "warning", f"Out of date: {', '.join(stale)}. {fix}")
    elif not (target.generated / "local" / "python.sh").exists():
        yield DoctorNote("installed", "warning", f"This checkout lacks the fast client, so each hook is slow. {fix}")
    else:
        yield DoctorNote(
            "installed", "ok", f"{len(whole)} events are hooked{', in observe mode' if target.observe else ''}."
        )


def _self_test(setup: Setup, engine: Engine, command: str) -> Iterator[DoctorNote]:
    host, root, run_id = setup.target.host, setup.target.root, f"doctor-{os.urandom(6).hex()}"
    environ = {name: value for name, value in setup.target.environ.items() if name != "GOPPI_RUN_ID"}
    environ |= {host.project_variable: str(root)} if host.project_variable else {}

    def send(given: bytes) -> Finished:
        return run_process(command, cwd=root, environ=environ, timeout=60, stdin=given)

    unreadable = send(b"")
    started = time.perf_counter()
    done = send(json.dumps(host.session.codec.harmless_call(run_id, str(root))).encode())
    milliseconds = (time.perf_counter() - started) * 1000
    is_recorded = any(record.event == "pre_tool_use" for record in engine.records(run_id))
    engine.store.remove_run(run_id)
    if done.exit_code != 0:
        yield DoctorNote("self-test", "error", f"The installed command {done.failure()}")
    elif done.stdout and not done.stdout.startswith("{"):
        yield DoctorNote("self-test", "error", f"The host would ignore answers, which start with: {done.stdout[:200]}")
    elif not is_recorded:
        yield DoctorNote(
            "self-test", "error", f"The installed command left no record. {done.stdout.strip()[:600]}".strip()
        )
    elif unreadable.exit_code != 2 and "so it is refused" not in unreadable.stdout:
        yield DoctorNote("self-test", "error", "The installed command lets a call through when its input is lost.")
    else:
        message = f"An event went through the installed command in {milliseconds:.0f} ms, and its record was read back."
        yield DoctorNote("self-test", "ok", message)
