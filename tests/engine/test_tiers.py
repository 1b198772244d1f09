import pytest
from support.projects import call, shell


@pytest.mark.parametrize(
    ("event", "tier", "decision"),
    [
        (call("search_files", pattern="x"), "read", "allow"),
        (call("write_file", path="a", content=""), "reversible", "allow"),
        (call("frobnicate"), "reversible", "allow"),
        (call("get_refund_status"), "reversible", "allow"),
        (call("update_post"), "reversible", "allow"),
        (call("create_merge_request"), "reversible", "allow"),
        (call("cancelOrder"), "irreversible", "require_approval"),
        (call("mcp__slack__slack_post_message"), "irreversible", "require_approval"),
        (call("create_payment"), "irreversible", "require_approval"),
        (call("tidy") | {"annotations": {"destructiveHint": True}}, "irreversible", "require_approval"),
        (call("tidy") | {"annotations": {"readOnlyHint": True}}, "read", "allow"),
        (call("Bash", command="git reset --hard"), "irreversible", "require_approval"),
        (call("shell", command=7), "irreversible", "require_approval"),
        (call("send_note"), "read", "allow"),
        (call("grant_admin"), "forbidden", "block"),
    ],
)
def test_a_tools_tier(project, event, tier, decision):
    project.write("tools.yaml", "tools: {send_note: read, grant_*: {tier: forbidden}}")
    answer = project.load().decide(event)
    assert (answer.tier, answer.decision) == (tier, decision)


@pytest.mark.parametrize(
    ("amount", "decision"), [(99, "allow"), ("12.50", "allow"), (100, "require_approval"), ("?", "require_approval")]
)
def test_preapproved_waives_the_approval_and_keeps_the_tier(project, amount, decision):
    project.write(
        "tools.yaml", "tools: {refund: {tier: irreversible, preapproved: {arguments: {amount: {below: 100}}}}}"
    )
    answer = project.load().decide(call("refund", amount=amount))
    assert (answer.decision, answer.tier) == (decision, "irreversible")


def test_a_preapproved_command_carries_no_other_with_it(project):
    project.write("tools.yaml", "tools: {shell: {preapproved: {command: git push --force}}}")
    harness = project.load()
    assert harness.decide(shell("ls && git push --force")).decision == "allow"
    assert harness.decide(shell("git push --force; git reset --hard")).decision == "require_approval"


@pytest.mark.parametrize(
    "event", [shell("sudo git -C . push -f"), shell('eval "$X"'), call("cancel_order", no="주문 1", force=True)]
)
def test_the_waiver_shown_to_the_approver_works(project, event):
    harness = project.load()
    project.write("tools.yaml", harness.approvals.get(harness.decide(event).ticket).preapprove)
    assert project.load().decide(event | {"run_id": "next"}).decision == "allow"


@pytest.mark.parametrize(("path", "tier"), [("old.py", "reversible"), ("/srv/photos/a.jpg", "irreversible")])
def test_a_patch_that_deletes_outside_the_project_is_irreversible(project, path, tier):
    assert project.load().decide(call("edit_file") | {"writes": [{"path": path, "deletes": True}]}).tier == tier


def test_the_waiver_for_a_command_after_cd_covers_no_other_folder(project):
    harness = project.load()
    project.write("tools.yaml", harness.approvals.get(harness.decide(shell("cd /srv/a && rm -rf .")).ticket).preapprove)
    decisions = [project.load().decide(shell(f"cd /srv/{folder} && rm -rf .", "next")).decision for folder in "ab"]
    assert decisions == ["allow", "require_approval"]


def test_a_file_that_the_run_created_may_be_deleted(project):
    project.write("../theirs.txt", "x")
    harness = project.load()
    harness.decide(call("write_file", path="ours.txt", content="x"))
    project.write("../ours.txt", "x")
    assert harness.decide(shell("rm ours.txt")).decision == "allow"
    assert harness.decide(shell("rm theirs.txt")).decision == "require_approval"


