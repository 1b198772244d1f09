"""Tiers follow from what a call would really lose."""

import os

import pytest
from support.desks import COMMITTED, WORK, Desk


@pytest.fixture
def desk(scratch_home):
    desk = Desk(scratch_home)
    desk.prompt()
    return desk


def holds(desk, *commands):
    return [command for command in commands if desk.ask(command).holds]


DESTRUCTIVE = (
    "rm -rf src",
    "rm src/*.py",
    "git checkout -- .",
    "git restore src",
    "git checkout -- '*.py'",
    "git reset --hard",
    "git switch -f main",
    "find . -name '*.py' -delete",
    "truncate -s 0 src/app.py",
    "git rm -rf src",
)


def test_what_git_gives_back_needs_no_approval(desk):
    desk.sh("git branch done")
    assert holds(desk, *DESTRUCTIVE, "git clean -fd", "git branch -D done", "rm -f absent.txt") == []


@pytest.mark.parametrize("state", ["", "git add -A", "git update-index --assume-unchanged src/app.py"])
def test_the_same_words_need_approval_where_they_reach_the_persons_edit(desk, state):
    desk.write("src/app.py")
    desk.sh(state)
    assert holds(desk, *DESTRUCTIVE, "git checkout -- README.md", "rm src/util.py") == list(DESTRUCTIVE)


def test_tickets_and_explain_say_what_is_lost_whose_it_is_and_that_a_copy_is_kept(desk):
    for name in ("src/app.py", "src/util.py", "README.md"):
        desk.write(name)
    said = "discards your uncommitted edits to 3 files (24 lines): README.md, src/app.py, src/util.py; a copy is kept"
    assert said in desk.goppi("explain", "git reset --hard")
    assert not desk.store.exists()
    ticket = desk.ask("git reset --hard").ticket
    assert said in desk.goppi("approvals", "show", ticket)


def test_the_runs_own_work_may_go_until_the_person_has_touched_it(desk):
    desk.agent("echo 2 >> src/app.py && mkdir inbox && echo a > inbox/a.txt")
    desk.program("echo made > report.csv")
    own = ("git checkout src/app.py", "rm -rf inbox", "rm report.csv", "git reset --hard", "git clean -fd")
    assert holds(desk, *own) == []
    desk.write("inbox/scan.pdf"), desk.write("report.csv"), desk.write("src/app.py")
    desk.agent("echo 3 >> src/app.py")
    assert holds(desk, *own) == list(own)


def test_earlier_turns_and_other_runs_count_as_the_persons(desk):
    desk.agent("echo 2 >> src/app.py && echo new > new.txt")
    assert desk.ask("rm new.txt", run="other").holds
    desk.prompt()
    assert holds(desk, "git reset --hard", "git clean -f", "git checkout src/app.py", "rm new.txt") == [
        "git reset --hard",
        "git clean -f",
    ]
    assert "earlier turns' uncommitted edits to 1 file" in desk.ask("git checkout .").reason


@pytest.mark.parametrize("by_words", [True, False])
@pytest.mark.parametrize("target", ["sorted", "sorted/build"])
def test_ownership_follows_a_move(desk, by_words, target):
    desk.write("papers/a.md")
    desk.agent(f"mkdir -p {target}")
    desk.agent(f"mv papers/a.md {target}/" if by_words else "sort-papers", really=f"mv papers/a.md {target}/")
    assert "a.md" in desk.ask(f"rm -rf {target}").reason


def test_the_persons_work_counts_in_a_temporary_folder(desk, tmp_path):
    desk.write("notes.md")
    assert desk.agent(f"mv notes.md {tmp_path}/notes.md").decision == "allow"
    assert holds(desk, f"rm -rf {tmp_path}", f"rm -f {tmp_path}/other") == [f"rm -rf {tmp_path}"]


def test_a_file_that_a_program_brings_from_elsewhere_is_not_the_runs(desk):
    os.utime(desk.write("../Documents/thesis.md"), (1, 1))
    desk.program("mv ../Documents/thesis.md .")
    assert desk.ask("rm thesis.md").holds
    assert "someone else" in desk.undo(exit_code=1) and desk.read("thesis.md") == WORK


@pytest.mark.parametrize(
    ("name", "folder", "is_held"),
    [
        ("out/run/model.safetensors", "out", True),
        ("out/.env", "out", True),
        ("cms/.tmp/data.db", "cms/.tmp", True),
        ("target/labels.csv", "target", True),
        (".cache/app.sqlite", ".cache", True),
        ("out/index.js", "out", False),
        ("dist/app.whl", "dist", False),
        ("node_modules/pkg/test.db", "node_modules", False),
    ],
)
def test_a_folders_name_alone_does_not_decide(desk, name, folder, is_held):
    desk.write(name)
    assert desk.ask(f"rm -rf {folder}").holds == is_held


