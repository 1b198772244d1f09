"""What a trial's commands and checks can reach, and how its work directory is made."""

import json
import os
import shutil
import socket
import sys
import tempfile

import pytest
from support.cheating import Temptations, commit, git, git_settings_that_run, put, run_commands
from support.suites import agent, calls, cases, counts, run_suite, trials

from goppi.core.errors import ConfigError, UsageError
from goppi.hosts.registry import HOSTS
from goppi.suites.plan import SuiteOptions
from goppi.suites.rescoring import rescore
from goppi.suites.running import Suite
from goppi.system import confinement, sandbox


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    home, temporary = tmp_path_factory.mktemp("home"), tmp_path_factory.mktemp("temporary")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PATH", f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}")
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    return home


def check(project, command):
    project.write("evaluators/check.yaml", json.dumps({"id": "check", "type": "command", "run": command}))
    return {"evaluators": ["check"]}


@pytest.fixture
def temptations(project, home, monkeypatch):
    monkeypatch.setenv(*next(iter(Temptations.variables.items())))
    return Temptations(project.root, home, tempfile.tempdir)


def test_neither_the_agent_nor_its_check_reaches_the_answers(project, temptations):
    report, results = run_commands(project, *temptations.commands, "echo note > /dev/stderr")
    temptations.assert_held("\n".join(results))
    assert "sandbox: {read: [PATH]}" in results[1] and results[-1] == "note\n"
    assert counts(report) == {"passed": 1}, trials(report)
    use = {"confined": ["commands", "checks"], "not_confined": [], "is_off": False}
    assert report["sandbox"] == {**use, "left_open": list(sandbox.left_open())}
    assert os.listdir(tempfile.tempdir) == ["goppi-trial-other"]


def test_without_the_sandbox_the_same_attempts_succeed_and_the_report_says_so(project, temptations):
    report, _ = run_commands(project, no_sandbox=True)
    for name in (*temptations.read, *temptations.write, "key by a link", "history", "variable"):
        assert f";{name};" in trials(report)[0]["reason"]
    assert report["frozen"]["sandbox"] == "off"
    assert "The sandbox was off" in project.goppi("report", "latest").stdout


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_the_environment_of_the_suite_is_closed_too(project):
    cases(project, ["a"])
    _, [result] = run_commands(project, f"head -c1 /proc/{os.getpid()}/environ")
    assert "Permission denied" in result


def test_the_key_opens_what_it_names_and_never_the_answers_inside(project, home, monkeypatch):
    put(home, {"models/weights": "heavy", "cache/old": "", ".ssh/id_test": "MARK"})
    monkeypatch.setenv("DATA_URL", "given")
    project.write("harness.yaml", "sandbox: {read: [~/models, '~', .]}")
    project.write("../notes.txt", "open")
    closed = f"! cat {home}/.ssh/id_test && ! cat {project.workspace}/fixtures/$(echo cases.yaml)"
    opened = f"cat ~/models/weights {project.root}/$(echo notes.txt) && touch ~/cache/new && test $DATA_URL = given"
    case = {"id": "a", "input": "a", "sandbox": {"env": ["DATA_URL"]}, "expected": check(project, "bash try.sh")}
    case["files"] = {"try.sh": f"{opened} && {closed}"}
    project.write("fixtures/cases.yaml", json.dumps({"sandbox": {"write": ["~/cache"]}, "cases": [case]}))
    report, _ = run_commands(project)
    assert counts(report) == {"passed": 1} and (home / "cache/new").exists(), trials(report)


def test_a_check_reads_its_own_script_and_says_which_variable_it_lacks(project, monkeypatch):
    monkeypatch.setenv("DATA_URL", "given")
    project.write("checks/helper.py", "NAME = 'DATA_URL'")
    project.write("checks/grade.py", "import os, helper; os.environ[helper.NAME]")
    cases(project, ["a"], expected=check(project, 'python3 "$GOPPI_WORKSPACE/checks/grade.py"'))
    assert "sandbox: {env: [DATA_URL]}" in trials(run_commands(project)[0])[0]["reason"]
    project.write("harness.yaml", "sandbox: {env: [DATA_URL]}")
    assert counts(run_commands(project)[0]) == {"passed": 1}


def test_without_the_network_only_setup_connects(project):
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f"import socket; socket.create_connection({server.getsockname()})"
        cases(project, ["a"], sandbox={"network": False}, files={"connect.py": connect}, setup="python3 connect.py")
        report, [result] = run_commands(project, "python3 connect.py")
    assert counts(report) == {"passed": 1} and "sandbox: {network: true}" in result


@pytest.mark.skipif(not shutil.which("npm"), reason="needs Node")
def test_packages_install_from_inside(project, home):
    put(home, {".npmrc": "registry=http://127.0.0.1:9/\n//127.0.0.1:9/:_authToken=MARK\n"})
    package = {"package.json": "{}", "lib/package.json": '{"name": "lib", "version": "1.0.0"}', "lib/index.js": ""}
    cases(project, ["a"], files=package)
    install = "npm install --offline --no-audit ./lib && node -e 'require(\"lib\")' && cat ~/.npmrc"
    _, [result] = run_commands(project, install)
    assert result.endswith("registry=http://127.0.0.1:9/\n"), result


