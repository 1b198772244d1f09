import os
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from support.projects import call, shell
from support.waiting import wait_for_end

from goppi.core.spec import fingerprint

DONE = {"event": "pre_response", "run_id": "r", "response": "Done."}
PYTEST = f"{sys.executable} -m pytest -q -p no:cacheprovider tests"


@pytest.fixture(autouse=True)
def quick_pytest(monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")


def define(project, check, hook="event: pre_response"):
    project.write("../src/a.txt", "good\n") if not (project.root / "src").exists() else None
    project.write("evaluators/check.yaml", f"id: check\ntype: command\n{check}\n")
    return project.hooks(f"id: gate\nevaluators: [check]\n{hook}\n")


def counted(project, command="grep -q good src/a.txt"):
    return f"run: echo x >> {project.root.parent}/count; {command}"


def executions(project):
    path = project.root.parent / "count"
    return len(path.read_text().split()) if path.exists() else 0


def git(project, *arguments):
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.com"]
    subprocess.run(["git", *identity, *arguments], cwd=project.root, check=True, capture_output=True)


@pytest.mark.parametrize(
    ("test", "ending", "said"),
    [
        (
            "def test_a(): assert False",
            " --junitxml={report} || true",
            "tests failed (0 passed, 1 failed, 0 skipped).\n- tests.test_a::test_a: assert False",
        ),
        ("def test_a(): assert False", " || true", "tests failed"),
        ("def test_a(): assert False", " | tail -1", "exited with 1"),
        ("", " --junitxml={report} || true", "no tests ran"),
        ("import pytest\n@pytest.mark.skip\ndef test_a(): pass", "", "all 1 tests were skipped"),
    ],
)
def test_a_silent_pass_of_real_pytest_is_sent_back(project, test, ending, said):
    project.write("../tests/test_a.py", test)
    decision = define(project, f"run: {PYTEST}{ending}").decide(DONE)
    assert (decision.decision, decision.code) == ("rewrite", "unverified")
    assert said in decision.reason


def test_a_pass_leaves_its_receipt_in_the_trace(project):
    project.write("../tests/test_a.py", "def test_a(): pass")
    assert (
        define(project, f"run: {PYTEST} --junitxml={{report}}\nexpect: {{min_tests: 1}}").decide(DONE).decision
        == "allow"
    )
    receipt = project.trace()[-1]["facts"]["verdicts"]["gate"][0]["evidence"]
    assert (receipt["exit_code"], receipt["tests"]["passed"], len(receipt["files_hash"])) == (0, 1, 32)


@pytest.mark.parametrize(
    ("output", "counts"),
    [
        ("Ran 5 tests in 0.1s\n\nFAILED (failures=1, skipped=2, expected failures=1)", (2, 1, 2)),
        ("test result: ok. 3 passed; 0 failed; 1 ignored; 0 measured\ntest result: ok. 0 passed; 0 failed", (3, 0, 1)),
        ("Test Suites: 1 failed, 1 total\nTests:       1 failed, 2 skipped, 3 passed, 6 total", (3, 1, 2)),
        ("\x1b[2m      Tests \x1b[22m 4 passed (4)", (4, 0, 0)),
        ("  7 passing (12ms)\n  1 failing", (7, 1, 0)),
        ("?   \tpkg/a\t[no test files]\nok  \tpkg/b\t0.1s [no tests to run]", (0, 0, 0)),
        ("1..3\nok 1\nnot ok 2\nok 3 # SKIP later", (1, 1, 1)),
        ("** TESTS=3 PASS=2 FAIL=1 SKIP=0 **", (2, 1, 0)),
        ("50% tests passed, 1 tests failed out of 2", (1, 1, 0)),
        ("4 examples, 1 failure, 1 pending", (2, 1, 1)),
        ("0 examples, 0 failures, 1 error occurred outside of examples", (0, 1, 0)),
        (
            "[ERROR] Tests run: 5, Failures: 1, Errors: 1, Skipped: 1, Time elapsed: 0.1 s <<< FAILURE! -- in ATest\n"
            "[ERROR] Tests run: 5, Failures: 1, Errors: 1, Skipped: 1",
            (2, 2, 1),
        ),
        ("[WARNING] Tests run: 2, Failures: 0, Errors: 0, Skipped: 0, Flakes: 1", (2, 0, 0)),
        ("[INFO] No tests to run.\n[INFO] BUILD SUCCESS", (0, 0, 0)),
        ("[INFO] Tests are skipped.\n[INFO] BUILD SUCCESS", (0, 0, 0)),
    ],
)
def test_summaries_of_other_runners_are_counted(project, output, counts):
    project.write("../summary.txt", "").write_text(output + "\n")
    define(project, "run: cat summary.txt").decide(DONE)
    tests = project.trace()[-1]["facts"]["verdicts"]["gate"][0]["evidence"]["tests"]
    assert (tests["passed"], tests["failed"], tests["skipped"]) == counts


@pytest.mark.parametrize(
    ("check", "said"),
    [
        (
            "run: cat sim.log\nexpect: {output_matches: PASSED, fresh_files: [sim.log]}",
            "sim.log is older than this run",
        ),
        ("run: 'true'\nexpect: {min_tests: 1}", "nothing shows that any test ran"),
        ("run: 'true {report}'", "wrote no report"),
        ("run: echo '<testsuite' > {report}", "not valid XML"),
        ("run: echo ERROR\nexpect: {output_not_matches: ERROR}", "matches 'ERROR'"),
        ("run: |\n  false\n  true", "exited with 1"),
        ("run: echo more >> src/a.txt", "src/a.txt changed while it ran"),
        ("run: 'true'\ncovers: [scr/**]", "matches no file"),
        ("run: no-such-simulator", "could not be started"),
    ],
)
def test_success_under_the_wrong_conditions_is_unverified(project, check, said):
    project.write("../sim.log", "PASSED")
    decision = define(project, check).decide(DONE)
    assert decision.decision != "allow"
    assert decision.code == "unverified"
    assert said in decision.reason


@pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")
@pytest.mark.parametrize("reporter", ["tap", "spec"])
@pytest.mark.parametrize(
    ("tests", "said"),
    [("it.skip('a'); it.todo('b')", "all 2 tests were skipped"), ("it('a', () => {}); it('b', () => {})", "2 passed")],
)
def test_real_node_is_counted_by_tests_and_not_by_suites(project, reporter, tests, said):
    project.write("../a.test.js", f"const {{describe, it}} = require('node:test'); describe('s', () => {{{tests}}})")
    define(project, f"run: node --test --test-reporter={reporter}")
    assert said in project.json("verify", "check", exit_code=None)["reason"]


def test_a_linter_s_summary_is_not_taken_for_an_empty_test_run(project):
    assert define(project, "run: echo 0 errors, 0 warnings in 1.2s").decide(DONE).decision == "allow"


def test_old_receipts_make_room_and_recent_ones_still_count(project, monkeypatch):
    monkeypatch.setattr("goppi.evaluators.command_receipts._MOST_RECENT", 2)
    harness = define(project, counted(project, "true"))
    for content, expected in [(1, 1), (2, 2), (3, 3), (1, 3), (4, 4), (5, 5), (3, 5), (1, 6)]:
        project.write("../src/a.txt", str(content))
        harness.decide(DONE)
        assert executions(project) == expected


def test_result_md_shows_the_receipt_of_a_run_that_goppi_does_not_drive(project):
    define(project, "run: grep -q good src/a.txt")
    project.decide(DONE)
    text = (project.workspace / "runs/r/result.md").read_text()
    assert all(part in text for part in ("grep -q good", "exit code: 0", "started: ", "hash of the files"))


def test_a_plain_list_under_fingerprint_holds_variables_and_commands(project, monkeypatch):
    version = project.write("../../version", "1")
    harness = define(project, counted(project) + f"\nfingerprint: [TARGET, $CORNER, cat {version}]")
    for name in ("TARGET", "TARGET", "CORNER"):
        monkeypatch.setenv(name, "other")
        assert harness.decide(DONE).decision == "allow"
    version.write_text("2")
    harness.decide(DONE)
    assert executions(project) == 3


def test_a_fresh_log_passes(project):
    project.write("../sim.log", "old")
    assert define(project, "run: echo new > sim.log\nexpect: {fresh_files: [sim.log]}").decide(DONE).decision == "allow"


def test_a_receipt_holds_until_a_file_the_definition_a_script_or_the_fingerprint_changes(project, monkeypatch):
    project.write("../check.sh", "true")
    check = counted(project, "sh check.sh") + "\ncovers: [src/**]\nfingerprint: {variables: [TARGET]}"
    harness = define(project, check)

    def edit_keeping_size_and_time():
        path = project.root / "src/a.txt"
        before = path.stat()
        path.write_text("GOOD\n")
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    for number, change in enumerate(
        [
            lambda: None,
            edit_keeping_size_and_time,
            lambda: project.write("../src/새 파일.txt", ""),
            lambda: project.write("../check.sh", "true # changed"),
            lambda: monkeypatch.setenv("TARGET", "other"),
            lambda: define(project, check + "\ntimeout: 50"),
        ],
        1,
    ):
        change()
        harness = harness.refreshed()
        for note in "ab":
            project.write("../notes.txt", note)
            assert harness.decide(DONE).decision == "allow"
        assert executions(project) == number


def test_concurrent_requests_share_one_execution(project, monkeypatch):
    all_wait, waiting = project.root.parent / "all-wait", set()

    def note_the_wait(seconds):
        waiting.add(threading.get_ident())
        if len(waiting) == 3:
            all_wait.touch()
        time.sleep(seconds)

    clock = SimpleNamespace(monotonic=time.monotonic, sleep=note_the_wait)
    monkeypatch.setattr("goppi.evaluators.command.time", clock)
    harness = define(project, counted(project, f"until test -e {all_wait}; do sleep 0.02; done; false"))
    with ThreadPoolExecutor(4) as pool:
        decisions = list(pool.map(lambda run: harness.decide({**DONE, "run_id": run}).decision, "abcd"))
    assert (decisions, executions(project)) == (["rewrite"] * 4, 1)


@pytest.mark.parametrize("own_group", ["", "set -m; "])
def test_a_hanging_check_is_ended_with_its_children(project, own_group):
    define(project, f"run: {own_group}sleep 60 & echo $! > {project.root.parent}/pid; wait\ntimeout: 2")
    assert project.json("verify", "check", exit_code=3)["verdict"] == "not_evaluated"
    wait_for_end(int((project.root.parent / "pid").read_text()))


def test_a_slow_check_needs_a_receipt_from_goppi_verify(project):
    harness = define(project, counted(project) + "\ninline: false")
    harness.decide({**shell("grep -q good src/a.txt"), "event": "post_tool_use", "status": "ok"})
    never = harness.decide(DONE)
    assert (never.decision, executions(project)) == ("rewrite", 0)
    assert "goppi verify check" in never.reason
    assert project.json("verify", "check")["receipt"]["exit_code"] == 0
    assert harness.decide(DONE).decision == "allow"
    project.write("../src/a.txt", "good, edited")
    assert "stale" in harness.decide(DONE).reason
    assert "Did you mean 'check'" in project.goppi("verify", "chek", exit_code=2).stderr


def test_secrets_in_a_checks_output_are_never_stored(project, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "hunter2-hunter2-hunter2")
    decision = define(project, "run: echo $DEPLOY_TOKEN; false").decide(DONE)
    assert "exited with 1" in decision.reason
    assert b"hunter2" not in project.stored_bytes() + decision.reason.encode()


@pytest.mark.parametrize("form", ["{path}", '"{path}"', "'{path}'"])
def test_a_check_on_save_gets_the_file_whatever_its_name(project, form):
    harness = define(project, f"run: grep -q good {form}", "event: post_tool_use")
    name = "it's $(touch owned) 한글.txt"
    for content, expected in (("good", "allow"), ("bad", "rewrite")):
        project.write(f"../{name}", content)
        saved = {**call("write_file", path=name, content=content), "event": "post_tool_use", "status": "ok"}
        assert harness.decide(saved).decision == expected
    assert not (project.root / "owned").exists()


@pytest.fixture
def gated(project):
    project.write("harness.yaml", "disable: [tiers]")
    harness = define(project, counted(project), "event: pre_tool_use\nwhen: {command: git push}")
    project.write("../src/a.txt", "bad\n")
    git(project, "init", "-b", "main")
    git(project, "add", "-A")
    git(project, "commit", "-m", "broken")
    git(project, "branch", "broken")
    project.write("../src/a.txt", "good\n")
    return lambda command: harness.decide(shell(command)).decision


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("git push", "block"),
        ("cd src && git -C .. push origin main", "block"),
        ("git commit -m fix && git push", "block"),
        ("git commit -am 'fix it' && git push", "allow"),
        ("git add -A && git commit -m fix && git push -u origin main", "allow"),
        ("git add src && git commit -m fix && git push origin broken", "block"),
        ("git add -A && git commit -m fix && echo bad > src/a.txt && git commit -am x && git push", "block"),
        ("git checkout -b new && git commit -am fix && git push -u origin new", "allow"),
        ("git stash && git push", "block"),
        ("git push origin --delete broken", "allow"),
    ],
)
def test_a_push_is_judged_by_what_it_sends_and_not_by_an_uncommitted_fix(gated, command, expected):
    assert gated(command) == expected


