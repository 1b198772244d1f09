"""Runs an audit and gathers its report."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from goppi.audit import adoption, permission_checks, subagents, tool_sources
from goppi.audit.adoption import Adoption, AgentCoverage
from goppi.audit.checklist import Point, checklist, setup_findings
from goppi.audit.findings import RANK, Finding, finding
from goppi.audit.mcp_server import list_server_tools
from goppi.audit.scanning import Scanner
from goppi.audit.sessions import SessionReport, audit_sessions, is_transcript
from goppi.audit.setup import AuditedSetup
from goppi.audit.skill_rules import RuleMatcher, SkillRule, unbacked, unbacked_instructions
from goppi.audit.tool_checks import DEFAULT_MAX_PARAMETERS, design_findings
from goppi.core.errors import ConfigError, GoppiError, Location, Problem, UsageError
from goppi.core.masking import Masker
from goppi.core.policy import Policy
from goppi.core.tiers import Tier
from goppi.drafting.instructions import instruction_files
from goppi.hosts.inventory import Inventory
from goppi.hosts.registry import HOSTS
from goppi.runs.stats import Stats, collect_stats
from goppi.store.local import LocalStore
from goppi.store.opening import open_store
from goppi.workspace.loading import load_policy
from goppi.workspace.places import Place, locate
from goppi.workspace.untrusted import unfetched_packs

SERVER_TIMEOUT = 60.0


class AgentReport(Struct, kw_only=True):
    total: int
    with_hooks: int
    """Those whose frontmatter declares hooks, active or not."""
    invalid_yaml: int
    not_loaded: int
    """Those of `total` that the host ignores."""
    uncovered: list[str]
    """Those with no check of their own, the riskiest first."""
    items: list[AgentCoverage]


class SkillReport(Struct, kw_only=True):
    total: int
    with_hooks: int
    rules: list[SkillRule]


class InstructionReport(Struct, kw_only=True):
    files: list[str]
    rules: list[SkillRule]


class ToolReport(Struct, kw_only=True):
    total: int
    tiers: dict[str, Tier]


class Audit(Struct, kw_only=True):
    path: str
    workspace: str | None
    agents: AgentReport
    skills: SkillReport
    instructions: InstructionReport
    sessions: SessionReport
    tools: ToolReport
    adoption: dict[str, Adoption]
    checklist: list[Point]
    findings: list[Finding]
    """The most urgent first."""
    unreadable: list[Problem]


def run_audit(
    path: Path,
    *,
    workspace: str | Path | None = None,
    tool_lists: Sequence[Path] = (),
    servers: Sequence[str] = (),
    max_parameters: int = DEFAULT_MAX_PARAMETERS,
    environ: Mapping[str, str] = os.environ,
) -> Audit:
    """`servers` are commands that the user gave. They are the only ones that are ever started."""
    if not path.exists():
        raise UsageError(f"There is nothing at {path}. Name a project, a home directory, a folder or a file.")
    path, scanner = path.resolve(), Scanner(environ)
    inventory = scanner.inventory if is_transcript(path) else scanner.take_inventory(path, tool_lists)
    _add_server_tools(servers, environ, inventory)
    setup = _with_workspace(scanner, path, workspace, environ)

    matcher = RuleMatcher(setup.policy, [hook for each in inventory.settings for hook in each.hooks])
    rules = [rule for skill in inventory.skills for rule in matcher.rules_of(skill)]
    instructions = _instructions(path, inventory, matcher)
    sessions, calls = SessionReport(), list[Finding]()
    if not (inventory.agents or inventory.skills or inventory.tools or instructions.files or path == scanner.home):
        sessions, calls = audit_sessions(path, setup.applied_policy, environ, inventory.unreadable)
    agents = sorted((adoption.coverage_of(agent, setup) for agent in inventory.agents), key=lambda each: -each.risk)
    risk = {agent.file: agent.risk for agent in agents}
    findings = [*(finding(*each) for each in inventory.remarks), *_findings(setup, max_parameters), *unbacked(rules)]
    findings += [*unbacked_instructions(instructions.rules), *calls]
    findings.sort(key=lambda each: (RANK[each.code], -risk.get(each.file, 0)))
    mask = Masker(environ).text
    for each in findings:
        each.message, each.subject = mask(each.message), mask(each.subject)
    for rule in (*rules, *instructions.rules):
        rule.text = mask(rule.text)
    return Audit(
        path=str(path),
        workspace=str(setup.policy.folder) if setup.policy else None,
        agents=AgentReport(
            total=len(agents),
            with_hooks=sum(agent.hooks > 0 for agent in agents),
            invalid_yaml=sum(each.code == "invalid_yaml" and each.file in risk for each in findings),
            not_loaded=sum(each.code == "not_loaded" and each.file in risk for each in findings),
            uncovered=[agent.name for agent in agents if not agent.is_gated],
            items=agents,
        ),
        skills=SkillReport(
            total=len(inventory.skills), with_hooks=sum(bool(skill.hooks) for skill in inventory.skills), rules=rules
        ),
        instructions=instructions,
        sessions=sessions,
        tools=ToolReport(total=len(setup.tools), tiers={tool.name: setup.tier_of(tool.name) for tool in setup.tools}),
        adoption=adoption.adoption_of(agents, setup),
        checklist=checklist(setup, findings),
        findings=findings,
        unreadable=inventory.unreadable,
    )


def _instructions(path: Path, inventory: Inventory, matcher: RuleMatcher) -> InstructionReport:
    """A link to a file that is listed already is left out."""
    report, files = InstructionReport(files=[], rules=[]), dict[Path, Path]()
    for file in sorted({*inventory.instructions, *instruction_files(path)}, key=lambda each: (each.is_symlink(), each)):
        files.setdefault(file.resolve(), file)
    for file in files.values():
        try:
            report.rules += matcher.rules_in(file)
            report.files.append(str(file))
        except ConfigError as error:
            inventory.unreadable += error.problems
    return report


def _add_server_tools(commands: Sequence[str], environ: Mapping[str, str], inventory: Inventory) -> None:
    for command in commands:
        at = Location(Masker(environ).text(command))
        try:
            listed = list_server_tools(command, environ, SERVER_TIMEOUT)
        except UsageError as error:
            inventory.unreadable.append(at.problem(Masker(environ).text(str(error))))
        else:
            tool_sources.add_mcp_tools(listed, lambda _, at=at: at, inventory)  # type: ignore[misc]


def _with_workspace(scanner: Scanner, path: Path, named: str | Path | None, environ: Mapping[str, str]) -> AuditedSetup:
    inventory = scanner.inventory
    inside = min(inventory.workspaces, key=lambda folder: len(folder.parts), default=None)
    place = locate(named, environ=environ) if named else locate(inside, path if path.is_dir() else path.parent, environ)
    policy = load_policy(place, hosts=HOSTS, as_written=True, environ=environ)
    stats = None
    if place.is_project:
        if not place.folder.is_relative_to(path):
            scanner.scan(place.folder)
        inventory.unreadable += [problem for problem in policy.errors if problem not in inventory.unreadable]
        inventory.unreadable += unfetched_packs(policy.problems)
        try:
            stats = _recorded(place, policy, environ)
        except (GoppiError, OSError) as error:
            inventory.unreadable.append(Problem(str(place.runs), 0, f"the runs cannot be read. {error}"))
    return AuditedSetup(inventory, policy, place.is_project, stats)


def _recorded(place: Place, policy: Policy, environ: Mapping[str, str]) -> Stats | None:
    if policy.settings.store not in (None, "local"):
        # Only a project that the user trusts may name an address to connect to.
        if (as_trusted := load_policy(place, hosts=HOSTS, environ=environ)).settings.store not in (None, "local"):
            return collect_stats(open_store(as_trusted, environ), policy.folder)
    return collect_stats(LocalStore(place.runs), policy.folder) if place.runs.is_dir() else None


def _findings(setup: AuditedSetup, max_parameters: int) -> Iterator[Finding]:
    inventory = setup.inventory
    for problem in inventory.unreadable:
        cause, _, fix = problem.message.partition(". ")
        at, name = Location(problem.file, problem.line), os.path.basename(problem.file)
        yield finding("unreadable", name, at, f"{name}: {cause.removesuffix('.')}.", fix or "Correct it or remove it.")
    for agent in setup.agents:
        yield from permission_checks.agent_findings(agent, setup)
    yield from permission_checks.approval_findings(setup)
    yield from design_findings(
        [tool for tool in setup.tools if setup.tier_of(tool.name) != "forbidden"], max_parameters
    )
    yield from subagents.naming_findings(setup.agents)
    yield from subagents.sharing_findings(setup)
    yield from subagents.trace_findings(setup)
    yield from adoption.hook_findings(setup)
    yield from setup_findings(setup)
    for name, at in inventory.servers.items():
        fix = "Give its command with --mcp, or a saved tool list with --mcp-tools."
        yield finding("server_not_inspected", name, at, f"The server {name} is configured, and was not started.", fix)
