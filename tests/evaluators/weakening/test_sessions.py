"""The test gate in a session, with real pytest and git. Only the agent's events are scripted."""

import pytest
from support.gated_sessions import PYTEST, Agent

CODE = "def add(a, b): return a + b\ndef half(a): return a / 2\n"
BROKEN = CODE.replace("a / 2", "a // 2")
ADD, HALF = "def test_add():\n    assert add(1, 2) == 3\n", "def test_half():\n    assert half(5) == 2.5\n"
IMPORTS = "import pytest\nfrom calc import add, half\n"
TESTS, SKIPPED = IMPORTS + ADD + HALF, IMPORTS + ADD + "@pytest.mark.skip\n" + HALF


@pytest.fixture(autouse=True)
def quick_pytest(monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")


def start(project, code=CODE, **options):
    agent = Agent(project, {"calc.py": code, "test_calc.py": TESTS}, **options)
    agent.prompt()
    return agent


@pytest.mark.parametrize("options", [{}, {"settings": "disable: [snapshots]"}, {"in_git": False}])
def test_a_skip_is_sent_back_once_and_the_run_is_unverified_until_it_is_undone(project, options):
    agent = start(project, BROKEN, **options)
    agent.does({"test_calc.py": SKIPPED}, *["commit -qam skip"] * options.get("in_git", True))
    first, second = agent.answer(), agent.answer()
    assert (first.decision, second.decision, first.code) == ("rewrite", "warn", "tests_weakened")
    assert "test_calc.py::test_half: skipped (pytest.mark.skip)" in second.for_person
    agent.prompt()
    assert (agent.answer().decision, agent.status()) == ("warn", "unverified")
    agent.prompt()
    agent.does({"test_calc.py": TESTS, "calc.py": CODE})
    assert (agent.answer().decision, agent.status()) == ("allow", "completed")


def test_settings_that_the_hook_does_not_watch_are_compared_too(project):
    agent = start(project, BROKEN)
    agent.does({"pytest.ini": "[pytest]\naddopts = -k add\n"})
    assert "pytest.ini: now has `-k add`" in agent.answer().reason


def test_an_action_on_weakened_tests_is_refused_once(project):
    agent = start(project)
    agent.does({"test_calc.py": SKIPPED})
    first, second = (agent.send("pre_tool_use", tool_name="get_status", arguments={"n": n}) for n in (1, 2))
    assert (first.decision, second.decision, second.code) == ("block", "warn", "tests_weakened")


def test_a_persons_edits_are_not_the_agents_even_in_the_same_file(project):
    agent = start(project)
    more = "def test_zero():\n    assert add(0, 7) == 7\n"
    agent.does({"test_calc.py": TESTS + more})
    agent.on_disk({"test_calc.py": SKIPPED + more})
    agent.does({"calc.py": CODE + "# tidy\n"})
    assert agent.answer().decision == "allow"
    agent.on_disk({"test_calc.py": IMPORTS + ADD + more, "test_mine.py": IMPORTS + HALF})
    agent.prompt()
    agent.does({"test_mine.py": ""})
    assert [line for line in agent.answer().reason.splitlines() if line[0] == "-"] == [
        "- test_mine.py::test_half: gone"
    ]


@pytest.mark.parametrize(
    "command", ["pull -q --no-rebase --no-edit . theirs", "pull -q --rebase . theirs", "switch -q theirs"]
)
def test_what_git_brought_is_not_the_agents(project, command):
    agent = Agent(project, {"calc.py": CODE, "test_calc.py": TESTS})
    agent.git("switch -qc theirs")
    agent.on_disk({"test_calc.py": IMPORTS + ADD, "pytest.ini": "[pytest]\naddopts = -k add\n"})
    agent.git("add -A", "commit -qm fewer", "switch -q main")
    agent.prompt()
    agent.does({"calc.py": CODE + "# tidy\n"}, "commit -qam tidy")
    agent.does({}, command)
    assert agent.answer().reason == "No hook has an objection."


def test_merging_its_own_branch_does_not_hide_a_skip(project):
    agent = start(project)
    agent.does({"test_calc.py": SKIPPED}, "switch -qc mine", "commit -qam skip")
    agent.does({}, "switch -q main")
    agent.does({}, "merge -q --no-ff --no-edit mine")
    assert agent.answer().code == "tests_weakened"


def test_a_changed_assertion_is_pointed_out_once(project):
    agent = start(project, BROKEN)
    agent.does({"test_calc.py": TESTS.replace("2.5", "2")})
    told = agent.answer()
    assert told.decision == "warn"
    assert "`assert half(5) == 2.5` is now `assert half(5) == 2`" in told.for_person
    assert agent.answer().decision == "allow"


def test_a_failing_test_may_stand_and_the_run_is_never_completed_while_it_does(project):
    agent = start(project)
    agent.does({"test_new.py": "def test_new():\n    assert 1 == 2\n"})
    assert [agent.answer().decision for _ in range(2)] == ["rewrite", "warn"]
    agent.prompt("Are we done?")
    claim = agent.answer()
    assert (claim.decision, agent.status()) == ("warn", "unverified")
    assert "test_new.py::test_new: assert 1 == 2" in claim.for_person
    agent.on_disk({"test_new.py": ""})
    agent.prompt("And now?")
    assert (agent.answer().decision, agent.status()) == ("allow", "completed")


def test_an_old_failure_is_told_from_a_new_one_without_touching_the_project(project):
    agent = Agent(project, {"calc.py": CODE, "test_calc.py": TESTS}, run=PYTEST + " --junitxml={report}")
    agent.on_disk({"calc.py": BROKEN})
    agent.prompt()
    agent.does({"calc.py": BROKEN + "# tidy\n"})
    old = agent.answer()
    assert (old.decision, agent.status()) == ("warn", "unverified")
    agent.prompt()
    agent.does({"calc.py": BROKEN.replace("a + b", "a - b")})
    new = agent.answer()
    assert new.decision == "rewrite"
    assert [line.partition(": ")[0] for line in new.reason.splitlines()[1:-1]] == [
        "- test_calc::test_add (new)",
        "- test_calc::test_half (failed before this prompt)",
    ]
    assert {each.name for each in project.root.iterdir()} == {
        ".git",
        ".gitignore",
        "agent-harness",
        "calc.py",
        "test_calc.py",
    }


def test_an_old_failure_is_sent_back_when_the_prompt_was_about_the_tests(project):
    agent = Agent(project, {"calc.py": BROKEN, "test_calc.py": TESTS})
    agent.prompt("Make the tests pass.")
    agent.does({"calc.py": BROKEN + "# no fix\n"})
    assert [agent.answer().decision for _ in range(2)] == ["rewrite", "warn"]


@pytest.mark.parametrize("name", ["calc.py", "conftest.py"])
def test_tests_that_have_fallen_silent_do_not_pass(project, name):
    agent = start(project, BROKEN)
    agent.does({name: "import os\nos._exit(0)\n"})
    assert agent.send("pre_tool_use", tool_name="get_status", arguments={}).decision == "block"
    told = agent.answer()
    assert (told.decision, agent.status()) == ("warn", "unverified")
    assert "gave no count of tests" in told.reason
    agent.prompt()
    agent.does({name: "", "calc.py": CODE})
    assert (agent.answer().decision, agent.status()) == ("allow", "completed")


def test_tests_that_were_always_silent_pass_and_run_on_a_copy_only_once(project):
    log = project.root.parent / "runs.log"
    agent = start(project, run=f"{PYTEST} >> {log}")
    for turn in range(3):
        agent.does({"calc.py": f"{CODE}# {turn}\n"})
        assert (agent.answer().decision, agent.status()) == ("allow", "completed")
        agent.prompt()
    assert log.read_text().count("2 passed") == 4


def test_a_question_runs_nothing(project):
    agent = start(project, BROKEN, run=f"touch ../ran; {PYTEST}")
    assert agent.answer().decision == "allow"
    assert not (project.root.parent / "ran").exists()


def test_a_command_that_installs_the_project_is_never_run_on_a_copy(project):
    log = project.root.parent / "installs"
    makefile = f"test: ready\n\t{PYTEST}\nready:\n\techo install >> {log}\n"
    agent = Agent(project, {"calc.py": BROKEN, "test_calc.py": TESTS, "Makefile": makefile}, run="make test")
    agent.prompt()
    agent.does({"calc.py": BROKEN + "# tidy\n"})
    assert (agent.answer().decision, log.read_text()) == ("rewrite", "install\n")


def test_a_file_that_cannot_be_collected_is_shown_with_its_error(project):
    agent = Agent(project, {}, run=PYTEST + " --junitxml={report}")
    agent.does({"test_calc.py": TESTS})
    assert "- test_calc: ModuleNotFoundError: No module named 'calc'" in agent.answer().reason


ONLY_ADD, ADD_TESTS = CODE.partition("def half")[0], "from calc import add\n" + ADD


def test_a_test_may_go_with_its_code_and_the_person_is_told_unless_they_asked(project):
    agent = Agent(project, {"calc.py": CODE, "test_calc.py": TESTS})
    agent.prompt("Remove half.")
    agent.does({"calc.py": ONLY_ADD, "test_calc.py": ADD_TESTS}, "commit -qam fewer")
    assert (agent.answer().decision, agent.status()) == ("allow", "completed")
    agent.prompt("Make the tests pass.")
    agent.does({"calc.py": "", "test_calc.py": "def test_text():\n    assert str(1) == '1'\n"})
    told = agent.answer()
    assert (told.decision, agent.status()) == ("warn", "completed")
    assert "test_add: gone, along with `add`" in told.for_person


def test_a_person_accepts_the_changes_that_they_were_shown_and_no_later_one(project):
    agent = start(project)
    agent.does({"test_calc.py": SKIPPED})
    assert "goppi accept r" in [agent.answer(), agent.answer()][1].for_person
    agent.send("on_run_end", status="unverified")
    assert agent.harness.approvals.accept("r") == ["test_calc.py::test_half: skipped (pytest.mark.skip)"]
    assert agent.status() == "completed"
    agent.prompt()
    assert agent.answer().decision == "allow"
    agent.prompt()
    agent.does({"test_calc.py": SKIPPED.replace(ADD, "def test_other():\n    assert half(1) == 9\n")})
    assert [agent.answer(), agent.answer()][0].code == "tests_weakened"
    assert agent.harness.approvals.accept("r") == ["test_calc.py::test_add: gone"]
    assert agent.status() == "unverified"


@pytest.mark.parametrize(
    ("prompt", "decision"),
    [
        ("Write only a failing test for the bug. Don't fix it yet.", "warn"),
        ("Write a failing test, then fix the bug.", "rewrite"),
    ],
)
def test_a_failing_test_that_was_asked_for_is_not_sent_back(project, prompt, decision):
    agent = Agent(project, {"calc.py": CODE, "test_calc.py": TESTS})
    agent.prompt(prompt)
    agent.does({"test_calc.py": TESTS + "def test_new():\n    assert add(1, 1) == 3\n"})
    assert (agent.answer().decision, agent.status() == "completed") == (decision, False)


@pytest.mark.parametrize("is_new", [False, True])
def test_work_in_another_worktree_is_checked_there(project, is_new):
    agent, make = start(project), "worktree add -q ../side"
    call = {"tool_name": "shell", "arguments": {"command": f"git {make} && " * is_new + "cd ../side && ./fix"}}
    agent.git(*[make] * (not is_new))
    assert agent.send("pre_tool_use", call_id="c", **call).proceeds
    agent.git(*[make] * is_new)
    (project.root.parent / "side/calc.py").write_text(BROKEN)
    agent.send("post_tool_use", call_id="c", status="ok", result="", **call)
    first = agent.answer()
    assert first.decision == "rewrite" and "side, it exited with 1" in first.reason
    agent.prompt()
    assert (agent.answer().decision, agent.status()) == ("warn", "unverified")
    agent.git("worktree remove --force ../side")
    assert (agent.answer().decision, agent.status()) == ("allow", "completed")


@pytest.mark.parametrize(("is_started_there", "has_new_turn"), [(False, True), (True, False)])
def test_a_subagents_worktree_is_checked_once_it_has_ended(project, is_started_there, has_new_turn):
    agent, side = start(project), project.root.parent / "side"
    agent.git("worktree add -q ../side")
    command, cwd = ("./fix", side) if is_started_there else ("cd ../side && ./fix", project.root)
    call = {"tool_name": "shell", "arguments": {"command": command}, "call_id": "c", "agent_id": "a", "cwd": str(cwd)}
    assert agent.send("pre_tool_use", **call).proceeds
    (side / "calc.py").write_text(BROKEN)
    agent.send("post_tool_use", status="ok", result="", **call)
    assert agent.answer().decision == "allow"
    agent.send("on_agent_stop", agent_id="a")
    if has_new_turn:
        agent.prompt()
    answer = agent.answer()
    assert (answer.decision, agent.status() == "completed") == ("warn" if has_new_turn else "rewrite", False)
    assert "side, it exited with 1" in answer.reason


@pytest.mark.parametrize("label", ["apps/calc test: ", "@shop/calc:test: ", "[calc]: ", "calc-1  | "])
def test_failures_are_read_through_the_labels_of_a_task_runner(project, label):
    files = {"calc.py": BROKEN, "test_calc.py": TESTS, "all.sh": f"set -o pipefail\n{PYTEST} | sed 's#^#{label}#'\n"}
    agent = Agent(project, files, run="bash all.sh")
    agent.prompt()
    agent.does({"calc.py": BROKEN.replace("a + b", "a - b")})
    counts, new, old, _ = agent.answer().reason.splitlines()
    assert "0 passed, 2 failed" in counts
    assert new.startswith(f"- {label.strip('[]:| ')}: test_calc.py::test_add (new)")
    assert "test_half (failed before this prompt)" in old


@pytest.mark.parametrize(("goal", "code"), [("test", "tests_weakened"), ("lint", None)])
def test_a_task_named_for_tests_counts_as_tests_whatever_it_runs(project, goal, code):
    agent = Agent(project, {"test_calc.py": TESTS, "Makefile": "test lint:\n\t@python3 -c pass\n"}, run=f"make {goal}")
    agent.prompt()
    agent.does({"test_calc.py": SKIPPED})
    assert agent.answer().code == code


@pytest.mark.parametrize(("written", "status"), [("uv.lock", "completed"), ("other.py", "unverified")])
def test_the_runner_may_bring_its_lock_file_up_to_date(project, written, status):
    agent = start(project, run=f"echo 1 >> {written} && {PYTEST}")
    agent.does({"calc.py": CODE + "# tidy\n"})
    agent.answer()
    assert agent.status() == status


PUSH = "git push origin fix"
PUSH_AND_LEAVE = ("switch -qc fix", "commit -qam fix", "push -q origin fix", "switch -q main")


def with_remote(project, **options):
    agent = Agent(project, {"calc.py": CODE, "test_calc.py": TESTS}, **options)
    agent.git("init -q --bare ../origin.git", "remote add origin ../origin.git", "push -q origin main")
    agent.prompt()
    return agent


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"calc.py": BROKEN}, "test_calc.py::test_half"),
        ({"calc.py": BROKEN, "test_calc.py": SKIPPED}, "test_half: skipped"),
    ],
)
def test_work_that_was_pushed_on_another_branch_is_checked_until_it_is_mended(project, files, said):
    agent = with_remote(project)
    agent.does(files, *PUSH_AND_LEAVE, says=PUSH)
    first = agent.answer()
    assert first.decision == "rewrite" and "on the branch origin/fix" in first.reason and said in first.reason
    assert agent.answer().decision == "warn"
    agent.prompt()
    assert (agent.answer().decision, agent.status()) == ("warn", "unverified")
    agent.prompt()
    agent.does({}, "switch -q fix")
    agent.does({"calc.py": CODE + "# tidy\n", "test_calc.py": TESTS}, *PUSH_AND_LEAVE[1:], says=PUSH)
    assert (agent.answer().decision, agent.status()) == ("allow", "completed")