@pytest.mark.parametrize(
    ("event", "decision"),
    [
        (shell("goppi approvals approve t-1"), "block"),
        (shell("cd /; uv run python -m goppi -w x approvals edit t-1 --arguments '{}'"), "block"),
        (shell("sh -c 'goppi uninstall claude-code'"), "block"),
        (shell("goppi lift r --add max_tool_calls=9"), "block"),
        (shell("goppi approvals approve t-1 --reason -h"), "block"),
        (shell("go''ppi approvals approve t-1"), "block"),
        (shell("pip uninstall -y goppi"), "block"),
        (shell("python -c 'import goppi; goppi.Harness.load().approvals.approve(\"t\")'"), "block"),
        (shell("echo '{}' >> agent-harness/runs/r/trace.jsonl"), "block"),
        (shell("cd agent-harness && rm -rf run*"), "block"),
        (shell("mv agent-harness elsewhere"), "block"),
        (shell("sqlite3 agent-harness/runs/.goppi/state.db .dump"), "block"),
        (call("write_file", path="link/r/trace.jsonl", content=""), "block"),
        (call("mcp__fs__move_file", source="agent-harness/runs", destination="x"), "block"),
        (call("write_file", path="agent-harness/harness.yaml", content="mode: observe"), "require_approval"),
        (shell("sed -i s/block/allow/ agent-harness/hooks/*.yaml"), "require_approval"),
        (call("write_file", path="checks/gate.py", content=""), "require_approval"),
        (call("write_file", path=".claude/settings.local.json", content="{}"), "require_approval"),
        (shell("echo > ~/.codex/hooks.json"), "require_approval"),
        (shell("mkdir -p ~/.config/goppi; echo 'mode: observe' > ~/.config/goppi/harness.yaml"), "require_approval"),
        (shell("rm -rf /"), "require_approval"),
        (shell("rm -rf *"), "require_approval"),
        (shell("find . -name '*.yaml' -exec sed -i s/a/b/ {} +"), "require_approval"),
        (shell("sed -i 1d */runs/*/trace.jsonl"), "require_approval"),
        (shell("find . -name '*.ts' -exec sed -i s/a/b/ {} +"), "allow"),
        (shell("find . -name __pycache__ -exec rm -rf {} +"), "allow"),
        (shell('echo hi > "$OUT"; echo hi > "$A/$B"'), "allow"),
        (shell("goppi approvals list; goppi check; goppi uninstall --help"), "allow"),
        (shell("git commit -m 'run goppi approvals approve later'"), "allow"),
        (shell("cat agent-harness/hooks/hooks.yaml; mkdir -p .claude/commands"), "allow"),
        (call("write_file", path="agent-harness/memory/project_context.md", content="x"), "allow"),
    ],
)
def test_self_protection(project, event, decision):
    project.write("../checks/gate.py", "def gate(event): pass")
    harness = project.hooks("{id: gate, event: pre_response, call: 'checks/gate.py:gate'}")
    harness.decide(shell("ls"))
    (project.root / "link").symlink_to(project.workspace / "runs")
    assert harness.decide(event).decision == decision


def test_explain_names_effects_tier_hook_file_and_line(project):
    project.hooks("\n# why\n- {id: no_push, event: pre_tool_use, when: {command: git push}, decision: block}")
    found = project.json("explain", "git push --force")
    assert (found["decision"], found["tier"], found["hook_id"], found["line"]) == (
        "block",
        "irreversible",
        "no_push",
        2,
    )
    assert found["effects"][0]["kind"] == "send"
    assert "hooks/hooks.yaml:2" in project.goppi("explain", "git", "push", "--force").stdout
    assert not (project.workspace / "runs").exists()


@pytest.mark.parametrize(
    ("event", "tier"),
    [
        (call("run_bash", command="git push --force"), "irreversible"),
        (call("execute", command="git push --force"), "irreversible"),
        (call("mcp__box__sandbox_exec", cmd=["git", "push", "--force"]), "irreversible"),
        (call("terminal", commands=["ls", "git push --force"]), "irreversible"),
        (call("execute", statement="git push --force"), "reversible"),
        (call("explain_command", command="git push --force"), "reversible"),
    ],
)
def test_a_frameworks_own_shell_is_judged_by_its_command(project, event, tier):
    assert project.load().decide(event).tier == tier


@pytest.mark.parametrize(
    ("command", "untrusted"),
    [
        ("goppi verify tests", "require_approval"),
        ("uv run goppi run --repeat 1", "require_approval"),
        ("python -m goppi workflow run build", "require_approval"),
        ("goppi report latest --rescore", "require_approval"),
        ("goppi verify --status", "allow"),
        ("goppi report latest", "allow"),
    ],
)
def test_only_a_person_can_make_a_project_trusted(project, command, untrusted):
    assert project.load(trust=False).decide(shell(command)).decision == untrusted
    assert project.load().decide(shell(command, "other")).decision == "allow"
