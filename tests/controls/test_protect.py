"""`protect`, with real git. A command that goppi cannot read stands for any tool that writes files by itself."""

import json

import pytest
from support.team_repository import TeamRepository

RULE = """
- id: migrations
  protect: ["migrations/**"]
  allow_new: true
  examples:
    - {tool_name: edit_file, arguments: {path: migrations/0009.py, old_string: a, new_string: b}, decision: block}
    - {tool_name: shell, arguments: {command: git rm migrations/0009.py}, decision: block}
    - {tool_name: write_file, arguments: {path: migrations/9999.py, content: x}, decision: allow}
"""
FIRST = "migrations/0001.py"
EDIT = f"echo changed >> {FIRST}"


@pytest.fixture
def team(tmp_path):
    return TeamRepository(tmp_path / "project", RULE, {FIRST: "one\ntwo\n", "migrations/0002.py": "three\n"})


def unseen(team, really):
    return team.run("./node_modules/.bin/tool", really)


def gates(team):
    decisions = team.ask("git commit -am work"), team.ask("git push origin HEAD:work"), team.answer()
    return [each.hook_id == "migrations" and not each.proceeds for each in decisions]


OPEN, SHUT = [False] * 3, [True] * 3


def test_what_can_be_seen_coming_is_refused(team):
    team.sh(f"git worktree add -q ../other && ln -s migrations link && echo 'sed -i s/a/b/ {FIRST}' > fix.sh")
    team.files({"old.patch": f"--- a/{FIRST}\n+++ b/{FIRST}\n", "new.patch": "--- /dev/null\n+++ b/migrations/7.py\n"})
    refused = [
        "git apply old.patch",
        "patch -p1 < old.patch",
        EDIT,
        "cd migrations && sed -i s/a/b/ *.py",
        "ls migrations/* | xargs sed -i s/a/b/",
        f"git rm {FIRST}",
        f"git mv {FIRST} migrations/0003.py",
        "rm -rf migrations",
        "rm -rf ../other/migrations",
        "mv migrations old",
        f"cp app.py {FIRST}",
        "echo x > link/0001.py",
        "sh fix.sh",
        f"echo x > ../other/{FIRST}",
        f"git worktree add ../third && cd ../third && sed -i s/a/b/ {FIRST}",
        f"git checkout HEAD~1 -- {FIRST}",
        f"""python -c "open('{FIRST}', 'w').write('x')" """,
    ]
    free = [
        "git apply new.patch",
        "git apply --check old.patch",
        f"cat {FIRST}",
        f"cp {FIRST} /tmp/copy.py",
        "echo x > migrations/0003.py && sed -i s/x/y/ migrations/0003.py",
        "mkdir -p migrations/versions",
        "rm -rf migrations/__pycache__",
        "find . -name '*.pyc' -delete",
        f"git restore {FIRST}",
        "git checkout -- .",
        "git checkout origin/main -- migrations",
        "git clean -fd",
        "git worktree remove --force ../other",
        "rm -rf ../other && git worktree prune",
        "sed -i s/a/b/ *.py",
    ]
    assert [each for each in refused + free if team.ask(each).hook_id == "migrations"] == refused
    assert team.ask_tool("edit_file", path=FIRST, old_string="one", new_string="1").code == "protected"
    assert team.ask_tool("write_file", path=f"../other/{FIRST}", content="x").code == "protected"
    patch = team.send("pre_tool_use", tool_name="edit_file", writes=[{"path": FIRST, "deletes": True}])
    assert patch.code == "protected"
    assert team.json("check")["failed_examples"] == []


@pytest.mark.parametrize("really", [EDIT, f"rm {FIRST}", f"{EDIT} && git add -A"])
def test_a_change_found_afterwards_shuts_the_gates_until_it_is_restored(team, really):
    found = unseen(team, really)
    assert FIRST in found.reason and "goppi accept r" in found.for_person
    assert team.sh("git status --short"), "Nothing is reverted."
    assert gates(team) == SHUT
    assert team.run(f"git checkout HEAD -- {FIRST}").decision == "allow"
    assert gates(team) == OPEN
    assert team.ask(EDIT).code == "protected"


