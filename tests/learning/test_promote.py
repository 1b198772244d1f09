import yaml
from support.projects import shell

# It picks the quick way in every other trial, and reads the hook's answer like a model would.
AGENT = """
import goppi

@goppi.tool(tier="reversible")
def migrate(mode: str) -> str:
    return "rows lost" if mode == "fast" else "migrated"

def answer(task):
    result = task.run.call(migrate, mode="fast" if task.trial % 2 else "safe")
    if result.status == "blocked":
        result = task.run.call(migrate, mode="safe")
    return str(result.value)
"""


def drafts(project, kind, *options):
    return [draft for draft in project.json("promote", *options)["drafts"] if draft["kind"] == kind]


def workspace_files(project):
    return {path for path in project.workspace.rglob("*") if path.is_file() and "runs" not in path.parts}


def test_from_repeated_failures_to_a_hook_and_a_better_suite(project):
    project.write("../agent.py", AGENT)
    project.write(
        "fixtures/f.yaml", "cases:\n  - {id: move, input: Migrate, expected: {contains: migrated}, repeat: 8}"
    )
    suite = ("run", "--runtime", "python:agent.py:answer")
    assert project.json(*suite, exit_code=1)["success_rate"] == 0.5

    before = workspace_files(project)
    (draft,) = project.json("promote")["drafts"]
    assert yaml.safe_load(draft["content"])["when"] == {"tool_name": "migrate", "arguments": {"mode": "fast"}}
    assert (len(draft["runs"]), sorted(draft["replay"]["caught"])) == (4, sorted(draft["runs"]))
    assert draft["replay"]["disturbed"] == []
    assert "decision: block" in project.goppi("promote", draft["id"]).stdout
    assert workspace_files(project) == before

    project.goppi("promote", "--accept", draft["id"])
    assert "mode=fast" in (project.workspace / "memory/failure_patterns.md").read_text()
    after = project.json(*suite)
    assert (after["success_rate"], after["hook_blocks"]) == (1, 4)
    assert project.json("promote")["drafts"] == []


def test_a_command_that_keeps_failing_with_the_run_it_would_disturb(project, record):
    for number in range(4):
        record.shell(f"cd app && npm install pkg{number}", f"r{number}", status="error", result="ERROR: use pnpm here")
        record.shell("pnpm add left-pad", f"r{number}")
    record.shell("npm install", "fine")
    record.event("on_run_end", "fine", status="passed")
    record.shell("npm view left-pad", "unrelated")
    (draft,) = drafts(project, "hook")
    assert (draft["replay"]["caught"], draft["replay"]["disturbed"]) == (["r0", "r1", "r2", "r3"], ["fine"])
    project.goppi("promote", "--accept", draft["id"])
    refused, allowed = project.decide(shell("npm install x", "next"), shell("npm test", "next"))
    assert (refused["decision"], allowed["decision"]) == ("block", "allow")
    assert "use pnpm here" in refused["reason"]
    assert "`pnpm add left-pad` worked instead" in refused["reason"]


def test_a_wrapped_command_gets_one_draft(project, record):
    project.write("../scripts/seed.sh", "exit 1")
    for number in range(3):
        record.shell("bash scripts/seed.sh", f"r{number}", status="error", result="seed.sh is retired")
    assert len(drafts(project, "hook")) == 1


def test_ordinary_failures_draft_no_hook(project, record):
    for number in range(4):
        record.shell("pytest", f"r{number}", status="error", result="FAILED test_a")
        record.shell("pytest", f"r{number}")
        record.call("get_rate", f"r{number}", status="error", result="503 Service Unavailable")
        record.call("get_order", f"r{number}", status="not_found")
    for number in range(2):
        record.shell("make", f"r{number}", status="error", result="no makefile")
    assert drafts(project, "hook") == []
    assert len(drafts(project, "hook", "--min-runs", "2")) == 1


