"""Snapshots stay quick and within their limits, and survive being killed."""

import fcntl
import os
import signal
import sqlite3
import stat
import subprocess
import sys
import time

import psutil
import pytest
from support.desks import WORK, Desk
from support.projects import GOPPI

from goppi.files import survey
from goppi.files.vault import Vault
from goppi.files.versions import SnapshotLimits

KILLED_AT = """
import os, sys
from goppi.cli.main import main
from goppi.files import vault
holder, name = (vault.Vault, "keep") if sys.argv[1] == "keep" else (os, "replace")
real, calls = getattr(holder, name), []
def dying(*arguments, **options):
    calls.append(1)
    return os.kill(os.getpid(), 9) if len(calls) == 3 else real(*arguments, **options)
setattr(holder, name, dying)
del sys.argv[1]
main()
"""


def killed(desk, where, *arguments, stdin=""):
    command = [sys.executable, "-c", KILLED_AT, where, *arguments]
    done = subprocess.run(command, cwd=desk.root, input=stdin, text=True, capture_output=True, check=False)
    assert done.returncode == -signal.SIGKILL, done


def test_a_huge_file_is_never_read_and_doctor_names_it(scratch_home):
    desk = Desk(scratch_home)
    os.truncate(desk.write("huge.bin", ""), 20 << 30)
    desk.write("notes.md")
    started = time.process_time()
    assert desk.agent("mv huge.bin moved.bin").decision == "allow"
    assert "too large to copy" in desk.ask("rm moved.bin").reason and desk.ask("cp README.md moved.bin").holds
    assert time.process_time() - started < 5 and desk.stored_bytes() < 1e6
    desk.undo(exit_code=None)
    assert (desk.root / "huge.bin").stat().st_size == 20 << 30
    assert "not fully covered: huge.bin (over 50 MB)" in desk.goppi("doctor", exit_code=None)


def test_a_folder_of_too_many_files_is_left_out_and_asked_about(scratch_home):
    desk = Desk(scratch_home)
    (desk.root / "data").mkdir()
    for number in range(survey.MOST_IN_FOLDER + 1):
        os.mknod(f"{desk.root}/data/{number}")
    desk.write("data/7"), desk.write("zebra/notes.md")
    assert "zebra/notes.md" in desk.program("rm zebra/notes.md").for_person
    assert desk.stored_bytes() < 1e6 and "too large to copy" in desk.ask("rm -rf data").reason
    desk.agent("echo x > data/7")
    desk.undo()
    assert desk.read("data/7") == desk.read("zebra/notes.md") == WORK
    assert "not fully covered: data/ (too many files)" in desk.goppi("doctor", exit_code=None)


def test_the_sources_beside_a_data_set_are_kept_and_its_loss_is_asked_about_or_told(scratch_home):
    desk = Desk(scratch_home, {"Makefile": "clean:\n\trm -rf study\n"})
    (desk.root / "study/data").mkdir(parents=True)
    for number in range(survey.MOST_IN_FOLDER + 1):
        os.mknod(f"{desk.root}/study/data/{number}.jpg")
    assert "too large to copy" in desk.ask("make clean").reason
    desk.write("study/src/deep/train.py")
    desk.program("true"), desk.program("true")
    desk.write("study/src/later.py")
    assert "There is no copy of study:" in desk.program("rm -r study").for_person
    desk.undo()
    assert desk.read("study/src/deep/train.py") == desk.read("study/src/later.py") == WORK


def test_data_does_not_crowd_out_the_persons_files(scratch_home, monkeypatch):
    monkeypatch.setattr(survey, "MOST_IN_FOLDER", 400)
    monkeypatch.setattr("goppi.engine.losses.MOST_IN_FOLDER", 400)
    monkeypatch.setattr(survey, "MOST_UNSAVED", 650)
    desk = Desk(scratch_home)
    for name in (*(f"{n}.jpg" for n in range(401)), *(f"{top}/{n}" for top in "abcd" for n in range(320))):
        desk.write(name, "")
    desk.write("notes.md"), desk.write("zebra/notes.md")
    desk.program("true")
    desk.write("src/later.md")
    desk.program("rm notes.md zebra/notes.md src/later.md && echo changed > 7.jpg && rm 1*.jpg")
    assert "too large to copy" in desk.ask("rm -r a b c d").reason
    desk.undo(exit_code=None)
    assert [desk.read(name) for name in ("notes.md", "zebra/notes.md", "src/later.md")] == [WORK] * 3
    assert desk.read("7.jpg") == "changed\n"


def test_a_full_store_keeps_the_persons_copies_and_asks(scratch_home):
    desk, originals = Desk(scratch_home, settings="snapshots: {max_total_mb: 1}"), {}
    for number in range(5):
        originals[f"{number}.bin"] = desk.write(f"{number}.bin", os.urandom(300_000)).read_bytes()
        decision, call = desk.announce(f"echo x > {number}.bin")
        if decision.proceeds:
            desk.write(f"{number}.bin", "x\n")
            desk.finish(call)
    assert "the store is full" in decision.reason
    desk.undo("--all")
    assert {name: (desk.root / name).read_bytes() for name in originals} == originals