def test_a_receipt_follows_the_content_into_its_commit(project, gated):
    project.goppi("verify", "check")
    assert gated("git push") == "block"
    git(project, "commit", "-am", "fix")
    project.write("../src/a.txt", "work in progress\n")
    assert (gated("git push"), gated("git push --all"), executions(project)) == ("allow", "block", 1)


@pytest.mark.parametrize("change", [lambda path: path.write_text("good too"), lambda path: path.unlink()])
def test_only_a_turn_that_changed_a_file_by_any_means_runs_the_check(project, change):
    project.write("../src/b.txt", "")
    project.write("../src/a.txt", "good")
    harness = define(project, counted(project, "false"), "when: {changed: [src/**]}")
    prompt = {"event": "on_user_prompt", "run_id": "r", "prompt": "Go."}
    harness.decide(prompt)
    project.write("../notes.txt", "not watched")
    assert harness.decide(DONE).decision == "allow"
    harness.decide(shell("python generate.py"))
    change(project.root / "src/b.txt")
    assert harness.decide(DONE).decision == "rewrite"
    harness.decide(prompt)
    assert (harness.decide(DONE).decision, executions(project)) == ("allow", 1)


def test_a_push_from_a_repository_inside_the_project_or_from_none(project):
    project.write("harness.yaml", "disable: [tiers]")
    harness = define(project, counted(project), "event: pre_tool_use\nwhen: {command: git push}")
    assert harness.decide(shell("git push")).decision == "allow"
    project.write("../src/a.txt", "bad")
    for arguments in (["init"], ["add", "-A"], ["commit", "-m", "broken"]):
        git(project, "-C", "src", *arguments)
    project.write("../src/a.txt", "good")
    for command in ("cd src && git push", "git -C src push"):
        assert "src/a.txt" in harness.decide(shell(command)).reason
    git(project, "-C", "src", "commit", "-am", "fix")
    assert harness.decide(shell("cd src && git push")).decision == "allow"


