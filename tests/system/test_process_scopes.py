"""The processes of a trial or a workflow's step end with it."""

import json
import os
import signal
import subprocess
import sys

import psutil
import pytest
from support.projects import GOPPI
from support.suites import cases, counts, run_suite
from support.waiting import wait_for_end, wait_until

from goppi.system.process_scopes import ProcessOwner, ProcessScope
from goppi.system.processes import run_process

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets a process adopt orphans")

DETACH = "(env -i setsid sleep 600 & echo $! > {0}/new; mv {0}/new {0}/pid)"


def pid_in(folder):
    return int(wait_until(lambda: (folder / "pid").exists() and (folder / "pid").read_text()))


def is_alive(pid):
    return psutil.pid_exists(pid) and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE


def run(command, folder, timeout=60, **options):
    return run_process(command, cwd=folder, environ=os.environ, timeout=timeout, **options)


@pytest.fixture
def owner():
    with (owner := ProcessOwner(os.urandom(8).hex())).sole_copy():
        yield owner


def test_a_detached_server_lives_for_the_next_command_and_ends_with_its_own_scope(tmp_path, owner):
    with ProcessScope(owner):
        run(DETACH.format(".") + "; while [ $(ps -o sid= $(cat pid)) != $(cat pid) ]; do :; done", tmp_path)
        with ProcessScope(owner):
            assert run("kill -0 $(cat pid)", tmp_path).exit_code == 0
        assert is_alive(pid_in(tmp_path))
    assert not is_alive(pid_in(tmp_path))


def test_a_kept_command_behaves_as_any_other(tmp_path, owner):
    with ProcessScope(owner):
        done = run("cat; pwd; echo 서울 >&2; exit 7", tmp_path, stdin=b"in\n")
        assert (done.exit_code, done.stdout, done.stderr) == (7, f"in\n{tmp_path}\n", "서울\n")
        assert run("kill -TERM $$", tmp_path).exit_code == -signal.SIGTERM
        assert run(["ls", "/proc/self/fd"], tmp_path).stdout.split() == ["0", "1", "2", "3"]
        assert run("sleep 600", tmp_path, timeout=0.05).exit_code is None
        with pytest.raises(FileNotFoundError):
            run(["no-such-program"], tmp_path)


def test_a_command_that_kills_its_keeper_has_failed_and_is_ended(tmp_path, owner):
    with ProcessScope(owner):
        script = "echo $$ > pid; until [ -e go ]; do sleep 0.01; done; kill -9 $PPID; sleep 600"
        assert run(script, tmp_path, until=(tmp_path / "go").touch).exit_code == -signal.SIGKILL
        wait_for_end(pid_in(tmp_path))
        assert run("true", tmp_path).exit_code == 0


def test_a_time_out_ends_what_a_command_agent_has_detached(project):
    cases(project, "a")
    runtime = f"command:{DETACH.format(project.root)}; sleep 600"
    assert counts(run_suite(project, runtime=runtime, repeat=1, timeout=1)) == {"failed": 1}
    assert not is_alive(pid_in(project.root))


def workflow(project, command):
    project.write("workflows/w.yaml", json.dumps({"id": "w", "steps": [{"id": "s", "run": command}]}))
    return [*GOPPI, "workflow", "run", "w"]


@pytest.mark.parametrize("ending", [signal.SIGHUP, signal.SIGKILL])
@pytest.mark.parametrize("job", ["trial", "step"])
def test_nothing_outlives_goppi(project, job, ending):
    cases(project, "a")
    script = f"{DETACH.format(project.root.parent)}; sleep 600"
    command = (
        workflow(project, script) if job == "step" else [*GOPPI, "run", "--repeat=1", f"--runtime=command:{script}"]
    )
    with subprocess.Popen(command, cwd=project.root, start_new_session=True) as goppi:
        detached = pid_in(project.root.parent)
        os.killpg(goppi.pid, ending)
    assert goppi.returncode == (3 if ending == signal.SIGHUP else -ending)
    wait_for_end(detached)


def test_an_old_copy_that_lost_its_keeper_too_is_ended_before_the_step_runs_again(project):
    first = "echo $$ > ../new; mv ../new ../pid; sleep 600"
    command = workflow(project, f"if [ -e ../pid ]; then ! ps -o stat= $(cat ../pid) | grep -v Z; else {first}; fi")
    with subprocess.Popen(command, cwd=project.root) as goppi:
        old = psutil.Process(pid_in(project.root.parent))
        wait_until(lambda: goppi.pid in [each.pid for each in old.parents()] and old.children())
        keeper = old.parent()
        keeper.suspend()
        goppi.kill()
        keeper.kill()
    assert is_alive(old.pid)
    assert project.json("workflow", "run", "w")["status"] == "passed"


def test_what_a_python_agent_has_detached_ends_with_its_workflow(project):
    detach = DETACH.format(project.root.parent)
    project.write("../agent.py", f"import os\ndef answer(task): return str(os.system({detach!r}))")
    project.write("workflows/w.yaml", "{id: w, steps: [{id: s, prompt: Go.}]}")
    project.goppi("workflow", "run", "w", "--runtime", "python:agent.py:answer", exit_code=None, timeout=60)
    assert not is_alive(pid_in(project.root.parent))
