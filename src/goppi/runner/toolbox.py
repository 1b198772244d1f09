"""The tools that the runner can offer: its own, the workspace's, and those that a fixture stubs."""

from pathlib import Path
from typing import Any

from msgspec import structs

from goppi.calls.run import Run
from goppi.calls.task import TrialFault
from goppi.calls.tools import Tool, declared_tool
from goppi.core.errors import suggest
from goppi.core.messages import ToolOffer
from goppi.core.patterns import is_glob
from goppi.core.policy import Policy
from goppi.core.settings import ToolSpec
from goppi.runner.file_tools import BUILT_IN_TOOLS
from goppi.system.code import load_function, load_module
from goppi.system.files import file_hash
from goppi.system.imports import with_imports

_ANY_ARGUMENTS = {"type": "object", "properties": {}, "additionalProperties": True}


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
        if not (trial := run.engine.terms.of(run.run_id, run.state.trial)):
            return dict(self._tools)
        stubbed = {name: self.stubbed(name, stub) for name, stub in trial.stubs.items()}
        tools = stubbed | self._tools | stubbed
        for name in trial.offer or ():
            if name not in (*tools, "spawn_agent") and not is_glob(name):
                raise TrialFault(f"The case offers '{name}', which is no tool. {suggest(name, tools)}", "setup")
        return tools

    def stubbed(self, name: str, stub: dict[str, Any]) -> Tool:
        """What the stub does not say comes from the real tool, or else from the stub's function."""
        known = self._tools.get(name)
        if known and not stub.keys() & {"description", "schema"}:
            return known
        if not known and "call" in stub:
            known = Tool.of(
                load_function(stub["call"], self._policy.folder / "fixtures", self._policy.folder, self._policy.root)
            )
        spec = known.spec if known else ToolSpec()
        spec = structs.replace(spec, description=stub.get("description") or spec.description)
        schema = stub.get("schema", None if known else _ANY_ARGUMENTS)
        return Tool(known.function if known else _stub_only, name, spec, schema=schema)

    def offer(self, tool: Tool) -> ToolOffer:
        declared = self._policy.tools.get(tool.name)
        return ToolOffer(tool.name, (declared and declared.description) or tool.description, tool.schema)


def _stub_only(**arguments: Any) -> None:
    raise NotImplementedError("This tool exists only as a stub.")
