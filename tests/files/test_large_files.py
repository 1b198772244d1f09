"""A file that is too large for the store's database still outlasts a program that deletes it."""

import errno
import os
import random
import stat
import time

import pytest
from support.desks import COMMITTED, Desk

from goppi.files import shelf, tree
from goppi.files.digests import signature

SIZE = 3_000_000
WEIGHTS, OTHER = (random.Random(seed).randbytes(SIZE) for seed in (1, 2))
SETTINGS = "snapshots: {max_file_mb: 2}"


def refuse_links(monkeypatch):
    def link(source, target, real=os.link, **options):
        if "/snapshots/" in f"{source} {target}":
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        real(source, target, **options)

    monkeypatch.setattr(os, "link", link)
    monkeypatch.setattr(shelf, "_clone", lambda source, target: False)


@pytest.fixture
def desk(scratch_home, monkeypatch):
    """On a file system with links and no clones."""
    monkeypatch.setattr(shelf, "_clone", lambda source, target: False)
    desk = Desk(scratch_home, COMMITTED | {"Makefile": "clean:\n\trm -rf out\n"}, settings=SETTINGS)
    desk.write("out/model.pt", WEIGHTS).chmod(0o664)
    desk.prompt()
    return desk


def shelved(desk):
    return list(desk.store.glob("large/*/*"))


@pytest.mark.parametrize("store", ["beside", "on another file system"])
@pytest.mark.parametrize(
    "really",
    ["rm -r out", "echo new > new && mv new out/model.pt", "head -c 3000000 /dev/zero > new && mv new out/model.pt"],
)
def test_undo_brings_back_what_a_program_deleted_or_replaced(desk, monkeypatch, store, really):
    refuse_links(monkeypatch) if store != "beside" else None
    before = desk.files()
    assert "out/model.pt. A copy is kept" in desk.program(really).for_person
    assert "no copy" not in desk.goppi("changes")
    after = desk.files()
    for expected in (before, after, before):
        desk.undo()
        assert {**desk.files(), "out": None} == {**expected, "out": None}  # Undo leaves an empty output folder.
    assert (desk.root / "out/model.pt").stat().st_nlink == 1


def test_a_file_of_many_gigabytes_is_kept_under_the_default_settings(scratch_home):
    desk = Desk(scratch_home)
    os.truncate(desk.write("app.db", "first page"), 20 << 30)
    desk.program("mv app.db moved.db")
    desk.program("rm moved.db")
    desk.undo()
    with (desk.root / "app.db").open("rb") as file:
        assert (file.read(10), file.seek(0, os.SEEK_END)) == (b"first page", 20 << 30)


def test_a_clean_target_runs_where_undo_can_help_and_is_asked_about_where_not(desk, monkeypatch):
    desk.agent("make clean", really="rm -r out")
    desk.undo()
    assert (desk.root / "out/model.pt").read_bytes() == WEIGHTS
    refuse_links(monkeypatch)
    os.truncate(desk.root / "out/model.pt", 20 << 30)
    held = desk.ask("make clean")
    assert held.holds and "out/model.pt; no copy is kept" in held.reason
    assert "There is no copy" in desk.program("rm -r out").for_person


def test_a_tool_that_names_no_file_is_covered_too(desk):
    _, call = desk.announce({"level": 2}, tool="mcp__house__tidy")
    desk.sh("rm -r out")
    assert "A copy is kept" in desk.finish(call).for_person


def test_a_link_is_no_change_and_lasts_only_for_the_call(desk):
    path = desk.root / "out/model.pt"
    before = path.stat()
    _, call = desk.announce("some-program")
    [entry] = shelved(desk)
    assert entry.samefile(path) and path.stat().st_mode == before.st_mode
    assert {stat.S_IMODE(folder.stat().st_mode) for folder in entry.parents[:3]} == {0o700}
    assert signature(path.stat()) == signature(before)
    assert not desk.finish(call).for_person
    assert path.stat().st_nlink == 1 and "No call" in desk.goppi("changes")


@pytest.mark.parametrize("keeps_time", [False, True])
def test_what_was_written_in_place_is_never_restored_as_the_old(desk, keeps_time):
    path = desk.root / "out/model.pt"
    status = path.stat()

    def overwrite():
        path.write_bytes(OTHER)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns + (not keeps_time)))

    assert "There is no copy" in desk.program(lambda: (overwrite(), path.unlink())).for_person
    assert "written to before it went" in desk.undo(exit_code=1) and not path.exists()
    assert "not as it was before the call" in desk.undo("--force") and path.read_bytes() == OTHER


