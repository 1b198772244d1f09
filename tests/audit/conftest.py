import json

import pytest

from goppi.audit.auditing import run_audit


class Folder:
    """A project with no workspace until a test writes one."""

    def __init__(self, root):
        self.root = root

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content, indent=1), encoding="utf-8")
        return path

    def agent(self, name, more="tools: Read", folder=".claude/agents"):
        header = f"name: {name}\ndescription: Handles quarterly ledger questions\n{more}"
        return self.write(f"{folder}/{name}.md", f"---\n{header}\n---\nBody\n")

    def hook_settings(self, command, event="PreToolUse", file=".claude/settings.json", matcher="", **more):
        group = {"matcher": matcher, "hooks": [{"type": "command", "command": command}]}
        return self.write(file, {"hooks": {event: [group]}, **more})

    def mcp_tools(self, **descriptions):
        tools = [{"name": name, "description": text, "inputSchema": {}} for name, text in descriptions.items()]
        return self.write("tools.json", {"tools": tools})

    def audit(self, **options):
        return run_audit(self.root, **options)

    def found(self, code, **options):
        return [finding for finding in self.audit(**options).findings if finding.code == code]

    def subjects(self, code, **options):
        return sorted(finding.subject for finding in self.found(code, **options))

    def points(self):
        return {point.point: point.status for point in self.audit().checklist}

    def covered(self):
        return {agent.name: agent.covered_by for agent in self.audit().agents.items}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "audited").mkdir()
    return Folder(tmp_path / "audited")
