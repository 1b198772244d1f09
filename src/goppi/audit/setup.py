"""The inventory together with the workspace and its traces: what each agent can do, and what stands in its way."""

import functools
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any

from goppi.audit import wording
from goppi.core.hooks import Hook
from goppi.core.policy import Policy
from goppi.core.settings import ToolSpec
from goppi.core.tiers import Tier, is_marked_destructive
from goppi.core.tool_verbs import irreversible_verb
from goppi.engine.tool_tiers import ToolTiers
from goppi.hosts.inventory import Agent, HostHook, Inventory, ToolDefinition
from goppi.hosts.registry import HOSTS
from goppi.runs.stats import Stats

if TYPE_CHECKING:
    from goppi.shell.analysis import ShellAnalyzer

PORTABLE_NAMES = {name: portable for host in HOSTS.values() for name, portable in host.auditor.tool_names.items()}
BUILT_IN_TOOLS = {name: spec for host in HOSTS.values() for name, spec in host.session.tools.items()}
SHELLS = frozenset(name for name, portable in PORTABLE_NAMES.items() if portable == "shell")
EDITORS = frozenset(name for name, portable in PORTABLE_NAMES.items() if portable in ("write_file", "edit_file"))
HOST_TOOLS = frozenset([*PORTABLE_NAMES, *BUILT_IN_TOOLS])

# A rule such as `git *` names nothing harmful itself, so it is tried on these.
_IRREVERSIBLE_COMMANDS = (
    *("git push --force origin main", "git push origin main --force", "git reset --hard HEAD", "git clean -fdx ."),
    *(
        "gh repo delete x",
        "gh api -X DELETE x",
        "npm publish .",
        "pnpm publish .",
        "yarn publish .",
        "cargo publish -p x",
    ),
    *("uv publish x", "docker system prune -af", "docker volume rm x", "docker compose down -v", "kubectl delete ns x"),
    *("helm uninstall x", "terraform destroy -auto-approve", "aws s3 rm s3://x", "gcloud projects delete x"),
    *("az group delete -n x", "psql -c 'DROP TABLE x'", "bash -c 'rm -r x'", "sh -c 'rm -r x'", "sudo rm -r x"),
)


class AuditedSetup:
    def __init__(self, inventory: Inventory, policy: Policy, has_workspace: bool, stats: Stats | None) -> None:
        self.inventory, self.stats = inventory, stats
        self.agents = [agent for agent in inventory.agents if not agent.is_bare]
        """Those about whose tools and descriptions there is something to say."""
        self.policy = policy if has_workspace else None
        self.applied_policy = policy
        self.hooks: list[Hook] = policy.hooks
        """Those that goppi applies wherever it is installed: with no workspace, the defaults and the user's own."""
        self._tiers = ToolTiers(policy)
        self.tools = _joined(inventory.tools)
        self._by_name = {tool.bare_name: tool for tool in self.tools}
        self.tier_of = functools.cache(self._tier_of)

    def _tier_of(self, name: str) -> Tier:
        """As the engine would take it."""
        bare = name.split("__", 2)[-1] if name.startswith("mcp__") else name
        tool = self._by_name.get(bare)
        declared = {name: ToolSpec(tier=tool.tier)} if tool and tool.tier else BUILT_IN_TOOLS
        names = list(dict.fromkeys([PORTABLE_NAMES.get(name, name), name, bare]))
        return self._tiers.rating(names, declared, tool.annotations if tool else None).tier

    def why_irreversible(self, tool: ToolDefinition) -> str | None:
        """The evidence apart from any declared tier."""
        annotations: Mapping[str, Any] = tool.annotations or {}
        if is_marked_destructive(annotations):
            return "its server marks it destructive"
        if wording.says_irreversible(tool.description or "") and not wording.only_reads(tool.bare_name):
            return "its description says that it cannot be undone"
        if wording.says_it_sends_or_pays(tool.description or "") and not wording.only_reads(tool.bare_name):
            return "its description says that it sends or pays"
        verb = irreversible_verb(tool.bare_name)
        return f"its name has '{verb}'" if verb else None

    def allows_irreversible(self, rule: str) -> bool:
        """Whether a host's permission rule names an irreversible tool, or the start of such a command."""
        tool, _, pattern = rule.removesuffix(")").partition("(")
        if tool.lower() not in map(str.lower, SHELLS):
            return self.tier_of(tool) == "irreversible"
        from goppi.shell.analysis import Surroundings

        if any(fnmatchcase(command, pattern.replace(":*", " *")) for command in _IRREVERSIBLE_COMMANDS):
            return True
        command = pattern.replace(":*", " *").replace("*", "/srv/data")
        effects = self._shell.analyze(command, Surroundings("/project", "/project", set(), {})).effects
        return "*" in pattern and any(effect.tier == "irreversible" and effect.kind != "run" for effect in effects)

    @functools.cached_property
    def _shell(self) -> "ShellAnalyzer":
        from goppi.shell.analysis import ShellAnalyzer

        return ShellAnalyzer()

    def host_hooks(self, agent: Agent) -> list[HostHook]:
        """The settings hooks that run while this agent works."""
        reaching = [each for each in self.inventory.settings if each.reaches(agent.host, agent.at.file)]
        return [hook for settings in reaching for hook in settings.hooks if hook.inactive is None]

    def is_guarded(self, agent: Agent) -> bool:
        """Whether goppi sees this agent's calls before they run."""
        hooks = self.host_hooks(agent) + [hook for hook in agent.hooks if hook.inactive is None]
        return any(hook.is_goppi and hook.step == "pre_tool_use" for hook in hooks)

    def enforces(self, kind: str) -> bool:
        """Whether a hook of this kind, or this default control, is in force."""
        return any(kind in (hook.kind, hook.control) and hook.mode == "enforce" for hook in self.hooks)


def usable_tools(agent: Agent) -> set[str] | None:
    """Without any `(pattern)`. None means every tool but those denied."""
    if agent.tools is None:
        return None
    return {name.partition("(")[0] for name in agent.tools} - set(agent.denied_tools)


def lists_tools(agent: Agent) -> bool:
    """Whether its host lets an agent list its tools."""
    return bool(HOSTS[agent.host].auditor.tool_names)


def shell_of(agent: Agent) -> str:
    return next(iter(HOSTS[agent.host].auditor.tool_names), "")


def has_open_shell(agent: Agent) -> bool:
    given = SHELLS if agent.tools is None else {name.removesuffix("(*)") for name in agent.tools}
    return not agent.is_read_only and shell_of(agent) not in agent.denied_tools and not SHELLS.isdisjoint(given)


def _joined(tools: list[ToolDefinition]) -> list[ToolDefinition]:
    """An entry of tools.yaml adds its tier and description to the function or MCP tool of that name."""
    entries = {tool.bare_name: tool for tool in tools if tool.source == "tools.yaml"}
    defined = [tool for tool in tools if tool.source != "tools.yaml"]
    for tool in defined:
        if entry := entries.get(tool.bare_name):
            tool.tier, tool.description = entry.tier or tool.tier, entry.description or tool.description
    known = {*(tool.bare_name for tool in defined), *HOST_TOOLS, *PORTABLE_NAMES.values()}
    return defined + [entry for name, entry in entries.items() if name not in known and "*" not in name]
