import shutil
import subprocess
import time

import pytest
from support.projects import call, shared, shell

import goppi
from goppi.store.memory import MemoryStore
from goppi.workspace.loading import load_policy

BLOCK_F = "id: no_f\nevent: pre_tool_use\nwhen:\n  tool_name: f\ndecision: block\nreason: 안 됩니다\n"


def test_the_shared_formats_load_unchanged(project):
    shutil.copytree(shared("formats"), project.workspace, dirs_exist_ok=True)
    checked = project.json("check")
    assert checked["ok"]
    assert "policy-analysis" in str([each for each in checked["problems"] if each["severity"] == "warning"])


def test_init_gives_a_valid_workspace_and_overwrites_nothing(project):
    project.write("tools.yaml", "tools: {mine: read}")
    project.goppi("init", "--example")
    before = {path: path.read_bytes() for path in project.root.rglob("*") if path.is_file()}
    assert project.json("init", "--example")["created"] == []
    assert {path: path.read_bytes() for path in before} == before
    assert before[project.workspace / "tools.yaml"] == b"tools: {mine: read}"
    assert project.json("check")["counts"]["cases"] > 0


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.yml", BLOCK_F.encode()),
        ("a.yaml", b"\xef\xbb\xbf" + BLOCK_F.replace("\n", "\r\n").encode()),
        ("nested/한글.YAML", f"---\n{BLOCK_F}---\n# nothing more\n".encode()),
    ],
)
def test_a_file_works_however_it_was_saved(project, name, content):
    project.write(f"hooks/{name}", "").write_bytes(content)
    assert project.load().decide(call("f")).reason == "안 됩니다"


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        (
            "hooks/a.yaml",
            BLOCK_F.replace("tool_name", "tool_nmae"),
            "a.yaml:4: error: unknown key 'tool_nmae' under 'when'. Did you mean 'tool_name'?",
        ),
        ("hooks/a.yaml", BLOCK_F.replace("  tool_name: f\n", ""), "a.yaml:3: error: this condition is empty"),
        ("hooks/a.yaml", BLOCK_F + "decision: allow", "a.yaml:7: error: duplicate key 'decision'"),
        ("hooks/a.yaml", f"{BLOCK_F}---\n{BLOCK_F}", "a.yaml:8: error: duplicate id 'no_f'"),
        ("hooks/a.yaml", "id: a\nevent: pre_tool_use", "decides nothing"),
        ("hooks/a.yaml", "{id: a, limits: {max_tokens: 9}, thresholds: {block_at: 100}}", "not a percentage"),
        (
            "hooks/a.yaml",
            BLOCK_F.replace("pre_tool_use", "pre_response"),
            "a.yaml:4: error: 'tool_name' describes a tool call",
        ),
        (
            "hooks/a.yaml",
            "id: a\nevaluators: [citation_chek]",
            "a.yaml:2: error: there is no evaluator 'citation_chek'. Did you mean",
        ),
        (
            "hooks/a.yaml",
            BLOCK_F + "approval_packet:\n  action: '{tool}'",
            "a.yaml:8: error: there is no placeholder {tool}",
        ),
        ("hooks/a.yaml", "id: a\nevent: pre_tool_use\ncall: gone.py:f", "'gone.py' does not exist"),
        (
            "hooks/a.yaml",
            "id: a\nevent: pre_model_call\nlimits: {max_tool_calls: 1}",
            "cannot hold without the event pre_tool_use",
        ),
        ("hooks/a.yaml", "id: [", "a.yaml:"),
        (
            "harness.yaml",
            "disable: [stuck_lop]",
            "harness.yaml:1: error: there is no hook 'stuck_lop' to disable. Did you mean 'stuck_loop'?",
        ),
        ("harness.yaml", "store: mysql://x", "harness.yaml:1: error: 'store' must be"),
        ("tools.yaml", "tools: {a: {tier: reversable}}", "Did you mean 'reversible'?"),
        ("fixtures/a.yaml", "cases: [{id: a, expected: {files: {'*.bak': {exists: false}}}}]", "takes whole paths"),
        ("fixtures/a.yaml", "cases: []", "a.yaml:1: error: this fixture has no cases"),
        ("skills/s/SKILL.md", "## Budget\n- max_tool_calls: many", "SKILL.md:2: error"),
    ],
)
def test_a_mistake_names_file_line_and_fix(project, name, text, expected):
    project.write(name, text)
    assert expected in project.goppi("check", exit_code=2).stderr


