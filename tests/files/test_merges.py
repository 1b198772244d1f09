"""Whose work the files of an unfinished merge are."""

import pytest
from support.desks import WORK, Desk

MERGES = ["git merge topic", "git rebase topic", "git cherry-pick topic"]


@pytest.fixture
def desk(scratch_home):
    """Both branches have changed one file, and `topic` another too."""
    desk = Desk(scratch_home)
    desk.sh("git checkout -qb topic")
    desk.write("src/app.py", WORK.upper())
    desk.write("src/util.py", WORK.title())
    desk.sh("git commit -qam topic && git checkout -q main")
    desk.write("src/app.py", WORK)
    desk.sh("git commit -qam main")
    desk.prompt()
    return desk


@pytest.mark.parametrize("merge", MERGES)
@pytest.mark.parametrize(
    "ending",
    ["{} --abort", "git checkout --theirs src/app.py", "git checkout topic -- src/app.py", "echo 1 > src/app.py"],
)
def test_an_agent_settles_its_own_conflict_in_peace(desk, merge, ending):
    desk.agent(merge, check=False)
    assert "<<<<<<<" in desk.read("src/app.py")

    assert desk.agent(ending.format(merge.removesuffix(" topic"))).code != "work_lost"


def test_an_agent_resets_its_own_merge(desk):
    desk.agent("git merge topic", check=False)

    assert desk.agent("git reset --hard").code != "work_lost"


def test_a_conflict_that_the_person_has_settled_is_theirs(desk):
    desk.agent("git merge topic", check=False)
    desk.write("src/app.py", WORK.replace("long", "short"))

    assert desk.ask("git reset --hard").holds


def test_what_the_person_saves_while_the_merge_runs_is_theirs(desk):
    desk.agent("git merge topic", really="git merge topic; echo mine >> src/app.py")

    assert desk.ask("git reset --hard").holds


def test_the_persons_own_merge_is_theirs(desk):
    desk.sh("git merge topic", check=False)
    desk.agent("git status")

    assert desk.ask("git reset --hard").holds


def test_a_stash_that_comes_back_during_a_rebase_is_the_persons(desk):
    desk.sh("seq 20 > README.md && git commit -qam numbers && echo mine >> README.md && git stash -q")
    desk.sh("sed -i 1d README.md && git commit -qam fewer")
    desk.sh("git -c sequence.editor='sed -i 1s/pick/edit/' rebase -qi HEAD~")
    desk.agent("git stash pop")

    assert desk.ask("git checkout HEAD -- README.md").holds