def test_a_write_in_place_is_told_and_leaves_no_link(desk):
    assert not desk.program("echo row >> out/model.pt").for_person
    assert "There is no copy" in desk.program(lambda: desk.write("out/model.pt", OTHER)).for_person
    assert not shelved(desk) and "there is no copy" in desk.undo(exit_code=1)


def test_a_real_copy_outlasts_a_write_in_place_and_is_made_once(desk, monkeypatch):
    refuse_links(monkeypatch)
    desk.program("true")
    [made] = [entry.stat() for entry in shelved(desk)]
    desk.program(lambda: desk.write("out/model.pt", OTHER))
    assert [(entry.stat().st_ino, stat.S_IMODE(entry.stat().st_mode)) for entry in shelved(desk)] == [
        (made.st_ino, 0o600)
    ]
    desk.undo()
    assert (desk.root / "out/model.pt").read_bytes() == WEIGHTS


def test_what_the_person_deletes_or_lets_be_deleted_frees_its_space(desk):
    desk.write("data.bin", OTHER)
    desk.agent("rm data.bin", approve=True)
    desk.sh("rm out/model.pt")
    assert not shelved(desk)


def test_gzip_does_not_find_a_second_link(desk):
    desk.program(lambda: desk.write("rows.csv", OTHER))
    desk.announce("some-program that the host then refuses")
    desk.agent("gzip -1 rows.csv")
    assert (desk.root / "rows.csv.gz").exists()


def test_an_interrupted_call_loses_nothing(desk, monkeypatch):
    desk.announce("some-program")
    desk.sh("rm -r out")
    later = time.time() + 2 * 86_400
    monkeypatch.setattr(time, "time", lambda: later)
    desk.undo()
    assert (desk.root / "out/model.pt").read_bytes() == WEIGHTS


def test_past_the_limit_the_persons_first_and_last_versions_stay_until_they_expire(scratch_home, monkeypatch):
    desk = Desk(scratch_home, settings="snapshots: {max_file_mb: 2, max_total_mb: 4}")
    desk.write("model.pt", WEIGHTS)
    desk.program("head -c 3000000 /dev/urandom > own.bin")
    desk.program("rm own.bin")
    for _ in range(4):
        desk.program("head -c 3000000 /dev/urandom > new && mv new model.pt")
    assert len(shelved(desk)) == 2 and WEIGHTS in [entry.read_bytes() for entry in shelved(desk)]
    desk.write("notes.md")
    assert desk.ask("echo x > notes.md").proceeds
    assert desk.goppi("doctor", "--json", exit_code=None)["snapshots"]["bytes"] > 2 * SIZE
    later = time.time() + 29 * 86_400
    monkeypatch.setattr(time, "time", lambda: later)
    desk.goppi("prune")
    assert not shelved(desk)


def test_pruning_the_snapshots_empties_the_shelf(desk):
    desk.program("rm -r out")
    assert desk.goppi("prune", "--snapshots", "--json")["snapshot_bytes"] > SIZE and not shelved(desk)


def test_files_past_what_one_snapshot_reads_are_kept_too(scratch_home, monkeypatch):
    monkeypatch.setattr(tree, "_MOST_BYTES_IN_A_LOOK", SIZE)
    desk = Desk(scratch_home)
    for number in range(4):
        desk.write(f"scans/{number}.tif", WEIGHTS[number:])
        desk.write(f"scans/{number}.jpg", OTHER[number:200_000])
    before = desk.files()
    assert "no copy" not in desk.program("rm -r scans").for_person
    desk.undo()
    assert desk.files() == before


def test_a_process_that_watches_goes_on_with_the_files_that_it_put_off(scratch_home, monkeypatch):
    monkeypatch.setattr(tree, "_MOST_BYTES_IN_A_LOOK", 200_000)
    desk = Desk(scratch_home)
    desk.program("true"), desk.program("true")
    for number in range(3):
        desk.write(f"{number}.jpg", OTHER[number:200_000])
    desk.program("true")
    assert "no copy" not in desk.program("rm 0.jpg 1.jpg 2.jpg").for_person
