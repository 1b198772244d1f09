"""`goppi run` keeps a Python agent in worker processes."""

import os
import subprocess

import psutil
import pytest
from support.projects import GOPPI
from support.suites import RUN, agent, calls, cases, counts, trials
from support.waiting import wait_for_end, wait_until

ONCE = (*RUN, "--repeat", 1)
IS_GONE = """
    import psutil
    pids = [int(line.split()[1]) for line in open(HERE / "calls.log") if line.startswith("PID")]
    alive = [pid for pid in pids if psutil.pid_exists(pid) and psutil.Process(pid).status() != "zombie"]
    return "ok" if pids and not alive else "alive"
"""
HOLDS_THE_LOCK = '__import__("re").match("(a+)+b", "a" * 99)'
DETACH = 'note("PID", os.popen("env -i setsid sleep 600 >/dev/null 2>&1 & echo $!").read().strip())'


def outcomes(report):
    return [(trial["status"], trial["code"]) for trial in trials(report)]


@pytest.mark.parametrize("hang", ["time.sleep(600)", HOLDS_THE_LOCK])
def test_a_time_out_ends_the_agent_and_its_processes_before_the_next_trial(project, hang):
    agent(project, f'\n    if task.case_id == "a":\n        note("PID", os.getpid()); {DETACH}; {hang}{IS_GONE}')
    cases(project, "ab")
    report = project.json(*ONCE, "--concurrency", 1, "--timeout", 1.5, exit_code=1)
    assert outcomes(report) == [("failed", "timeout"), ("passed", None)]


def test_what_a_finished_trial_left_running_ends_with_it(project):
    agent(project, f'\n    if task.case_id == "a":\n        {DETACH}; return "ok"{IS_GONE}')
    cases(project, "ab")
    assert counts(project.json(*ONCE, "--concurrency", 1)) == {"passed": 2}


def test_one_worker_imports_the_agent_once_and_keeps_what_the_module_started(project):
    source = """
        import os, subprocess, threading
        os.mkdir(os.path.dirname(__file__) + "/only-once")
        server, together = subprocess.Popen(["sleep", "600"]), threading.Barrier(4)

        def answer(task):
            together.wait()
            return "ok" if server.poll() is None else "gone"
    """
    project.write("../agent.py", source)
    cases(project, "abcdefgh")
    assert counts(project.json(*ONCE, "--workers", 1)) == {"passed": 8}
    (project.root / "only-once").rmdir()
    assert "--workers 1" in project.goppi(*ONCE, exit_code=3).stderr


@pytest.mark.parametrize("death", ["os.kill(os.getpid(), 9)", '__import__("ctypes").CDLL(None)._exit(0)'])
def test_only_the_trial_that_kills_its_worker_again_has_failed(project, death):
    body = f"""
        if task.case_id == "kills":
            wait_for("beside"), (HERE / "died").touch(), {death}
        if task.case_id == "innocent" and not (HERE / "died").exists():
            (HERE / "beside").touch(), time.sleep(600)
        return "ok"
    """
    agent(project, body)
    cases(project, ["kills", "innocent", "later"])
    report = project.json(*ONCE, "--workers", 1, "--concurrency", 2, exit_code=1)
    assert outcomes(report) == [("failed", "crash"), ("passed", None), ("passed", None)]
    assert sorted(calls(project)) == ["innocent 0"] * 2 + ["kills 0"] * 2 + ["later 0"]


QUICK = [f"quick{number}" for number in range(120)]


@pytest.mark.parametrize(
    ("trouble", "code", "runs"),
    [("os.kill(os.getpid(), 9)", "crash", 2), ("time.sleep(600)", "timeout", 1), (HOLDS_THE_LOCK, "timeout", 1)],
)
def test_trouble_amid_quick_trials_is_one_trials_alone(project, trouble, code, runs):
    agent(project, f'if task.case_id == "odd": {trouble}\nreturn "ok"')
    cases(project, [*QUICK[:70], "odd", *QUICK[70:]])
    report = project.json(*ONCE, "--concurrency", 1, "--timeout", 1, exit_code=1)
    assert outcomes(report) == [("passed", None)] * 70 + [("failed", code)] + [("passed", None)] * 50
    assert [call for call in calls(project) if call != "odd 0"] == [f"{name} 0" for name in QUICK]
    assert calls(project).count("odd 0") == runs