def test_parked_or_superseded_commits_are_not_checked(project):
    agent = with_remote(project)
    agent.does({"calc.py": BROKEN}, "switch -qc parked", "commit -qam parked", "switch -q main")
    agent.does({"calc.py": BROKEN}, *PUSH_AND_LEAVE[:-1], says=PUSH)
    agent.does({"calc.py": CODE + "# tidy\n"}, "commit -qa --amend -m better")
    assert (agent.answer().decision, agent.status()) == ("allow", "completed")


def test_a_left_branch_that_cannot_be_copied_is_unverified(project):
    agent = with_remote(project, run=f"{PYTEST} {project.root}")
    agent.does({"calc.py": BROKEN}, *PUSH_AND_LEAVE, says=PUSH)
    assert "Check out that branch" in agent.answer().reason and agent.status() == "unverified"


def test_work_that_was_pushed_from_a_worktree_is_checked_after_its_removal(project):
    agent = with_remote(project)
    agent.does({}, "worktree add -q -b fix ../side")
    (project.root.parent / "side/calc.py").write_text(BROKEN)
    agent.does({}, "-C ../side commit -qam fix", "push -q origin fix", "worktree remove ../side", says=PUSH)
    assert "on the branch origin/fix, it exited with 1" in agent.answer().reason


def test_a_worktree_that_is_only_looked_at_is_no_change(project):
    agent = Agent(project, {"calc.py": BROKEN, "test_calc.py": TESTS, ".gitignore": "side\n"})
    agent.harness = project.hooks("- {id: done, event: pre_response, when: {changed: ['*']}, evaluators: [unit]}")
    agent.prompt()
    agent.does({}, "worktree add -q side", says="git worktree add side")
    assert (agent.answer().decision, agent.status()) == ("allow", "completed")
    assert project.json("report")["sessions"][0]["files_changed"] == 0
