"""Lints the design of tools: boundaries, catch-alls, look-alike names, vague words and long parameter lists."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from goppi.audit import wording
from goppi.audit.findings import Finding, finding
from goppi.core.wording import some
from goppi.hosts.inventory import ToolDefinition

DEFAULT_MAX_PARAMETERS = 5


def design_findings(tools: Sequence[ToolDefinition], max_parameters: int) -> Iterator[Finding]:
    names = {tool.name for tool in tools}
    for tool in tools:
        yield from _name_and_parameters(tool, max_parameters)
        if tool.description is not None:
            yield from _description(tool, tool.description, names)
    yield from _look_alikes(tools)


def _name_and_parameters(tool: ToolDefinition, max_parameters: int) -> Iterator[Finding]:
    if wording.is_catch_all(tool.bare_name, tool.description or ""):
        message = f"{tool.name} fits any request, so an agent calls it first and decides later."
        fix = "Split it into tools that are named for one job each, such as find_order_by_number."
        yield finding("catch_all_tool", tool.name, tool.at, message, fix)
    if len(tool.parameters) > max_parameters:
        message = f"{tool.name} takes {len(tool.parameters)} parameters, and each is a chance to fill one in wrongly."
        fix = f"Keep at most {max_parameters} that need the agent's judgement, and put the defaults inside the tool."
        yield finding("too_many_parameters", tool.name, tool.at, message, fix)


def _description(tool: ToolDefinition, description: str, names: set[str]) -> Iterator[Finding]:
    if wording.is_vague(description, tool.bare_name):
        said = f"is described only as '{description.strip()[:80]}'" if description.strip() else "has no description"
        fix = "Say what it takes, what it returns and when to pick it."
        yield finding("vague_description", tool.name, tool.at, f"{tool.name} {said}.", fix)
    if not wording.draws_boundary(description, tool.bare_name, names):
        fix = "Add a sentence such as 'Not for date ranges; use search_orders for those.'"
        yield finding("no_boundary", tool.name, tool.at, f"{tool.name} does not say what it is not for.", fix)
    if wording.leaves_retries_to_agent(description):
        message = f"{tool.name} asks the agent to try again after an error."
        fix = "Retry with back-off inside the tool, and report only the final failure."
        yield finding("agent_retries", tool.name, tool.at, message, fix)


def _look_alikes(tools: Sequence[ToolDefinition]) -> Iterator[Finding]:
    by_meaning: dict[frozenset[str], dict[str, ToolDefinition]] = defaultdict(dict)
    for tool in tools:
        by_meaning[wording.name_meaning(tool.bare_name)][tool.name] = tool
    for meaning, alike in by_meaning.items():
        # `read_text_file` is easily taken for `read_file`, unless their descriptions set them apart.
        described = next(iter(alike.values())).description or ""
        plainer = [
            name
            for word in (sorted(meaning) if len(meaning) > 2 else ())
            for name, tool in by_meaning.get(meaning - {word}, {}).items()
            if wording.describe_alike(described, tool.description or "")
        ]
        if len(names := [*alike, *plainer]) > 1:
            message = f"{some(names, 4)} read alike, so an agent may alternate between them."
            fix = "Merge them, or rename them so that each name says what sets it apart."
            yield finding("similar_names", ", ".join(names), alike[names[0]].at, message, fix)
