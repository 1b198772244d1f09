"""Instruction files, wide permission rules and folders of transcripts."""

import json
import shutil
from pathlib import Path

import pytest
from support.projects import Project

RECORDED = Path(__file__).parents[1] / "hosts" / "recorded"


def test_rules_in_instruction_files_are_listed_until_a_hook_backs_them(folder):
    folder.write("CLAUDE.md", "# Shop\nIt sells shoes.\n\n- Use uv, not pip.\n- Always write docstrings.\n")
    folder.write("web/AGENTS.md", "- `any` 타입을 쓰지 마세요.\n")
    (folder.root / "AGENTS.md").symlink_to("CLAUDE.md")
    found = [(Path(each.file).name, each.line) for each in folder.found("unbacked_instruction")]
    assert found == [("CLAUDE.md", 4), ("CLAUDE.md", 5), ("AGENTS.md", 1)]
    project = Project(folder.root)
    project.goppi("init")
    assert [rule.backed_by for rule in folder.audit().instructions.rules] == ["not_pip", None, None]
    assert "3 rules in CLAUDE.md, AGENTS.md, of which a hook backs 1." in project.goppi("audit").stdout


@pytest.mark.parametrize(
    ("rule", "hook", "is_backed"),
    [
        ("Never push to main.", "when: {pushes_to: main}, decision: block", True),
        ("main에 직접 푸시 금지", "when: {pushes_to: main}, decision: block", True),
        ("Never push to main or develop.", "when: {pushes_to: main}, decision: block", False),
        ("Never push to main, and never skip a review.", "when: {pushes_to: main}, decision: block", False),
        ("Never push to main.", "when: {pushes_to: release}, decision: block", False),
        ("Never push to main.", "when: {pushes_to: main}, decision: warn", False),
        ("Never push to main.", "when: {pushes_to: main}, decision: block, mode: observe", False),
        ("Never push secret customer data.", "when: {pushes_to: main}, decision: block", False),
        ("Don't touch `legacy/`.", "when: {path: legacy/**}, decision: block", True),
        ("Don't touch `legacy/`.", "when: {path: legacy/b.py}, decision: block", False),
        ("Run the tests before committing.", "when: {command: git commit}, evaluators: [tests]", True),
        ("Run the tests before committing.", "when: {command: git commit}, evaluators: [spelling]", False),
    ],
)
def test_a_rule_is_backed_only_if_the_policy_stops_what_would_break_it(folder, rule, hook, is_backed):
    folder.write("CLAUDE.md", rule)
    folder.write("legacy/a.py", "x = 1")
    checks = "- {id: tests, type: command, run: pytest}\n- {id: spelling, type: command, run: codespell}"
    folder.write("agent-harness/evaluators/e.yaml", checks)
    folder.write("agent-harness/hooks/h.yaml", f"{{id: h, event: pre_tool_use, {hook}, reason: {json.dumps(rule)}}}")
    assert [each.backed_by for each in folder.audit().instructions.rules] == ["h" if is_backed else None]


def test_a_wildcard_that_takes_in_an_irreversible_command_is_reported(folder):
    wide = ["Bash(gh:*)", "Bash(git *)", "Bash(git push:*)", "Bash(git*)", "Bash(git:*)", "Bash(kubectl *)"]
    narrow = ["Bash(git status:*)", "Bash(git diff *)", "Bash(npm run test:*)", "Bash(gh pr view *)", "Bash(git)"]
    folder.write(".claude/settings.json", {"permissions": {"allow": wide + narrow}})
    assert folder.subjects("no_permission_prompt") == wide


def test_a_folder_of_transcripts_is_put_to_the_policy_and_nothing_is_stored(folder):
    shutil.copy(RECORDED / "codex/rollout.jsonl", folder.root)
    call = {"type": "tool_use", "id": "a", "name": "Bash", "input": {"command": "git push --force origin main"}}
    message = {"id": "m", "role": "assistant", "content": [call]}
    row = {"type": "assistant", "sessionId": "s", "uuid": "u", "timestamp": "2026-01-01T00:00:00Z", "message": message}
    session = folder.write("shop/s.jsonl", json.dumps(row) + "\n")
    folder.write("data.jsonl", '{"question": "?"}\n')
    before = sorted(folder.root.rglob("*"))
    audit = folder.audit()
    assert (audit.sessions.total, audit.sessions.hosts, audit.unreadable) == (2, ["claude-code", "codex"], [])
    assert [each.file for each in audit.findings if "git push --force" in each.message] == [str(session)]
    assert sorted(folder.root.rglob("*")) == before
    assert "1 session in transcripts, with 1 tool call." in Project(folder.root).goppi("audit", session).stdout