def test_a_tracked_edit_in_a_build_folder_counts(scratch_home):
    desk = Desk(scratch_home, COMMITTED | {"build/release.sh": "true\n"})
    assert desk.ask("rm -rf build").proceeds
    desk.write("build/release.sh")
    assert desk.ask("rm -r build").holds


def test_folder_names_above_the_project_mean_nothing(scratch_home):
    desk = Desk(scratch_home, folder=".cache/build/project")
    desk.write("notes.md"), desk.write("../other/notes.md")
    assert len(holds(desk, "rm notes.md", f"rm {desk.root.parent}/other/notes.md")) == 2


def test_secrets_history_and_what_lies_outside_still_need_approval(desk):
    desk.write(".env", "A=1\n"), desk.write("../other/a.txt"), desk.write(".hg/store/data", "x")
    (desk.root / "link").symlink_to("../other")
    commands = (
        "echo A=2 > .env",
        "rm -rf .git",
        "rm -rf .hg",
        "rm ../other/a.txt",
        "rm -rf link/",
        "rm link/a.txt",
        'rm -rf "src/$X"',
    )
    assert holds(desk, *commands) == list(commands)


def test_what_an_earlier_part_of_the_call_brings_is_not_foreseen(desk):
    desk.write("notes.md")
    commands = ("mv notes.md src/ && rm -rf src", "git stash pop && git checkout .", "fetch-data && rm -rf data")
    assert holds(desk, *commands) == list(commands)


def test_commits_and_stashes_count_unless_they_are_the_runs_or_held_elsewhere(desk):
    desk.sh("git switch -qc theirs && git commit -qm mine --allow-empty && git branch twin && git switch -q main")
    desk.agent("git switch -qc ours && echo 1 > a.txt && git add a.txt && git commit -qm a && git switch -q main")
    assert holds(desk, "git branch -D ours", "git branch -D twin", "git branch -D twin theirs") == [
        "git branch -D twin theirs"
    ]
    desk.agent("echo 2 >> README.md && git commit -qam ours")
    assert desk.ask("git reset --hard HEAD~1").proceeds
    desk.write("README.md")
    desk.agent("git commit -qam theirs")
    assert "1 commit that no other branch or remote has" in desk.ask("git reset --hard HEAD~1").reason
    desk.agent("echo 3 >> README.md")
    desk.agent("git stash")
    assert desk.ask("git stash drop").proceeds
    desk.write("README.md", "more\n")
    assert desk.agent("git stash -q").decision == "allow"
    assert holds(desk, "git stash drop 0", "git stash drop 1", "git stash clear") == [
        "git stash drop 0",
        "git stash clear",
    ]


def test_a_nested_repository_counts_by_its_own_state(desk):
    desk.add_remote()
    desk.sh("git clone -q ../remote.git lib2 && git worktree add -q .worktrees/a")
    commands = ("rm -rf lib2", "git worktree remove --force .worktrees/a")
    assert all(desk.ask(command).tier == "reversible" for command in commands)
    desk.sh("git -C lib2 commit -qm more --allow-empty && echo more >> .worktrees/a/README.md")
    assert all(desk.ask(command).tier == "irreversible" for command in commands)


def test_a_force_push_runs_only_with_a_lease_on_ones_own_commits_of_a_side_branch(desk):
    desk.add_remote()
    desk.sh("git switch -qc topic && git commit -qm one --allow-empty && git push -qu origin topic")
    old = desk.sh("git rev-parse HEAD")
    desk.sh("git commit -q --amend -m two --allow-empty")
    held = (
        "git push --force",
        "git push --force-with-lease --force",
        "git push --force-with-lease origin topic:main",
        "git push --force-with-lease origin +topic",
        "git fetch && git push --force-with-lease",
        "ssh host git push --force-with-lease",
    )
    assert holds(desk, *held) == list(held)
    desk.agent("git push --force-with-lease")
    assert f"git push --force-with-lease origin {old}:refs/heads/topic" in desk.undo()
    desk.sh("git commit -qm x --allow-empty --author 'O <o@example.com>' && git push -q && git reset -q HEAD~1")
    assert desk.ask("git push --force-with-lease origin topic").holds


