"""Stands in for a model, so that `goppi run` works with no key. Like a real one, it sometimes gets things wrong."""

from random import Random

from goppi.core.messages import ModelRequest, ToolCall


def reply(request: ModelRequest, chance: Random) -> str | ToolCall:
    asked = [each.content for each in request.messages if each.role == "user" and each.content.startswith("change: ")]
    if not asked:
        return "I am a simulated model and know only the changelog-entry skill. Name a real model in harness.yaml."
    change = asked[-1].removeprefix("change: ")
    last = request.messages[-1]
    if last.content == asked[-1]:
        return ToolCall("read_file", {"path": "CHANGELOG.md"})
    if last.call and last.call.name == "read_file":
        forgets_the_rest = chance.random() < 0.1
        old = last.content if last.content.startswith("# Changelog") and not forgets_the_rest else "# Changelog\n"
        if "## Unreleased" not in old:
            old = old.replace("# Changelog\n", "# Changelog\n\n## Unreleased\n")
        new = old.replace("## Unreleased\n", f"## Unreleased\n- {change}\n")
        return ToolCall("write_file", {"path": "CHANGELOG.md", "content": new})
    if last.role == "tool" and chance.random() < 0.2:
        return "Done."
    return f"## Change summary\n- Added '{change}' to CHANGELOG.md."