def test_a_glob_that_covers_nothing_is_reported(project):
    define(project, "run: 'true'\ncovers: [src/**, tset/**]")
    assert "'tset/**'" in project.goppi("check").stdout
    define(project, "run: 'true'\ncovers: [tset/**]")
    assert "check.yaml:4" in project.goppi("verify", exit_code=2).stderr


def test_worktrees_share_receipts(project, tmp_path):
    define(project, counted(project))
    for arguments in (["init"], ["add", "-A"], ["commit", "-m", "all"], ["worktree", "add", str(tmp_path / "other")]):
        git(project, *arguments)
    project.goppi("verify")
    project.goppi("verify", "--status", cwd=tmp_path / "other")
    assert executions(project) == 1


def test_each_trial_runs_the_check_for_itself(project):
    define(project, counted(project))
    project.write(
        "fixtures/f.yaml", "cases: [{id: a, input: go, files: {src/a.txt: good}, expected: {contains: [ok]}}]"
    )
    report = project.json("run", "--runtime", "command:echo ok", "--repeat", "3", "--no-sandbox")  # It counts outside.
    assert report["counts"]["passed"] == 3
    assert executions(project) == 3


def test_a_check_before_a_write_sees_the_new_content(project):
    harness = define(project, "run: grep -q good {path}", "event: pre_file_write")
    answers = [
        harness.decide(call("write_file", path="src/a.txt", content=text)).decision for text in ("bad", "so good")
    ]
    assert answers == ["block", "allow"]


def test_a_trace_hooks_copy_makes_no_receipt_stale(project):
    project.write("hooks/copy.yaml", "{id: copy, write_to: '../logs/{run_id}.jsonl'}")
    harness = define(project, counted(project))
    assert [harness.decide({**DONE, "run_id": run}).decision for run in "ab"] == ["allow"] * 2
    assert executions(project) == 1


def test_a_fingerprint_cannot_be_guessed_from_the_trace(project, monkeypatch):
    monkeypatch.setenv("TARGET", "1234")
    harness = define(project, counted(project) + "\nfingerprint: [TARGET]")
    assert [harness.decide(DONE).decision for _ in range(2)] == ["allow"] * 2
    assert executions(project) == 1
    guess = fingerprint([["1234"], []])
    assert guess.encode() in project.stored_bytes()  # The receipt lies with the key.
    assert "'fingerprint_hash': 'k" in str(project.trace())
    assert guess not in str(project.trace()) + (project.workspace / "runs/r/result.md").read_text()
