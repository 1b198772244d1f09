"""A framework's tool with the function that runs one call of it."""

from collections.abc import Callable, Mapping
from typing import Any

from goppi.calls.tools import Tool


class BoundTool(Tool):
    """The tool itself checks the arguments, so that its schema is compiled only once."""

    def __init__(self, tool: Tool, function: Callable[..., Any]) -> None:
        super().__init__(function, tool.name, tool.spec, annotations=tool.annotations)
        self._tool = tool
        self.required_names = tool.required_names

    def checked(self, arguments: Mapping[str, Any]) -> Mapping[str, Any]:
        return self._tool.checked(arguments)