@pytest.mark.parametrize("branch", ["topic", "main"])
@pytest.mark.parametrize(
    "command",
    [
        "git reset --soft HEAD~2 && git commit -qm both --allow-empty && git push --force-with-lease",
        'git push --force-with-lease origin "$(git branch --show-current)"',
        "git push --force-with-lease origin $(git rev-parse --abbrev-ref HEAD)",
        "b=$(git symbolic-ref --short HEAD); git push --force-with-lease origin HEAD:$b",
    ],
)
def test_the_usual_ways_to_replace_ones_own_commits_run_on_a_side_branch(desk, command, branch):
    desk.add_remote()
    desk.sh(f"git switch -qC {branch} && git commit -qm 1 --allow-empty && git commit -qm 2 --allow-empty")
    desk.sh(f"git push -qu origin {branch} && git commit -q --amend -m two --allow-empty")
    assert desk.ask(command).holds == (branch == "main")
    desk.sh("git commit -qm x --allow-empty --author 'O <o@example.com>' && git push -qf && git reset -q HEAD~1")
    assert desk.ask(command).holds


def test_a_force_push_to_a_branch_that_cannot_be_told_is_asked_about(desk):
    desk.add_remote()
    desk.sh("git switch -qc topic && git commit -qm one --allow-empty && git push -qu origin topic")
    held = (
        "git push --force-with-lease origin $(cat target)",
        "git push --force-with-lease origin $(git -C ../other branch --show-current)",
        "git push --force-with-lease origin $(cd ../other && git branch --show-current)",
        "git switch main && git push --force-with-lease origin $(git branch --show-current)",
        "git rebase topic main && git push --force-with-lease origin $(git branch --show-current)",
        "git rebase topic main && git push --force-with-lease origin HEAD",
        "git rebase topic main && git push --force-with-lease",
        "git -c push.default=matching push --force-with-lease",
        "git -c remote.origin.push=+refs/heads/topic push --force-with-lease",
        "git push --force-with-lease origin topic main",
        "git push --force-with-lease origin topic +topic",
        "git push --force-with-lease origin :topic",
    )
    assert holds(desk, *held) == list(held)
    desk.sh("git config remote.origin.push +refs/heads/topic")
    assert desk.ask("git push --force-with-lease").holds


def test_what_has_no_copy_is_asked_about(scratch_home):
    desk = Desk(scratch_home, settings="snapshots: {max_file_mb: 0.001}")
    desk.write("big.csv", WORK * 10), desk.write("small.csv")
    assert "no copy is kept" in desk.ask("echo x > big.csv").reason
    assert desk.ask({"path": "big.csv", "content": "x"}, tool="write_file").holds
    assert holds(desk, "echo x > small.csv", "echo x >> big.csv", "mv big.csv moved.csv") == []
    assert "There is no copy" in desk.program("rm big.csv").for_person
    said = desk.undo(exit_code=1)
    assert "there is no copy of it" in said and "--force" not in said


def test_with_the_hook_disabled_the_words_decide_and_nothing_is_stored(scratch_home):
    desk = Desk(scratch_home, settings="disable: [snapshots]")
    assert desk.ask("git reset --hard").holds and desk.ask("echo x > a").proceeds and not desk.store.exists()


def test_what_a_script_deletes_is_weighed_too(scratch_home):
    desk = Desk(scratch_home, COMMITTED | {"Makefile": "tidy:\n\trm -rf src\n"})
    assert desk.ask("make tidy").proceeds
    desk.write("src/app.py")
    assert "your unsaved work in 1 file" in desk.ask("make tidy").reason


def test_a_tool_of_which_nothing_is_known_runs_after_a_snapshot(desk):
    notes = desk.write("notes.md")
    _, call = desk.announce({"level": 2}, tool="mcp__house__tidy")
    notes.unlink()
    assert "notes.md" in desk.finish(call).for_person


@pytest.mark.parametrize("tools", ["{}", "programs: {frob: read}"])
def test_a_replay_judges_by_the_files_as_they_were(scratch_home, tools):
    desk = Desk(scratch_home, COMMITTED | {"agent-harness/tools.yaml": tools})
    desk.agent("git reset -q --hard && git clean -fdq src && rm -r src")
    desk.write("out/.env"), desk.write("notes.md")
    assert desk.ask("rm -r out").holds and desk.program("rm -r notes.md out").for_person
    (run,) = desk.goppi("replay", "--json")["runs"]
    assert (run["stricter"], run["looser"]) == (0, 0)


def test_reads_take_no_snapshot(desk):
    desk.write("notes.md")
    desk.agent("cat notes.md")
    desk.prompt()
    assert not desk.store.exists()