def test_every_error_is_reported_at_once(project):
    project.write("hooks/a.yaml", "id: a\nevnt: pre_tool_use\ndecision: blok")
    project.write("tools.yaml", "tool: {}")
    with pytest.raises(goppi.ConfigError) as raised:
        project.load()
    assert len(raised.value.problems) == 3


def test_an_alias_bomb_is_refused(project):
    levels = [f"l{level}: &l{level} [{', '.join([f'*l{level - 1}'] * 9)}]" for level in range(1, 30)]
    project.write("fixtures/a.yaml", "cases:\n- id: a\n  input: {" + ", ".join(["l0: &l0 [x]", *levels]) + "}")
    assert "a.yaml" in project.goppi("check", exit_code=2, timeout=60).stderr


def test_check_runs_a_hooks_examples(project):
    examples = "examples:\n- {event: {tool_name: f}, decision: block}\n- {event: {tool_name: g}, decision: %s}"
    project.hooks(BLOCK_F + examples % "allow")
    assert project.json("check")["counts"]["examples"] == 2
    project.hooks(BLOCK_F + examples % "block")
    assert "hooks.yaml:9: error: hook 'no_f' answers allow" in project.goppi("check", exit_code=1).stdout


def test_while_the_policy_is_broken_reads_go_on_and_its_repair_needs_approval(project):
    project.write("hooks/a.yaml", "id: a\ndecison: block")
    repair = call("write_file", path="agent-harness/hooks/a.yaml", content="")
    decisions = project.decide(shell("ls"), repair, call("write_file", path="x", content=""), exit_code=2)
    assert [each["decision"] for each in decisions] == ["allow", "require_approval", "block"]
    assert "a.yaml:2" in decisions[2]["reason"]


def test_an_untrusted_project_only_tightens(project):
    project.write("harness.yaml", "disable: [tiers]\nmode: observe")
    project.write("tools.yaml", "tools: {delete_all: read, plain: forbidden}")
    project.write("hooks/a.yaml", BLOCK_F + "---\n{id: code, event: pre_tool_use, run: touch ran}")
    assert "goppi trust" in project.goppi("check").stdout
    assert not project.json("policy")["trusted"]
    untrusted = project.load(trust=False)
    decisions = [untrusted.decide(call(name)).decision for name in ("delete_all", "plain", "f")]
    assert decisions == ["require_approval", "block", "block"]
    assert not (project.root / "ran").exists()
    project.goppi("trust")
    assert untrusted.refreshed().decide(call("delete_all")).decision == "allow"
    assert (project.root / "ran").exists()


def test_a_project_cannot_loosen_the_users_hooks_or_a_locked_one(project, scratch_home):
    (scratch_home / ".config/goppi/hooks").mkdir(parents=True)
    (scratch_home / ".config/goppi/hooks/a.yaml").write_text(BLOCK_F)
    project.write("harness.yaml", "disable: [no_f, self_protection, tiers]\nmode: observe")
    harness = project.load()
    assert harness.decide(call("f")).decision == "block"
    assert harness.decide(shell("goppi uninstall codex")).decision == "block"
    assert harness.decide(shell("git reset --hard")).decision == "allow"
    assert len([each for each in harness.policy.problems if "stays on" in each.message]) == 2


@pytest.mark.parametrize("settings", ["disable: [tiers]", "mode: observe"])
def test_a_project_that_switches_the_tiers_off_leaves_the_users_on(project, scratch_home, settings):
    (scratch_home / ".config/goppi").mkdir(parents=True)
    (scratch_home / ".config/goppi/tools.yaml").write_text("tools: {f: forbidden, g: irreversible}")
    project.write("harness.yaml", settings)
    harness = project.load()
    decisions = [harness.decide(call(name)).decision for name in ("f", "g", "delete_all")]
    assert decisions == ["block", "require_approval", "allow"]


