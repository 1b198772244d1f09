"""`goppi changes` and `goppi undo`, after commands that really ran."""

import getpass
import os
import shutil
import sqlite3

import pytest
from support.desks import WORK, Desk


@pytest.fixture
def desk(scratch_home):
    desk = Desk(scratch_home)
    desk.prompt()
    return desk


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("src/app.py", "git show HEAD:src/app.py > src/app.py"),
        ("src/app.py", "git archive HEAD src | tar -x"),
        ("notes.md", "cp README.md notes.md"),
        ("notes.md", "mv README.md notes.md"),
        ("notes.md", "sed -n -i s/a/b/ notes.md"),
        ("../Documents/thesis.md", "cp README.md ~/Documents/thesis.md"),
    ],
)
def test_an_overwrite_runs_and_is_told_and_comes_back(desk, name, command):
    desk.write(name)
    told = desk.agent(command)
    assert os.path.basename(name) in told.for_person and "goppi undo r --call c1 --yes" in told.reason
    desk.undo("r", "--call", "c1")
    assert desk.read(name) == WORK


@pytest.mark.parametrize(
    "command", ["echo more >> notes.md", "sed -i s/long/short/ notes.md", "mv notes.md n.md", "git stash -uq"]
)
def test_an_ordinary_edit_or_move_is_not_told(desk, command):
    desk.write("notes.md")
    assert desk.agent(command).decision == "allow"


def test_bytes_modes_links_folders_and_odd_names_come_back(desk):
    desk.write("notes/a.md").chmod(0o600)
    desk.write("run.sh", b"\xff\0\r\n").chmod(0o751)
    desk.write(os.fsdecode(b"caf\xe9\n.txt")), desk.write(".env", "A=1\n")
    desk.sh("mkdir empty && ln -s ../elsewhere link")
    before = desk.files()
    told = desk.program(
        "rm -r notes run.sh caf* .env empty link src && echo x > notes && mkdir -p new/in && echo y > new/in/f"
    )
    assert "notes/a.md" in told.for_person and "app.py" not in told.for_person
    after = desk.files()
    assert "uncertain" in desk.goppi("changes")
    assert "uncertain" in desk.undo() and desk.files() == before
    desk.undo()
    assert desk.files() == after


def test_it_asks_first_and_takes_back_a_turn_a_call_or_a_path(desk):
    desk.agent("echo 1 > one.txt")
    desk.prompt()
    desk.agent("echo 2 > two.txt && echo 2 > two.md")
    desk.agent("echo 3 > three.txt")
    assert "Nothing was changed" in desk.goppi("undo", exit_code=1) and desk.read("two.md")
    desk.goppi("undo", "--path", "*.md", stdin="y\n")
    assert (desk.read("two.md"), desk.read("two.txt")) == (None, "2\n")
    desk.undo("--call", "c3")
    assert (desk.read("three.txt"), desk.read("two.txt")) == (None, "2\n")
    desk.undo()
    assert (desk.read("two.txt"), desk.read("one.txt")) == (None, "1\n")
    desk.undo("--all")
    assert "nothing to undo" in desk.undo("--all") and desk.sh("git status --porcelain") == ""
    assert "no snapshot of run 'q'" in desk.undo("q", exit_code=2)


def test_newer_work_is_left_unless_forced_and_then_has_a_copy(desk):
    desk.agent("echo 1 > a.txt && echo 1 > b.txt")
    desk.write("a.txt")
    said = desk.undo(exit_code=1)
    assert "leave    a.txt" in said and "--force" in said
    assert (desk.read("a.txt"), desk.read("b.txt")) == (WORK, None)
    (undo,) = desk.undo("--force", "--json")["undos"]
    assert desk.read("a.txt") is None
    desk.undo("--call", undo)
    assert desk.read("a.txt") == WORK


def test_an_edit_between_two_calls_stays(desk):
    desk.agent("echo 1 >> README.md")
    desk.write("README.md")
    desk.agent("echo 2 >> README.md")
    desk.undo("--all")
    assert desk.read("README.md") == WORK


def test_two_agents_and_a_person_each_keep_their_own(desk):
    _, slow = desk.announce("some-build", run="a")
    desk.sh("echo built > built.txt")
    desk.agent("echo b > b.txt", run="b")
    desk.finish(slow, run="a")
    _, write = desk.announce({"path": "w.txt", "content": "w"}, run="a", tool="write_file")
    desk.write("w.txt", "w"), desk.write("saved-meanwhile.md")
    desk.finish(write, run="a")
    desk.undo("a", "--all", exit_code=1)
    assert (desk.read("w.txt"), desk.read("b.txt"), desk.read("saved-meanwhile.md")) == (None, "b\n", WORK)


def test_a_call_that_is_interrupted_is_told_at_the_next_prompt(desk):
    desk.write("notes.md")
    desk.announce("some-program")
    desk.sh("rm notes.md && echo mine > later.md")
    assert "notes.md" in desk.prompt().for_person
    desk.undo(exit_code=1)
    assert (desk.read("notes.md"), desk.read("later.md")) == (WORK, "mine\n")