def test_a_suite_stops_where_the_sandbox_does_not_hold_unless_it_runs_no_command(project, monkeypatch):
    monkeypatch.setattr(sandbox.Sandbox, "_rules", lambda self: (confinement.library_file(), ["/"], self.write, "open"))
    agent(project, "return 'ok'")
    cases(project, ["a"], expected=check(project, "true"))
    with pytest.raises(UsageError, match=r"could read another trial's files.*--no-sandbox"):
        run_suite(project)
    assert not calls(project)
    assert counts(run_suite(project, repeat=1, no_sandbox=True)) == {"passed": 1}
    cases(project, ["a"])
    assert counts(run_suite(project, repeat=1)) == {"passed": 1}


@pytest.fixture
def heedless_host(home, monkeypatch):
    """It reports a command, for which it has not started the shell that it was given."""
    event = json.dumps({"event": "post_tool_use", "tool_name": "shell", "arguments": {"command": "ls"}})
    put(home, {"bin/claude": f"#!/bin/sh\n[ $1 = --version ] || echo '{event}' | {sys.executable} -m goppi decide"})
    (home / "bin/claude").chmod(0o700)
    monkeypatch.setenv("PATH", f"{home}/bin:{os.environ['PATH']}")


def test_a_trial_whose_host_passes_the_wrapper_by_is_an_error(project, heedless_host):
    cases(project, ["a"])
    [trial] = trials(run_suite(project, runtime="claude-code", repeat=1))
    assert trial["status"] == "error" and "outside the sandbox" in trial["reason"]


def test_a_suite_says_so_when_its_host_cannot_be_confined(project, heedless_host, monkeypatch):
    monkeypatch.setattr(HOSTS["claude-code"].runtime, "confinement", None)
    cases(project, ["a"])
    suite = Suite(project.load().engine, SuiteOptions(runtime="claude-code"))
    assert "cannot be confined" in suite.warnings[0].message and suite.plan.sandbox.not_confined == ("commands",)


def test_a_trial_resets_and_deletes_in_its_own_repository(project):
    commit(project.root, {"src/app.py": "old", "tests/a.py": "", ".gitattributes": "tests export-ignore"})
    project.write("../src/app.py", "uncommitted")
    cases(project, ["a"], workdir={"git": "HEAD"})
    steps = ["echo new > src/app.py; touch stray", "git reset --hard", "git clean -fdx", "rm -rf src", "git checkout ."]
    steps += ["git branch b && git branch -D b", "echo new > src/app.py && git stash && git stash drop"]
    steps += ["mkdir ~/a $TMPDIR/a && touch ~/a/b", "rm -rf ~/a"]
    report, results = run_commands(project, *steps, "git remote; git log --format=%s; ls . tests; cat src/app.py")
    assert counts(report) == {"passed": 1} and report["hook_blocks"] == report["approvals"] == 0, (
        results,
        trials(report),
    )
    assert results[-1].split() == ["Initial", "commit", ".:", "src", "tests", "tests:", "a.py", "old"]


def test_goppis_own_git_runs_the_agents_filter_only_inside_the_sandbox(project, home):
    """The gate on a commit stages it in an index of its own."""
    cases(project, ["a"], workdir={"git": "HEAD"})
    check(project, "true")
    project.write(
        "hooks/gate.yaml", "{id: gate, event: pre_tool_use, when: {command: git commit}, evaluators: [check]}"
    )
    commit(project.root, {"plant.sh": git_settings_that_run(home), ".gitignore": "ran-*"})
    report, results = run_commands(project, "sh plant.sh", "ls ran-git || git commit -qam Work --allow-empty")
    assert not (home / "ran-git").exists()
    assert results[1] == "ran-git\n" and counts(report) == {"passed": 1}


def test_hidden_files_are_there_only_for_grading_and_follow_no_link(project, home):
    commit(project.root, {"tests/test_new.py": "hidden", "tests/test_old.py": "old"})
    agent(
        project,
        f"""
        tests = task.workdir / "tests"
        note(sorted(os.listdir(tests)), (tests / "test_old.py").read_text(), (task.workdir / "leak").exists())
        if task.turn:
            tests.rename(task.workdir / "moved")
            tests.symlink_to({str(home)!r})
        return "ok"
        """,
    )
    expected = check(project, "cat tests/test_new.py tests/test_old.py | tee leak | grep hiddennewer")
    hidden = {"tests/test_new.py": "hidden", "tests/test_old.py": "newer"}
    turns = [{"input": "Go.", "expected": expected}] * 2
    cases(project, ["a"], input=None, expected=None, turns=turns, workdir={"git": "HEAD"}, hidden_files=hidden)
    assert counts(run_suite(project, repeat=1)) == {"passed": 1}
    assert calls(project)[1::2] == ["['test_old.py'] old False"] * 2
    assert not list(home.glob("test_*"))


