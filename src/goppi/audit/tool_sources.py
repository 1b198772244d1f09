"""Reads tools from tools.yaml, from `@goppi.tool` functions (parsed, never imported) and from MCP tool lists."""

import ast
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from goppi.core.errors import ConfigError, Location, Problem
from goppi.core.python_source import parse_python
from goppi.core.settings import ToolsFile
from goppi.core.tiers import TIER_RANK
from goppi.hosts.documents import Document, as_list, as_mapping
from goppi.hosts.inventory import Inventory, ToolDefinition
from goppi.system.files import read_text
from goppi.workspace.reader import read_specs

_LOOK_AHEAD_BYTES = 1 << 16


def read_tools_yaml(path: Path, inventory: Inventory) -> None:
    for file in read_specs(path, ToolsFile, inventory.unreadable):
        for name, spec in file.tools.items():
            tool = ToolDefinition(
                name=name, source="tools.yaml", at=spec.at, description=spec.description, tier=spec.tier
            )
            inventory.tools.append(tool)


def read_python_tools(path: Path, inventory: Inventory) -> None:
    if b"goppi" not in _start_of(path):
        return
    try:
        with warnings.catch_warnings(action="ignore"):
            module = parse_python(read_text(path))
    except (SyntaxError, ValueError, RecursionError) as error:
        line = getattr(error, "lineno", 0) or 0
        raise ConfigError([Problem(str(path), line, f"the file is not valid Python ({error}).")]) from None
    spellings = _decorator_spellings(module)
    for function in ast.walk(module):
        if isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef):
            for decorator in function.decorator_list:
                call = decorator if isinstance(decorator, ast.Call) else ast.Call(decorator, [], [])
                if ast.unparse(call.func) in spellings:
                    inventory.tools.append(_python_tool(function, call, path))


def _decorator_spellings(module: ast.Module) -> set[str]:
    spellings = {"goppi.tool"}
    for node in ast.walk(module):
        if isinstance(node, ast.Import):
            spellings.update(f"{name.asname}.tool" for name in node.names if name.name == "goppi")
        elif isinstance(node, ast.ImportFrom) and node.module == "goppi":
            spellings.update(name.asname or "tool" for name in node.names if name.name in ("tool", "*"))
    return spellings


def _python_tool(function: ast.FunctionDef | ast.AsyncFunctionDef, decorator: ast.Call, path: Path) -> ToolDefinition:
    options: dict[str | None, Any] = {
        option.arg: option.value.value if isinstance(option.value, ast.Constant) else None
        for option in decorator.keywords
    }
    arguments = function.args.posonlyargs + function.args.args + function.args.kwonlyargs
    return ToolDefinition(
        name=str(options.get("name") or function.name),
        source="python",
        at=Location(str(path), function.lineno),
        # A description that is computed cannot be judged, which differs from an empty one.
        description=options.get("description", ast.get_docstring(function) or ""),
        parameters=[argument.arg for argument in arguments if argument.arg not in ("self", "cls")],
        tier=options["tier"] if options.get("tier") in TIER_RANK else None,
    )


def read_if_tool_list(path: Path, inventory: Inventory) -> None:
    start = _start_of(path)
    if b'"inputSchema"' in start or b'"input_schema"' in start:
        document = Document(path)
        add_mcp_tools(_listed_tools(document.data), lambda name: _where(document, name), inventory)


def read_tool_list(path: Path, inventory: Inventory) -> None:
    """A file that the user says is a tool list."""
    document = Document(path)
    if not (listed := _listed_tools(document.data)):
        cause = 'the file lists no tools. Save the answer to tools/list: {"tools": [{"name": ...}]}.'
        raise ConfigError([Problem(document.file, 1, cause)])
    add_mcp_tools(listed, lambda name: _where(document, name), inventory)


def _where(document: Document, name: str) -> Location:
    return document.where(f'"name": "{name}"', f'"name":"{name}"', f'"{name}"')


def _listed_tools(data: Any) -> list[Any]:
    """A bare list, the result of tools/list, the whole JSON-RPC answer, or several of these by server or by page."""
    if isinstance(data, list):
        return [tool for entry in data for tool in _tools_in(as_mapping(entry)) or [entry]]
    return _tools_in(as_mapping(data))


def _tools_in(answer: dict[str, Any]) -> list[Any]:
    if answer.keys() & {"name", "function"} and "tools" not in answer:
        return []  # A tool, whose schema may well have a property called `tools`.
    if isinstance(answer.get("tools"), list):
        return as_list(answer["tools"])
    nested = (each for each in answer.values() if isinstance(each, dict) or _holds_tools(each))
    return [tool for each in nested for tool in _listed_tools(each)]


def _holds_tools(value: Any) -> bool:
    return any(as_mapping(entry).keys() & {"inputSchema", "input_schema", "tools"} for entry in as_list(value))


def add_mcp_tools(listed: list[Any], where: Callable[[str], Location], inventory: Inventory) -> None:
    for number, entry in enumerate(map(as_mapping, listed), 1):
        entry = as_mapping(entry.get("function")) or entry  # As a model's API takes it.
        if not isinstance(name := entry.get("name"), str):
            inventory.unreadable.append(where("tools").problem(f"tool number {number} has no 'name'. Add one."))
            continue
        schema = as_mapping(entry.get("inputSchema") or entry.get("input_schema") or entry.get("parameters"))
        tool = ToolDefinition(
            name=name,
            source="mcp",
            at=where(name),
            description=str(entry.get("description") or ""),
            parameters=list(as_mapping(schema.get("properties"))),
            annotations=as_mapping(entry.get("annotations")) or None,
        )
        inventory.tools.append(tool)


def _start_of(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(_LOOK_AHEAD_BYTES)
    except OSError as error:
        raise ConfigError([Problem(str(path), 0, f"the file cannot be read ({error.strerror}).")]) from None
