"""The tools that the runner can offer: its own, the workspace's, and those that a fixture stubs."""

from pathlib import Path
from typing import Any

from goppi.calls.run import Run
from goppi.calls.tools import Tool, declared_tool
from goppi.core.messages import ToolOffer
from goppi.core.policy import Policy
from goppi.runner.file_tools import BUILT_IN_TOOLS
from goppi.system.code import load_module
from goppi.system.files import file_hash
from goppi.system.imports import with_imports


class Toolbox:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        found = [*sorted(policy.folder.glob("tools.py")), *sorted(policy.folder.glob("tools/[!_.]*.py"))]
        sources = [*map(str, found), *policy.settings.tools]
        self._modules = [load_module(source, policy.folder, policy.root) for source in sources]
        functions = [*BUILT_IN_TOOLS, *(value for module in self._modules for value in vars(module).values())]
        self._tools = {tool.name: tool for function in functions if (tool := declared_tool(function))}

    def versions(self) -> dict[str, str]:
        return {Path(module.__file__).name: file_hash(module.__file__) for module in self._modules if module.__file__}

    def code_files(self) -> set[Path]:
        files = [Path(module.__file__) for module in self._modules if module.__file__]
        return with_imports(files, [self._policy.folder, self._policy.root])

    def names(self) -> list[str]:
        return [*self._tools, *self._policy.tools]

    def tools_of(self, run: Run) -> dict[str, Tool]:
        """Every tool that exists for this run, offered or not."""
        stubbed = run.state.trial.stubs if run.state.trial else {}
        return {name: _stub_only(name) for name in stubbed} | self._tools

    def offer(self, tool: Tool) -> ToolOffer:
        declared = self._policy.tools.get(tool.name)
        return ToolOffer(tool.name, (declared and declared.description) or tool.description, tool.schema)


def _stub_only(name: str) -> Tool:
    def unreachable(**arguments: Any) -> None:
        raise NotImplementedError(f"{name} exists only as a stub.")

    return Tool(unreachable, name, schema={"type": "object", "properties": {}, "additionalProperties": True})