def test_a_slow_trial_amid_quick_ones_holds_none_of_them_up(project):
    body = """
        while task.case_id == "slow" and len((HERE / "calls.log").read_text().splitlines()) < 121:
            time.sleep(0.01)
        return "ok"
    """
    agent(project, body)
    cases(project, [*QUICK[:50], "slow", *QUICK[50:]])
    assert counts(project.json(*ONCE, "--concurrency", 2, "--timeout", 30)) == {"passed": 121}


def test_kill_9_amid_quick_trials_repeats_none_that_had_ended(project):
    body = """
        if task.case_id == "kills" and not (HERE / "died").exists():
            (HERE / "died").touch(), os.kill(int((HERE / "suite.pid").read_text()), 9), time.sleep(600)
        return "ok"
    """
    agent(project, body)
    cases(project, [*QUICK[:70], "kills", *QUICK[70:]])
    command = ["sh", "-c", 'echo $$ > suite.pid; exec "$@"', "sh", *GOPPI, *map(str, ONCE), "--concurrency", "1"]
    assert subprocess.run(command, cwd=project.root, check=False).returncode == -9
    assert counts(project.json("resume", "latest")) == {"passed": 121}
    assert sorted(calls(project)) == sorted(f"{name} 0" for name in [*QUICK, "kills", "kills"])


def test_a_killed_worker_leaves_no_copy_of_a_setup(project):
    (scratch := project.root.parent / "scratch").mkdir()
    agent(project, "os.kill(os.getpid(), 9)")
    cases(project, "a", setup="echo made > made.txt")
    report = project.json(*ONCE, exit_code=1, env={**os.environ, "TMPDIR": str(scratch)})
    assert outcomes(report) == [("failed", "crash")] and not list(scratch.glob("goppi-trial-*"))


def test_a_check_that_kills_the_worker_is_not_the_agents_failure(project):
    agent(project, 'return "ok"')
    cases(project, "a")
    project.write(
        "end.py", "import os\ndef check(event): os.kill(os.getpid(), 9) if event['status'] == 'passed' else None"
    )
    project.hooks("{id: h, event: on_run_end, call: 'end.py:check'}")
    assert outcomes(project.json(*ONCE, exit_code=3)) == [("error", "machine")]


@pytest.mark.parametrize("arguments", [ONCE, (*RUN, "--prompt", "go")], ids=["suite", "prompt"])
def test_an_agent_that_exits_while_it_is_imported_is_no_pass(project, arguments):
    project.write("../agent.py", "import os\nos._exit(0)")
    cases(project, "a")
    assert project.goppi(*arguments, exit_code=None).returncode in (2, 3)


def test_the_agents_exit_functions_run_in_each_worker(project):
    agent(project, 'import atexit; atexit.register(note, "EXIT"); return "ok"')
    cases(project, "ab")
    project.goppi(*ONCE)
    assert calls(project).count("EXIT") == 2


def test_kill_9_of_goppi_ends_a_worker_that_is_stuck(project):
    agent(project, f'{DETACH}; note("PID", os.getpid()); __import__("re").match("(a+)+b", "a" * 99)')
    cases(project, "a")
    with subprocess.Popen([*GOPPI, *map(str, ONCE)], cwd=project.root) as goppi:
        wait_until(lambda: len(calls(project)) == 3)
        below = psutil.Process(goppi.pid).children(recursive=True)
        goppi.kill()
    for pid in [*(each.pid for each in below), *(int(line.split()[1]) for line in calls(project)[1:])]:
        wait_for_end(pid)


def test_workers_are_refused_where_they_would_do_nothing(project):
    cases(project, "a")
    assert "python:" in project.goppi("run", "--runtime", "command:true", "--workers", 2, exit_code=2).stderr


def test_a_trial_that_kills_its_worker_after_a_wait_repeats_no_call_and_has_failed(project):
    agent(project, 'send_email("a"); os.kill(os.getpid(), 9)')
    cases(project, "a")
    [held] = trials(project.json(*ONCE, "--live-tools", "send_email", exit_code=3))
    project.load().approvals.approve(held["ticket"])
    assert outcomes(project.json("resume", "latest", exit_code=1)) == [("failed", "crash")]
    assert calls(project).count("SENT a") == 1


@pytest.mark.real
def test_workers_share_a_postgresql_store_with_the_suite(project, database):
    project.write("harness.yaml", f"store: {database}")
    agent(project, 'return os.kill(os.getpid(), 9) if task.case_id == "a" else "ok"')
    cases(project, "abcde")
    assert counts(project.json(*ONCE, exit_code=1)) == {"passed": 4, "failed": 1}