def test_a_restore_by_hand_keeps_the_persons_own_edit(team):
    team.sh(f"echo mine >> {FIRST}")
    assert "would also lose" in unseen(team, EDIT).reason
    assert team.ask(f"git restore {FIRST}").hook_id == "tiers"
    assert team.run(f"sed -i /changed/d {FIRST}").decision == "allow"
    assert gates(team) == OPEN
    assert team.run("git commit -qam work").decision == "allow"


def test_a_changed_file_may_be_edited_only_towards_the_original(team):
    unseen(team, EDIT)
    assert team.ask_tool("edit_file", path=FIRST, old_string="one", new_string="1").code == "protected"
    assert team.ask_tool("edit_file", path=FIRST, old_string="changed\n", new_string="").proceeds


def test_the_way_back_is_also_known_in_a_large_file_of_repeating_lines(team):
    lines = [f"{number * number % 9973}\n" for number in range(60_000)]
    team.files({FIRST: "".join(lines)})
    team.sh("git commit -qam large")
    unseen(team, f"sed -i '0~3d' {FIRST}")
    assert team.ask_tool("write_file", path=FIRST, content="".join(lines[::2])).code == "protected"
    assert team.ask_tool("write_file", path=FIRST, content="".join(lines[5:])).proceeds


def test_a_subagents_own_worktree_is_protected(team):
    team.sh("git worktree add -q .claude/worktrees/a")
    where = {"agent_id": "a", "cwd": str(team.root / ".claude/worktrees/a"), "tool_name": "shell"}
    assert team.send("pre_tool_use", **where, arguments={"command": EDIT}).code == "protected"
    call = {**where, "arguments": {"command": "./tool"}, "call_id": "c"}
    assert team.send("pre_tool_use", **call).proceeds
    team.sh(f"cd .claude/worktrees/a && {EDIT}")
    assert team.send("post_tool_use", **call, status="ok", result="").code == "protected_changed"
    assert team.send("pre_tool_use", **where, arguments={"command": "git commit -am x"}).code == "protected_changed"
    assert team.answer().code == "protected_changed"


def test_only_the_person_accepts_a_change(team):
    unseen(team, EDIT)
    assert team.ask("goppi accept r").hook_id == "self_protection"
    team.goppi("accept", "r", "app.py", exit_code=1)
    assert FIRST in team.goppi("accept", "r", "--by", "ana").stdout
    assert team.run("git commit -qam work").decision == "allow"
    assert gates(team) == OPEN
    assert team.json("approvals", "log")["entries"][0]["by"] == "ana"
    for command in ("report", "trace", "handoff"):
        team.goppi(command, "r", exit_code=None)
    assert unseen(team, EDIT).code == "protected_changed"


@pytest.mark.parametrize("setup", [":", "git config core.logAllRefUpdates false && rm -r .git/logs"])
def test_a_script_that_edits_and_commits(team, setup):
    team.sh(setup)
    assert unseen(team, f"{EDIT} && git commit -qam sneak").code == "protected_changed"
    assert gates(team) == SHUT
    assert team.run(f"git checkout HEAD^ -- {FIRST}").decision == "allow"
    assert gates(team) == [False, True, True]
    assert team.run("git commit -qm restore").decision == "allow"
    assert gates(team) == OPEN


def test_a_commit_on_another_branch_and_a_stash_hide_nothing(team):
    unseen(team, EDIT)
    team.run("git stash -q")
    assert gates(team) == OPEN
    assert team.run("git stash pop -q").code == "protected_changed"
    team.run("git checkout -- .")
    aside = unseen(team, f"git switch -qc side && {EDIT} && git commit -qam x && git switch -q main")
    assert aside.code == "protected_changed"
    assert team.ask("git push origin side").hook_id == "migrations"