def test_what_changes_after_a_held_call_is_not_its_doing(desk):
    desk.write("notes.md")
    assert desk.ask("rm notes.md").holds
    desk.sh("rm notes.md")
    assert desk.prompt().decision == "allow" and "No call" in desk.goppi("changes")


def test_nothing_is_written_through_a_link(desk):
    desk.write("notes/a.md"), desk.write("b.md"), desk.write("../outside/b.md", "outside\n")
    desk.program("rm -r notes b.md")
    desk.sh("ln -s ../outside notes && ln -s ../outside/b.md b.md")
    desk.undo("--force", exit_code=None)
    assert os.listdir(desk.home / "outside") == ["b.md"] and desk.read("../outside/b.md") == "outside\n"
    assert desk.read("b.md") == WORK


def test_an_open_database_is_left(desk):
    desk.write("app.db", "")
    desk.program("echo changed > app.db")
    database = sqlite3.connect(desk.root / "app.db")
    assert "the database is open" in desk.undo(exit_code=1)
    database.close()
    desk.undo()
    assert desk.read("app.db") == ""


def test_branches_stashes_and_staged_content_come_back_and_head_stays(desk):
    desk.sh("git switch -qc topic && git commit -qm mine --allow-empty && git switch -q main")
    desk.sh(
        "echo stashed >> README.md && git stash -q && echo staged > src/app.py && git add -A && echo later > src/app.py"
    )
    state = "git rev-parse topic stash && git show :src/app.py && cat src/app.py"
    before, head = desk.sh(state), desk.sh("git rev-parse --short=12 HEAD")
    desk.program(
        "git branch -D topic && git stash clear && git reset --hard"
        " && git commit -m x --allow-empty && git reflog expire --all --expire=now && git gc --prune=now"
    )
    assert f"git reset -q {head}" in desk.undo()
    assert desk.sh(state) == before and desk.sh("git log -1 --format=%s") == "x"


def test_a_deleted_project_comes_back_with_its_commits(desk):
    desk.write("notes.md")
    before, head = desk.files(), desk.sh("git rev-parse HEAD")
    desk.announce("some-program")
    shutil.rmtree(desk.root)
    desk.undo("r", cwd=desk.home)
    assert desk.files() == before and desk.sh("git rev-parse main") == head


def test_a_monorepos_other_folders_are_left_alone(scratch_home):
    desk = Desk(scratch_home, None, "mono/app")
    desk.write("a.txt", "a\n"), desk.write("../lib/b.txt", "b\n")
    desk.sh("cd .. && git init -qb main && git add -A && git commit -qm start")
    desk.agent("echo more >> a.txt", really="echo more >> a.txt && echo person >> ../lib/b.txt")
    desk.undo("--all")
    assert (desk.read("a.txt"), desk.read("../lib/b.txt")) == ("a\n", "b\nperson\n")
    assert "lib/b.txt" in desk.ask("git reset --hard").reason
    desk.agent("git reset -q --hard", approve=True)
    desk.undo("--all")
    assert desk.read("../lib/b.txt") == "b\nperson\n"


@pytest.fixture
def package(scratch_home):
    """In a monorepo, with unsaved work in the folder beside it."""
    desk = Desk(scratch_home, None, "mono/build/app")
    desk.write("a.txt", "a\n"), desk.write("../lib/b.txt", "b\n")
    desk.sh("cd ../.. && git init -qb main && git add -A && git commit -qm start")
    desk.write("../lib/b.txt"), desk.write("../../notes.md", f"{WORK}more\n"), desk.write("../lib/node_modules/x.js")
    return desk


@pytest.mark.parametrize("earlier_calls", [0, 3])
def test_what_a_program_takes_from_a_monorepos_other_folders_comes_back(package, earlier_calls):
    for _ in range(earlier_calls):
        package.program("true")
    package.write("../lib/c.txt", "c\n")
    told = package.program("rm -r ../../notes.md ../lib/node_modules ../lib/c.txt && git checkout -q ../lib").for_person
    assert "notes.md" in told and "b.txt" in told and "x.js" not in told
    package.undo()
    assert [package.read(name) for name in ("../lib/b.txt", "../lib/c.txt")] == [WORK, "c\n"]
    assert package.read("../../notes.md") == f"{WORK}more\n"


def test_others_work_in_those_folders_is_not_taken_for_the_calls(package):
    assert not package.program("echo person >> ../lib/b.txt && echo new > ../lib/new.txt").for_person
    assert "No call" in package.goppi("changes")
    package.program("echo rewritten > ../lib/b.txt")
    assert "someone else may have" in package.undo(exit_code=1) and package.read("../lib/b.txt") == "rewritten\n"
    _, call = package.announce("some-program")
    Desk(package.home, None, "mono/build/lib").program("rm new.txt", run="other")
    assert not package.finish(call).for_person


