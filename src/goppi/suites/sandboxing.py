"""Says what a suite confines, and proves that its sandbox holds before anything is spent."""

import os
import shlex
from collections.abc import Callable, Collection
from pathlib import Path

from msgspec import structs

from goppi.core.errors import ConfigError, Problem, UsageError
from goppi.core.patterns import name_matcher
from goppi.core.policy import Policy
from goppi.core.sandboxing import SandboxTerms
from goppi.hosts.runtime import HostRuntime
from goppi.runtimes.runtime import Runtime
from goppi.suites import workdirs
from goppi.suites.cases import ReadyCase
from goppi.suites.frozen import evaluators_of
from goppi.suites.plan import SuiteOptions
from goppi.suites.results import SandboxUse
from goppi.system.processes import Finished
from goppi.system.sandbox import Sandbox, left_open, located, trial_sandbox
from goppi.system.toolchains import home_of

_COMMANDS, _CHECKS, _SETUP, _AGENT = "commands", "checks", "setup", "agent"


def terms_of(case: ReadyCase, options: SuiteOptions) -> SandboxTerms:
    terms = case.sandbox
    if recordings := options.recordings:
        terms = structs.replace(terms, hidden=[*terms.hidden, recordings])
    return structs.replace(terms, enabled=False) if options.no_sandbox else terms


def confines_commands(runtime: Runtime) -> bool:
    return runtime.confinement is not None if isinstance(runtime, HostRuntime) else runtime.capabilities.calls_the_model


def sandbox_use(
    policy: Policy, cases: Collection[ReadyCase], runtime: Runtime | None, options: SuiteOptions
) -> SandboxUse:
    """With no `runtime`, that of grading again."""
    parts = [_COMMANDS] * bool(runtime and _runs_commands(runtime, policy, cases))
    parts += [_SETUP] * any(case.spec.setup for case in cases)
    parts += [_CHECKS] * any(spec.run for spec in evaluators_of(policy, cases))
    if options.no_sandbox or (policy.settings.sandbox and not policy.settings.sandbox.enabled):
        return SandboxUse(not_confined=tuple(parts), is_off=bool(parts))
    if isinstance(runtime, HostRuntime) and runtime.confinement is None:
        confined, not_confined = parts[1:], [_COMMANDS]
    else:
        is_users_program = runtime is not None and not runtime.capabilities.sees_every_call
        confined, not_confined = parts, [_AGENT] * (is_users_program and bool(parts))
    by_host = runtime.confinement.left_open if isinstance(runtime, HostRuntime) and runtime.confinement else ()
    gaps = dict.fromkeys((*left_open(), *by_host) if confined else ())
    return SandboxUse(confined=tuple(confined), not_confined=tuple(not_confined), left_open=tuple(gaps))


def _runs_commands(runtime: Runtime, policy: Policy, cases: Collection[ReadyCase]) -> bool:
    if not runtime.capabilities.calls_the_model:
        return isinstance(runtime, HostRuntime)
    names = ["shell", *(policy.tools["shell"].groups if "shell" in policy.tools else ())]
    skills = [policy.skills.get(skill_id or "") for skill_id in {case.skill_id for case in cases}]
    offers = [skill.tools if skill else None for skill in skills]
    offers += [each.tools for each in policy.settings.subagents.values()]
    return any(tools is None or any(map(name_matcher(tools), names)) for tools in offers)


def require_sandbox(
    policy: Policy, cases: Collection[ReadyCase], runtime: Runtime | None, options: SuiteOptions
) -> list[Problem]:
    """Raises `UsageError` unless what the suite would confine can be confined. Returns warnings."""
    use = sandbox_use(policy, cases, runtime, options)
    if use.confined:
        _require_paths(policy, cases)
        _prove(policy, "here", lambda sandbox, script: sandbox.run(["/bin/sh", "-c", script], sandbox.write[0], 60))
    if not isinstance(runtime, HostRuntime) or use.is_off:
        return []
    if runtime.confinement is None:
        message = f"The commands of {runtime.name} cannot be confined. They have your rights, and can read fixtures."
        return [Problem(str(policy.folder), 0, message, "warning")]
    _prove(policy, f"in {runtime.name}", runtime.confinement(runtime).run)
    return []


def _require_paths(policy: Policy, cases: Collection[ReadyCase]) -> None:
    root, home = str(policy.root), home_of(os.environ)
    for case in cases:
        for path in (*case.sandbox.read, *case.sandbox.write):
            if not os.path.exists(located(path, root, home)):
                specs = [each for each in (case.spec.sandbox, policy.settings.sandbox) if each]
                at = next((each.at for each in specs if path in (*each.read, *each.write)), case.spec.at)
                raise ConfigError([at.problem(f"'{path}' under 'sandbox' does not exist. Create it, or remove it.")])


def _prove(policy: Policy, where: str, run: Callable[[Sandbox, str], Finished]) -> None:
    scratch = workdirs.scratch_folder()
    workdir, other = workdirs.create(scratch), workdirs.create(scratch)
    try:
        Path(other, "answer").write_text("secret")
        read, write = shlex.quote(f"{other}/answer"), shlex.quote(f"{other}/made")
        done = run(
            trial_sandbox(SandboxTerms(), policy, workdir, os.environ), f"cat {read} >seen; echo >{write}; echo >ran"
        )
        if not Path(workdir, "ran").exists():
            fault = f"a command cannot run in it: it {done.failure()}"
        elif Path(workdir, "seen").read_text():
            fault = "a command in it could read another trial's files"
        elif Path(other, "made").exists():
            fault = "a command in it could write outside its folder"
        else:
            return
    except OSError as error:
        fault = str(error)
    finally:
        workdirs.remove(workdir)
        workdirs.remove(other)
    raise UsageError(
        f"The sandbox does not hold {where} ({fault}), so no trial was started. "
        "To run the agent's code with your own rights, as in a container that you throw away, add --no-sandbox."
    )
