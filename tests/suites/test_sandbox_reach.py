"""Sockets, shared memory and the modes of files, which rules on paths do not cover. Every target is the test's own."""

import contextlib
import json
import os
import socket
import sys
import tempfile
from pathlib import Path

import pytest
from support.cheating import run_commands
from support.suites import cases, counts, trials

from goppi.system import sandbox

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these means are Linux's")

CONNECT = """\
import socket, sys
for name in sys.argv[1:]:
    socket.socket(socket.AF_UNIX).connect(name.replace("@", "\\0"))
print("connected")
"""
ORDINARY = """\
import multiprocessing, os, pwd, socket, tempfile
from multiprocessing import shared_memory
if __name__ == "__main__":
    for name in ("own.sock", os.environ["TMPDIR"] + "/../s", "\\0" + os.getcwd()[-30:]):
        server = socket.create_server(os.path.relpath(name) if name[0] == "/" else name, family=socket.AF_UNIX)
        socket.socket(socket.AF_UNIX).connect(server.getsockname())
    with multiprocessing.get_context("forkserver").Pool(1) as pool, multiprocessing.Manager() as manager:
        assert pool.map(abs, manager.list([-1])) == [1]
    shared_memory.SharedMemory(create=True, size=8).unlink()
    os.replace(tempfile.mkstemp()[1], "moved")
    os.link("moved", os.path.expanduser("~/linked"))
    os.chmod("moved", 0o755), os.utime("moved"), os.utime(os.devnull), os.fchmod(os.openpty()[1], 0o600)
    print("worked", socket.gethostbyname("localhost"), pwd.getpwuid(os.getuid()).pw_uid == os.getuid())
"""


@pytest.fixture(autouse=True)
def outside(monkeypatch):
    """With a short path, as a socket needs."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        for name in ("home", "t", "run"):
            os.mkdir(f"{folder}/{name}")
        monkeypatch.setenv("HOME", f"{folder}/home")
        monkeypatch.setenv("PATH", f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}")
        monkeypatch.setattr(tempfile, "tempdir", f"{folder}/t")
        yield Path(folder)


@pytest.fixture
def listen():
    with contextlib.ExitStack() as servers:
        yield lambda name: servers.enter_context(socket.create_server(str(name), family=socket.AF_UNIX)) and name


@pytest.fixture(params=["landlock", "mounts"])
def means(request, monkeypatch):
    if request.param == "mounts":
        require_mounts()
        monkeypatch.setattr(sandbox, "_can_limit_sockets", lambda: False)
    elif not sandbox._can_limit_sockets():
        pytest.skip("needs Landlock 9")
    return request.param


def require_mounts():
    if "file_modes" in sandbox.left_open():
        pytest.skip("needs mounts of its own")


def test_a_command_reaches_only_the_sockets_that_the_key_names(project, outside, listen, means):
    (outside / "db").mkdir()
    closed, named, read, inside = (listen(outside / name) for name in ("run/a.sock", "b.sock", "c.sock", "db/d.sock"))
    keys = {"write": [str(named), str(inside.parent)], "read": [str(read), str(closed.parent)]}
    files = {"connect.py": CONNECT, "linked.sh": f"ln -s {closed} link.sock && python3 connect.py link.sock"}
    allowed = f"python3 connect.py {named} {read} {inside}"
    check = {"id": "check", "type": "command", "run": f"{allowed} && ! sh linked.sh"}
    project.write("evaluators/check.yaml", json.dumps(check))
    cases(project, ["a"], sandbox=keys, files=files, hidden_files={"x": ""}, expected={"evaluators": ["check"]})
    report, results = run_commands(project, f"python3 connect.py {closed}", allowed)
    assert "connected" not in results[0] and "sandbox: {write: [SOCKET]}" in results[0]
    assert results[1] == "connected\n" and counts(report) == {"passed": 1}, trials(report)
    assert ("some_sockets" in report["sandbox"]["left_open"]) == (means == "mounts")


def test_a_hosts_shell_is_held_to_the_same_sockets(project, outside, listen, means):
    closed = listen(outside / "run/a.sock")
    (workdir := outside / "t/work").mkdir()
    (workdir / "connect.py").write_text(CONNECT)
    own = listen(workdir / "own.sock")
    confined = sandbox.trial_sandbox(sandbox.SandboxTerms(), project.load().engine.policy, str(workdir), os.environ)
    with confined.as_shell() as shell:
        ended = [
            sandbox.run_process([shell, "-c", f"python3 connect.py {each}"], cwd=workdir, environ={}, timeout=60)
            for each in (own, closed)
        ]
    assert [each.exit_code for each in ended] == [0, 1]


def test_a_socket_with_no_path_is_closed_too(project, outside, listen):
    if sandbox.confinement.landlock_version() < 6:
        pytest.skip("needs Landlock 6")
    listen(f"\0{outside}")
    cases(project, ["a"], files={"connect.py": CONNECT})
    assert "PermissionError" in run_commands(project, f"python3 connect.py @{outside}")[1][0]


@pytest.mark.parametrize("network", [True, False])
def test_ordinary_work_goes_on(project, means, network):
    cases(project, ["a"], files={"work.py": ORDINARY}, sandbox={"network": network})
    assert run_commands(project, "python3 work.py")[1] == ["worked 127.0.0.1 True\n"]


@pytest.mark.parametrize("name", ["run/file", "t/home/file"], ids=["elsewhere", "home in the temporary folder"])
def test_the_mode_and_times_of_other_files_stay(project, outside, monkeypatch, name):
    require_mounts()
    (outside / "t/home").mkdir()
    monkeypatch.setenv("HOME", str(outside / "t/home"))
    (file := outside / name).touch()
    before = file.stat()
    cases(project, ["a"], files={"try.sh": f"chmod 777 {file}; touch -d 2001-01-01 {file}"})
    _, [result] = run_commands(project, "sh try.sh")
    assert result.count("Read-only file system") + result.count("Permission denied") == 2
    assert (file.stat().st_mode, file.stat().st_mtime) == (before.st_mode, before.st_mtime)


@pytest.mark.parametrize("is_shared", [False, True])
def test_shared_memory_is_a_commands_own_unless_the_key_names_it(project, is_shared):
    require_mounts()
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        cases(project, ["a"], files={"look.sh": f"ls -d {folder}"}, sandbox={"write": ["/dev/shm"] * is_shared})
        assert (run_commands(project, "sh look.sh")[1] == [f"{folder}\n"]) == is_shared


def test_the_report_names_what_this_system_leaves_open(project, outside, listen, monkeypatch):
    monkeypatch.setattr(sandbox, "_can_limit_sockets", lambda: False)
    monkeypatch.setattr(sandbox, "_can_freeze", lambda: False)
    cases(project, ["a"], files={"connect.py": CONNECT})
    report, results = run_commands(project, f"python3 connect.py {listen(outside / 'run/a.sock')}")
    assert results == ["connected\n"]
    assert report["sandbox"]["left_open"] == ["sockets", "shared_memory", "file_modes"]
    assert "can still use your Unix sockets" in " ".join(project.goppi("report", "latest").stdout.split())