@pytest.mark.parametrize("fault", ["full disk", "damaged"])
def test_where_the_store_cannot_work_the_words_decide(scratch_home, monkeypatch, fault):
    desk = Desk(scratch_home)
    desk.write("notes.md", WORK * 5000)
    if fault == "damaged":
        desk.store.mkdir(parents=True)
        (desk.store / "store.sqlite").write_text(WORK * 9)
    else:
        monkeypatch.setattr(Vault, "sweep_if_due", lambda vault: vault._db.execute("PRAGMA max_page_count = 1"))
    call = {"tool_name": "shell", "arguments": {"command": "rm -rf src"}}
    assert desk.send("pre_tool_use", **call).holds
    assert desk.send("pre_tool_use", tool_name="shell", arguments={"command": "make"}).proceeds
    assert desk.send("pre_tool_use", tool_name="shell", arguments={"command": "cp README.md notes.md"}).holds
    monkeypatch.undo() if fault == "full disk" else None
    monkeypatch.setenv("HOME", str(scratch_home))
    desk.goppi("prune", "--snapshots")
    assert desk.ask("rm -r src").proceeds


def test_a_snapshot_and_an_undo_that_are_killed_lose_nothing(scratch_home):
    desk = Desk(scratch_home)
    for number in range(6):
        desk.write(f"notes/{number}.md", f"{WORK}{number}\n")
    before = desk.files()
    event = '{"event": "pre_tool_use", "run_id": "r", "tool_name": "shell", "arguments": {"command": "make"}}\n'
    killed(desk, "keep", "decide", stdin=event)
    desk.program("sed -i 2,7d notes/*")
    killed(desk, "replace", "undo", "--yes")
    assert 0 < sum(desk.read(f"notes/{number}.md").startswith(WORK) for number in range(6)) < 6
    desk.undo()
    assert desk.files() == before


def test_the_store_is_private_expires_and_adds_nothing_to_the_repository(scratch_home, monkeypatch):
    desk = Desk(scratch_home)
    desk.write("notes.md", os.urandom(500_000))
    desk.sh("git config filter.x.clean 'touch ../filter-ran; cat' && echo '* filter=x' > .gitattributes")
    os.utime(desk.root / "README.md", (1, 1))
    listing = desk.sh("find .git -type f -printf '%p %T@\\n' | sort")
    desk.program("rm notes.md")
    assert desk.sh("find .git -type f -printf '%p %T@\\n' | sort") == listing and desk.read("../filter-ran") is None
    assert stat.S_IMODE(desk.store.stat().st_mode) == 0o700
    desk.goppi("prune")
    assert "notes.md" in desk.goppi("changes")
    later = time.time() + 29 * 86_400
    monkeypatch.setattr(time, "time", lambda: later)
    desk.goppi("prune")
    assert "No call" in desk.goppi("changes") and desk.stored_bytes() < 300_000


def test_a_clean_pushed_tree_stores_no_content(scratch_home):
    desk = Desk(scratch_home, {"big.txt": os.urandom(1_000_000).hex()})
    desk.add_remote()
    desk.program("true")
    assert desk.stored_bytes() < 300_000


def test_a_call_that_changes_nothing_only_opens_and_closes_its_entry(scratch_home, monkeypatch):
    statements, connect = [], sqlite3.connect

    def traced(*arguments, **options):
        (connection := connect(*arguments, **options)).set_trace_callback(statements.append)
        return connection

    monkeypatch.setattr(sqlite3, "connect", traced)
    desk = Desk(scratch_home)
    desk.write("notes.md")
    for number in range(4):
        statements.clear()
        desk.ask({"order": number}, tool="find_order")
    kinds = [each.split()[0] for each in statements]
    assert kinds == ["PRAGMA", "BEGIN", "INSERT", "COMMIT", "PRAGMA", "BEGIN", "DELETE", "COMMIT"]


def test_a_change_that_another_process_saw_first_stays_with_its_call(scratch_home):
    desk = Desk(scratch_home)
    for number in range(3):
        desk.ask({"order": number}, tool="find_order")
    desk.write("notes.md")
    _, call = desk.announce({"order": 4}, tool="find_order")
    (desk.root / "notes.md").unlink()
    event = '{"event": "pre_tool_use", "run_id": "r", "tool_name": "find_order", "arguments": {}}\n'
    subprocess.run([*GOPPI, "decide"], cwd=desk.root, input=event, text=True, capture_output=True, check=True)
    desk.finish(call)
    desk.send("post_tool_use", tool_name="find_order", arguments={}, status="ok", result="found")
    desk.write("later.md")
    desk.undo()
    assert (desk.read("notes.md"), desk.read("later.md")) == (WORK, WORK)


def test_a_child_that_is_forked_during_a_snapshot_does_not_keep_its_lock(tmp_path):
    vault, (waiting, ending) = Vault(str(tmp_path), SnapshotLimits(1, 1, 1)), os.pipe()
    with vault.locked("a"):
        keeper = subprocess.Popen(["cat"], stdin=waiting, pass_fds=descriptors_of(tmp_path / "a.lock"))
    try:
        with open(tmp_path / "a.lock") as lock:
            assert fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB) is None
    finally:
        os.close(waiting), os.close(ending), keeper.wait(), vault.close()


def descriptors_of(path):
    [found] = [each.fd for each in psutil.Process().open_files() if each.path == str(path.resolve())]
    return [found]