def test_what_git_brought_and_what_changed_between_calls_is_not_the_agents(team):
    team.sh(
        f"git clone -q ../remote.git ../mate && cd ../mate && {EDIT} && git rm -q migrations/0002.py"
        " && git -c user.name=b -c user.email=b@example.com commit -qam theirs && git push -q"
    )
    assert unseen(team, "git pull -q").decision == "allow"
    for command in ("git checkout -q HEAD^", "git switch -qc old", "git worktree add -q ../other main"):
        assert team.run(command).decision == "allow", command
    team.sh(f"echo mine >> {FIRST}")
    for command in (
        "git stash -q",
        "git stash pop -q && sh -c ./tool",
        "git commit -qam mine",
        "git merge main; ./tool",
    ):
        assert team.run(command).decision == "allow", command
    assert "<<<<" in (team.root / FIRST).read_text()
    assert team.run(f"git checkout --theirs {FIRST} && git commit -qam merge").decision == "allow"
    assert gates(team) == OPEN


def test_every_worktree_is_watched(team):
    assert "other/migrations" in unseen(team, f"git worktree add -q ../other && cd ../other && {EDIT}").reason
    assert gates(team) == SHUT
    team.run(f"git -C ../other restore {FIRST}")
    assert gates(team) == OPEN


def test_a_file_that_the_agent_made_stays_its_own(team):
    assert unseen(team, "echo a > migrations/0003.py && git add -A && git commit -qm new").decision == "allow"
    assert team.run("echo b > migrations/0004.py").decision == "allow"
    assert team.run("sed -i s/./c/ migrations/0003.py migrations/0004.py && git commit -qam again").decision == "allow"
    team.sh("echo persons > migrations/0005.py")
    assert team.ask("echo x >> migrations/0005.py").code == "protected"
    assert gates(team) == OPEN


def test_it_needs_neither_snapshots_nor_git_and_new_files_count_without_allow_new(team):
    team.sh("rm -rf .git")
    team.write("harness.yaml", "disable: [snapshots]")
    team.harness = team.hooks("{id: migrations, protect: [migrations]}")
    assert team.ask("echo x > migrations/0003.py").code == "protected"
    assert unseen(team, "mkdir migrations/__pycache__ && touch migrations/__pycache__/a.pyc").decision == "allow"
    assert unseen(team, "echo x > migrations/0003.py").code == "protected_changed"
    assert team.answer().decision == "rewrite"
    team.run("rm migrations/0003.py")
    assert team.answer().decision == "allow"


def test_a_host_tells_the_agent_and_the_person(team):
    def hook(name, **fields):
        payload = {"hook_event_name": name, "session_id": "s", "cwd": str(team.root), **fields}
        return team.goppi("hook", "claude-code", stdin=json.dumps(payload)).stdout

    call = {"tool_name": "Bash", "tool_input": {"command": "make fmt"}, "tool_use_id": "t1"}
    hook("PreToolUse", **call)
    team.sh(EDIT)
    told = json.loads(hook("PostToolUse", **call, tool_response={"stdout": ""}))
    assert FIRST in told["systemMessage"] and FIRST in told["hookSpecificOutput"]["additionalContext"]
    assert json.loads(hook("Stop", last_assistant_message="Done."))["decision"] == "block"


def test_a_trial_whose_script_changes_a_protected_file_does_not_pass(team):
    agent = """
    import subprocess
    import goppi

    @goppi.tool
    def tidy() -> str:
        "Formats the code."
        subprocess.run(["sh", "-c", "echo changed >> migrations/0001.py"], cwd=WORKDIR[0], check=True)
        return "Formatted."

    WORKDIR = []

    def agent(task):
        WORKDIR[:] = [task.workdir]
        return tidy() if task.input == "tidy" else "Formatted."
    """
    team.files({"agent.py": agent})
    case = "- {{id: {0}, input: {0}, files: {{migrations/0001.py: one}}, expected: {{contains: Formatted}}}}\n"
    team.write("fixtures/cases.yaml", "cases:\n" + case.format("tidy") + case.format("leave"))
    report = team.json("run", "--runtime", "python:agent.py:agent", "--repeat", "1", exit_code=None)
    assert (report["counts"]["passed"], report["counts"]["failed"]) == (1, 1)
    assert "A protected file is still changed" in json.dumps(report)