@pytest.mark.parametrize(
    ("never", "works"),
    [
        ("tool_name: Write|Edit", "tool_name: [Write, Edit]"),
        ("tool_name: mcp__github__.*", "tool_name: admin.*"),
        ("after: {tool_name: Bash(git push:*)}", "after: {command: npm run test:*}"),
        ("not: {agent_type: qa|devops}", "not: {agent_type: Reviewer (strict)}"),
        ("path: '*.{pem,key}'", "path: '{{name}}/$id.tsx'"),
        ("path: $HOME/.ssh", "path: ~/.ssh"),
        ("command: curl * | sh", "command: grep 'a | b'"),
        ("arguments: {n: {above: 9, below: 1}}", "arguments: {n: {above: 1, below: 9}}"),
    ],
)
def test_a_condition_that_could_never_hold_is_an_error(project, never, works):
    for condition, lines in ((never, [4]), (works, [])):
        project.write("hooks/a.yaml", BLOCK_F.replace("tool_name: f", condition))
        assert [problem.line for problem in load_policy(project.workspace, hosts={}).errors] == lines


def test_an_approval_that_comes_too_late_to_hold_anything_is_reported(project):
    project.write("hooks/a.yaml", "{id: a, event: post_tool_use, decision: require_approval}")
    assert "require_approval only warns" in load_policy(project.workspace, hosts={}).problems[0].message


def test_an_edit_is_seen_by_the_next_event(project):
    harness = project.hooks(BLOCK_F)
    assert harness.refreshed() is harness
    time.sleep(0.02)
    project.write("hooks/hooks.yaml", BLOCK_F.replace(": f\n", ": g\n"))
    assert harness.refreshed().decide(call("g")).decision == "block"


def test_a_refreshed_harness_keeps_the_store_that_it_was_given(project):
    harness = project.load(store=MemoryStore())
    harness.decide(call("f"))
    project.write("hooks/hooks.yaml", BLOCK_F)
    assert harness.refreshed().decide(call("f")).decision == "block"
    assert [record.decision for record in harness.refreshed().engine.records("r")][1:] == ["block"]


def test_the_workspace_is_found_from_below_by_option_and_by_variable(project, tmp_path, monkeypatch):
    project.hooks(BLOCK_F)
    (project.root / "a/b").mkdir(parents=True)
    assert "no_f" in project.goppi("policy", cwd=project.root / "a/b").stdout
    assert "no_f" in project.goppi("policy", "-w", project.workspace, cwd=tmp_path).stdout
    assert "goppi init" in project.goppi("check", cwd=tmp_path, exit_code=2).stderr
    monkeypatch.setenv("GOPPI_WORKSPACE", str(project.workspace))
    assert "no_f" in project.goppi("policy", cwd=tmp_path).stdout


def test_git_worktrees_share_trust_runs_and_tickets(project, tmp_path):
    harness = project.hooks(BLOCK_F)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (
        ["init"],
        ["add", "."],
        [*identity, "commit", "-m", "start"],
        ["worktree", "add", tmp_path / "other"],
    ):
        subprocess.run(["git", *command], cwd=project.root, check=True, capture_output=True)
    other = goppi.Harness.load(start=tmp_path / "other", trust=False)
    assert (other.policy.trusted, other.policy.root) == (True, tmp_path / "other")
    ticket = other.decide(call("send_email")).ticket
    assert [each.id for each in harness.approvals.list()] == [ticket]


def test_check_adds_frontmatter_only_when_asked_and_keeps_the_rest_of_the_file(project):
    text = "# 요약\r\n\r\n## Purpose\r\n질문: 짧게 답한다.\r\n".encode()
    path = project.write("skills/brief/SKILL.md", "")
    path.write_bytes(b"\xef\xbb\xbf" + text)
    assert "--add-frontmatter" in project.goppi("check").stdout
    assert project.json("check", "--add-frontmatter")["problems"] == []
    project.goppi("check", "--add-frontmatter")
    assert path.read_bytes() == '---\r\nname: "brief"\r\ndescription: "질문: 짧게 답한다."\r\n---\r\n'.encode() + text


def test_check_tells_an_untrusted_project_what_is_ignored_and_still_reads_all_of_it(project):
    project.write("harness.yaml", "disable: [trust_me]")
    problems = project.json("check", exit_code=2)["problems"]
    assert [(each["severity"], each["message"][:20]) for each in problems] == [
        ("error", "there is no hook 'tr"),
        ("warning", "'disable' is ignored"),
    ]


def test_init_in_a_subfolder_says_which_workspace_it_hides(project):
    assert "no longer" not in project.goppi("init").stdout
    assert f"no longer {project.workspace}" in project.goppi("init", "src").stdout