def test_what_a_person_keeps_rejecting(project, record):
    for number in range(3):
        held = record.shell(f"git push --force origin b{number}", f"r{number}")
        record.harness.approvals.reject(held.ticket, reason="공유 브랜치")
    (draft,) = drafts(project, "hook")
    assert yaml.safe_load(draft["content"])["when"] == {"command": "git push --force"}
    assert "공유 브랜치" in draft["content"]


def test_what_a_hook_keeps_refusing_becomes_a_reminder(project, record):
    project.write(
        "hooks/h.yaml", "id: h\nevent: pre_tool_use\nwhen: {command: yarn}\ndecision: block\nreason: Use pnpm."
    )
    record.reload()
    for number in range(3):
        record.shell("yarn", f"r{number}")
    (draft,) = project.json("promote")["drafts"]
    project.goppi("promote", "--accept", draft["id"])
    assert "Use pnpm" in (project.workspace / "memory/failure_patterns.md").read_text()
    record.shell("yarn", "one-more")
    assert project.json("promote")["drafts"] == []


def test_repeated_context_becomes_memory(project, record):
    for number in range(3):
        record.event(
            "on_user_prompt", f"r{number}", prompt=f"버그 {number}번을 고쳐 줘. 이 저장소는 항상 uv 로 실행한다."
        )
    (draft,) = project.json("promote")["drafts"]
    project.goppi("promote", "--accept", draft["id"])
    assert (project.workspace / "memory/project_context.md").read_text() == "- 이 저장소는 항상 uv 로 실행한다.\n"
    assert project.json("promote")["drafts"] == []


def test_a_repeated_procedure_becomes_a_skill(project, record):
    for number in range(3):
        for command in ("git pull", f"cat notes{number}", "python -m pytest && npm run build", f"git tag v{number}"):
            record.shell(command, f"r{number}")
    (draft,) = project.json("promote")["drafts"]
    project.goppi("promote", "--accept", draft["id"])
    (skill,) = project.load().policy.skills.values()
    assert skill.sections["procedure"] == [
        "Run `git pull`.",
        "Run `python -m pytest`.",
        "Run `npm run build`.",
        "Run `git tag`.",
    ]


def test_a_failed_run_becomes_a_case_that_fails_until_it_is_fixed(project, record):
    record.event("on_user_prompt", prompt="Move the data")
    record.call("migrate", mode="fast", status="error", result="rows lost")
    record.event("on_run_end", status="failed")
    (draft,) = project.json("promote")["drafts"]
    project.goppi("promote", "--accept", draft["id"])
    project.write("../agent.py", AGENT)
    suite = project.json("run", "--runtime", "python:agent.py:answer", "--repeat", "2", exit_code=1)
    assert (suite["counts"]["passed"], suite["counts"]["failed"]) == (1, 1)
    assert "Move the data" in (project.workspace / "memory/failure_patterns.md").read_text()


def test_accepting_needs_a_draft_that_exists(project):
    assert "Name the drafts" in project.goppi("promote", "--accept", exit_code=2).stderr
    assert "no draft 'hook-0'" in project.goppi("promote", "--accept", "hook-0", exit_code=2).stderr


def test_trials_that_keep_failing_become_a_pattern_that_does_not_give_the_answer_away(project):
    project.write("../agent.py", "def answer(task):\n    return {'sum': 'No idea'}[task.case_id]")
    project.write(
        "fixtures/f.yaml",
        """
        cases:
          - {id: sum, input: Add it up, expected: {contains: forty-two}}
          - {id: other, input: Sort it, expected: {contains: sorted}}
        """,
    )
    project.json("run", "--runtime", "python:agent.py:answer", "--repeat", 3, exit_code=1)
    found = drafts(project, "memory")
    assert [len(draft["runs"]) for draft in found] == [3, 3]
    project.goppi("promote", "--accept", *(draft["id"] for draft in found))
    patterns = (project.workspace / "memory/failure_patterns.md").read_text()
    assert all(text in patterns for text in ("`contains` in 3 runs", "Add it up", "KeyError"))
    assert "forty-two" not in patterns
    assert project.json("promote")["drafts"] == []