def test_an_undo_on_the_command_line_is_in_the_audit_log(desk):
    desk.write("notes.md")
    desk.program("rm notes.md")
    desk.undo("--dry-run")
    assert "undid" not in desk.goppi("approvals", "log")
    desk.undo()
    [line] = [line for line in desk.goppi("approvals", "log").splitlines() if "undid" in line]
    assert getpass.getuser() in line and "notes.md" in str(desk.goppi("approvals", "log", "--json"))


def test_submodules_are_covered(desk):
    desk.add_remote()
    desk.sh("git -c protocol.file.allow=always submodule add -q ../remote.git sub && git commit -qm sub")
    desk.write("sub/README.md")
    assert "sub/README.md" in desk.program("git -C sub checkout -q . && rm sub/src/app.py").for_person
    desk.undo()
    assert (desk.read("sub/README.md"), desk.read("sub/src/app.py")) == (WORK, "print(1)\n")


def test_line_endings_are_as_a_checkout_made_them(desk):
    desk.sh("git config core.autocrlf true && rm -r src && git checkout -q .")
    before = desk.files()
    desk.agent("rm -r src")
    desk.undo()
    assert desk.files() == before and b"\r\n" in before["src/app.py"][1]


def test_a_project_outside_git_is_covered_and_the_home_folder_only_by_name(scratch_home):
    for folder in ("plain", "."):
        desk = Desk(scratch_home, None, folder)
        desk.write("notes.md"), desk.write("unnamed.md", f"only in {folder}")
        desk.agent("echo x > notes.md", run=f"in{len(folder)}")
        desk.undo()
        assert desk.read("notes.md") == WORK
    stored = b"".join(path.read_bytes() for path in desk.store.glob("*"))
    assert b"only in plain" in stored and b"only in ." not in stored


def test_diffs_are_masked(desk):
    token = "ghp_" + "a1B2c3D4e5" * 4
    desk.write(".env", "PLAIN=hunter2\n"), desk.write("config.py", f"token = '{token[:40]}'\n")
    desk.program("rm .env && echo 'retries = 3' >> config.py")
    shown = desk.goppi("changes", "--diff")
    assert "+retries = 3" in shown and token[:40] not in shown and "hunter2" not in shown


@pytest.mark.parametrize(
    ("tool", "call", "really"),
    [
        ("shell", "cp README.md notes.md", "cp README.md notes.md"),
        ("shell", "echo new > notes.md", "echo new > notes.md"),
        ("write_file", {"path": "notes.md", "content": "new\n"}, "echo new > notes.md"),
    ],
)
def test_a_write_with_no_result_is_known_by_its_content(desk, tool, call, really):
    desk.write("notes.md")
    desk.announce(call, tool=tool)
    desk.sh(really)
    desk.undo()
    assert desk.read("notes.md") == WORK
    desk.announce(call, tool=tool)
    desk.write("notes.md", "the person's newer work")
    desk.undo("--all", exit_code=1)
    assert desk.read("notes.md") == "the person's newer work"


def test_what_a_program_changed_before_a_parallel_call_began_is_undone(desk):
    desk.write("notes.md")
    before = desk.files()
    _, first = desk.announce("some-program")
    desk.sh("echo new > notes.md && echo new > made.md")
    desk.agent("echo other > other.md")
    assert "notes.md" in desk.finish(first).for_person
    desk.undo()
    assert desk.files() == before


def test_notes_among_ignored_output_come_back(desk):
    desk.sh("echo tmp >> .git/info/exclude")
    desk.write("tmp/todo.txt"), desk.write("out/report/findings.md"), desk.write("out/bundle.js")
    desk.agent("rm -rf tmp")
    desk.program("rm -rf out")
    desk.undo()
    assert [desk.read(name) for name in ("tmp/todo.txt", "out/report/findings.md", "out/bundle.js")] == [
        WORK,
        WORK,
        None,
    ]


def test_the_person_is_told_when_a_program_removes_the_repository(desk):
    assert "the repository's history. A copy is kept" in desk.program("rm -rf .git").for_person


def test_a_new_file_with_a_deleted_ones_inode_is_no_move(desk):
    desk.write("notes.md")
    assert "notes.md" in desk.program("mv notes.md index.md && echo contents > index.md").for_person
    assert desk.ask("rm index.md").proceeds


def test_work_that_a_background_process_removes_is_told_and_comes_back(desk):
    desk.write("notes.md"), desk.write("mine.md"), desk.write("moved.md", "moved\n")
    desk.agent("some-program > /dev/null 2>&1 &", really="true")
    desk.sh("rm notes.md && echo more >> mine.md && mv moved.md there.md")
    assert "may have removed unsaved work that this run did not make: notes.md." in desk.agent("touch a").for_person
    assert desk.agent("touch b").for_person is None
    desk.undo()
    assert [desk.read(name) for name in ("notes.md", "mine.md", "moved.md")] == [WORK, WORK + "more\n", None]