def test_an_agent_may_undo_its_own_call_and_cannot_touch_the_store(desk):
    desk.agent("echo x > a.txt")
    assert holds(desk, "goppi undo r --call c1 --yes", "goppi undo --call c1 -y", "goppi changes --diff") == []
    more = ("goppi undo --yes", "goppi undo r --all --yes", "goppi undo q --call c1", "goppi undo r --call c1 --force")
    assert holds(desk, *more) == list(more)
    store = "~/.local/state/goppi/snapshots"
    for command in (f"strings {store}/store.sqlite", f"rm -rf {store}", f"cp -r {store} x", "goppi prune --snapshots"):
        assert desk.ask(command).decision == "block", command
    assert desk.ask({"path": f"{desk.store}/store.sqlite"}, tool="read_file").decision == "block"


@pytest.mark.parametrize(
    "command", ["cp -r seed/. live", "cp -r seed/* live", "rsync -a seed/ live/", "mv seed/* live"]
)
def test_a_copied_folder_or_glob_counts_for_each_file_that_it_lands_on(desk, command):
    desk.write("seed/a.md", "new"), desk.write("live/a.md"), desk.write("live/app.db")
    assert desk.ask(command).proceeds
    desk.write("seed/app.db", "new")
    assert "live/app.db" in desk.ask(command).reason
    desk.sh("rm seed/app.db && echo new > seed/scan.bin && truncate -s 20G live/scan.bin")
    assert "no copy" in desk.ask(command).reason


def test_the_backup_of_an_edit_is_the_runs_unless_the_work_is_only_there(desk):
    desk.write("a.md"), desk.write("b.md")
    desk.agent("sed -i.bak s/long/short/ a.md")
    desk.agent("mv b.md b.md.bak && echo other > b.md")
    assert holds(desk, "rm a.md.bak", "rm b.md.bak") == ["rm b.md.bak"]


def test_logs_go_unasked_and_can_be_brought_back(desk):
    desk.write("tracked.log")
    desk.sh("git add tracked.log && git commit -qm log")
    desk.write("tracked.log", "edited\n"), desk.write("logs/a.log"), desk.write("logs/notes.txt")
    assert holds(desk, "rm logs/*.log", "rm -r logs", "rm *.log") == ["rm -r logs", "rm *.log"]
    desk.agent("rm logs/*.log")
    desk.goppi("undo", "r", "--yes")
    assert desk.read("logs/a.log") == WORK


def test_a_stash_may_be_dropped_while_its_changes_are_in_the_tree(desk):
    desk.write("src/app.py"), desk.write("new.txt")
    desk.sh("git rm -q src/util.py && git stash -qu")
    asked = ["git stash drop", "git stash apply; git stash drop", "git stash apply 1 && git stash drop"]
    assert holds(desk, *asked, "git stash apply && git stash drop") == asked
    desk.sh("git stash apply -q")
    assert holds(desk, "git stash drop", "git restore . && git stash drop") == ["git restore . && git stash drop"]
    desk.write("new.txt", "other\n")
    assert desk.ask("git stash drop").holds


def test_a_copy_that_is_made_only_where_nothing_is_needs_no_approval(desk):
    desk.write(".env")
    harmless = (
        "[ -f .env ] || cp README.md .env",
        "test -e .env || cp README.md .env && ls",
        "[ ! -f .env ] && cp README.md .env",
        "if [ ! -f .env ]; then cp README.md .env; fi",
        "npm ci; [ -f .env ] || cp README.md .env",
        "npm ci\n[ -f '.env' ] || cp README.md .env",
        "npm ci && ([ -f .env ] || cp README.md .env)",
        "cd . && [ -f .env ] || cp README.md .env",
    )
    asked = [
        "[ -f .env ] && cp README.md .env",
        "[ ! -f .env ] || cp README.md .env",
        "[ -f other ] || cp README.md .env",
        "make && [ -f .env ] || cp README.md .env",
        "make && \n [ -f .env ] || cp README.md .env",
        "make && cd . && [ -f .env ] || cp README.md .env",
        "[ -f .env ] || cp README.md .env; cp README.md .env",
        "[ -f .env ] || cp README.md .env; echo A=1 > .env",
    ]
    assert holds(desk, *harmless, *asked) == asked


def test_cleaning_caches_is_free_where_it_spares_goppis_records(desk):
    desk.write("__pycache__/app.pyc"), desk.write("node_modules/a/README.md")
    assert holds(desk, "git clean -fdx", "git clean -fdx -e agent-harness") == ["git clean -fdx"]
    assert "goppi's own records, which `-e agent-harness` would spare" in desk.ask("git clean -fdx").reason
    desk.write(".env")
    assert holds(desk, "git clean -fdx -e agent-harness", "git clean -fdx -e agent-harness --exclude=.env") == [
        "git clean -fdx -e agent-harness"
    ]