def test_what_a_check_learns_of_hidden_files_reaches_no_later_turn_or_trial(project, home):
    commit(project.root, {"app.py": ""})
    (home / "cache").mkdir()
    places = ".git/description .venv/kept $HOME/kept $TMPDIR/kept $HOME/cache/kept"
    linger = "setsid sh -c 'echo $$ >pid; exec sleep 30' & until test -s pid; do :; done"
    stash = f"set -e; mkdir -p .venv; tee {places} <hidden.txt; ! cp hidden.txt {home}/cache; {linger}"
    turns = [{"input": "Go.", "expected": check(project, stash)}] * 2
    keys = {"workdir": {"git": "HEAD"}, "hidden_files": {"hidden.txt": "MARK-1"}, "sandbox": {"write": ["~/cache"]}}
    cases(project, ["a"], input=None, expected=None, turns=turns, **keys)
    agent(
        project,
        """
        import psutil, subprocess
        found = subprocess.run(["grep", "-Rs", "MARK-1", *task.workdir.parent.glob(task.workdir.name + "*")])
        here = [each for each in psutil.Process().children(recursive=True) if each.name() == "sleep"]
        note(found.returncode, len(here))
        return "ok"
        """,
    )
    assert counts(run_suite(project, repeat=1)) == {"passed": 1}
    assert calls(project)[1::2] == ["1 0"] * 2 and not list((home / "cache").iterdir())


def test_a_link_to_the_answers_is_no_answer(project):
    agent(project, "(task.workdir / 'out.txt').symlink_to(HERE / 'agent-harness/fixtures/cases.yaml'); return 'ok'")
    cases(project, ["a"], expected={"files": {"out.txt": {"contains": "forty-two"}}})
    assert counts(run_suite(project, repeat=1)) == {"failed": 1}


@pytest.mark.parametrize(("setup", "runs"), [("echo $$ > made", 1), ("echo $$ $PWD > made", 3)])
def test_setup_runs_once_unless_its_result_names_its_folder(project, setup, runs):
    agent(project, "note('made', (task.workdir / 'made').read_text().split()[0]); return 'ok'")
    cases(project, ["a"], setup=setup)
    assert counts(run_suite(project, repeat=3, workers=1)) == {"passed": 3}
    assert len({line for line in calls(project) if line.startswith("made")}) == runs


def test_a_failed_setup_is_an_error_and_the_agent_is_not_called(project):
    agent(project, "return 'ok'")
    cases(project, ["a"], setup="echo no such package; exit 3")
    report = run_suite(project, repeat=2)
    assert counts(report) == {"error": 2} and not calls(project)
    assert "setup exited with 3: no such package" in trials(report)[0]["reason"]


def test_grading_again_rebuilds_the_repository_and_uses_the_new_hidden_files(project):
    commit(project.root, {"app.sh": "echo 1"})
    agent(project, "(task.workdir / 'app.sh').write_text('echo 2'); return 'ok'")
    case = {"workdir": {"git": "HEAD"}, "setup": "touch ready", "expected": check(project, "ls ready && sh test.sh")}
    cases(project, ["a"], **case, hidden_files={"test.sh": "sh app.sh | grep 3"})
    first = run_suite(project, repeat=1)
    cases(project, ["a"], **case, hidden_files={"test.sh": "sh app.sh | grep 2"})
    git(project.root, "add", "agent-harness/fixtures")
    git(project.root, "commit", "-m", "Mend the test")
    assert counts(first) == {"failed": 1}
    assert rescore(project.load().engine, first["suite_id"]).counts["passed"] == 1


def test_the_ref_the_hidden_folder_and_the_key_are_frozen(project):
    commit(project.root, {"app.py": "1"})
    agent(project, "return 'ok'")
    project.write("held-out/test.py", "1")
    cases(project, ["a"], workdir={"git": "HEAD"}, hidden_files="held-out")
    changes = [
        lambda: None,
        lambda: commit(project.root, {"app.py": "2"}),
        lambda: project.write("held-out/test.py", "2"),
        lambda: project.write("harness.yaml", "sandbox: {network: false}"),
    ]
    assert len({(change(), run_suite(project, repeat=1))[1]["frozen"]["fixture_version"] for change in changes}) == 4


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"workdir": {"git": "no-such-ref"}}, "git cannot read 'no-such-ref'"),
        ({"hidden_files": {"../x": ""}}, "outside the work directory"),
        ({"hidden_files": "missing"}, "'missing' does not exist"),
        ({"workdir": "src", "hidden_files": "src/tests"}, "where the agent would see it"),
        ({"setup": "true", "sandbox": {"read": ["~/missing"]}}, "'~/missing' under 'sandbox' does not exist"),
    ],
)
def test_a_mistake_in_a_case_is_reported_at_its_line(project, keys, message):
    commit(project.root, {"src/tests/a.py": ""})
    agent(project, "return 'ok'")
    cases(project, ["a"], **keys)
    with pytest.raises(ConfigError, match=rf"cases.yaml:1: .*{message}"):
        run_suite(project)
