"""Random file and git commands really run, with a person editing between them. GOPPI_SEEDS sets how many sequences."""

import os
import random
import stat

import pytest
from support.desks import Desk

from goppi.api import undoing
from goppi.files import snapshots

FILES = ("README.md", "src/app.py", "src/util.py", "notes.md", "docs/a.md", "docs/b.md", ".env")
COMMANDS = (
    *("echo {text} > {a}", "echo {text} >> {a}", "cp {a} {b}", "mv {a} {b}", "rm -f {a}", "sed -i 1d {a}") * 2,
    "rm -rf {folder}",
    "mkdir -p {folder}",
    "mv {folder} moved-{text}",
    "chmod +x {a}",
    "ln -sf README.md {a}",
    "git show HEAD:{a} > {b}",
    "git add -A",
    "git add -A && git commit -qm {text}",
    "git checkout -- {a}",
    "git checkout -- .",
    "git reset -q --hard",
    "git reset -q --hard HEAD~1",
    "git clean -fdq",
    "git stash -q",
    "git stash -uq",
    "git stash pop -q",
    "git stash drop -q",
    "git switch -qc {text}",
    "git switch -q main",
)


def contents(files):
    return {content for mode, content in files.values() if stat.S_ISREG(mode)}


def without_folders(files):
    return {name: file for name, file in files.items() if not stat.S_ISDIR(file[0])}


def kept_contents(desk):
    """What an undo could put back."""
    kept = set()
    for call in undoing.calls_of(desk.harness.policy, "r"):
        with undoing.snapshots_of(desk.harness.policy, call) as project:
            for change in project.vault.alterations(call):
                if change.before.committed:
                    kept.add(desk.sh(f"git cat-file blob {change.before.committed}").encode() + b"\n")
                kept.add(project.vault.content(change.before.blob))
    return kept


@pytest.mark.parametrize("seed", range(int(os.environ.get("GOPPI_SEEDS", "6"))))
def test_nothing_of_the_persons_is_lost_and_undo_restores_what_only_the_run_changed(scratch_home, seed):
    chance, desk = random.Random(seed), Desk(scratch_home)
    desk.write("notes.md", "first notes\n"), desk.write("docs/a.md", "first a\n")
    start, touched, taken = without_folders(desk.files()), set(), set()
    desk.prompt()
    for number in range(16):
        a, b = chance.sample(FILES, 2)
        if chance.random() < 0.3 and not (desk.root / a).is_symlink():
            desk.write(a, f"{desk.read(a) or ''}by the person {number}\n")
            touched.add(a)
        if chance.random() < 0.15:
            desk.prompt()
        if chance.random() < 0.15:  # As when the next event comes to another process.
            for project in snapshots._projects.values():
                project.close()
        a, b = chance.sample(FILES, 2)
        command = chance.choice(COMMANDS).format(a=a, b=b, text=f"t{number}", folder=chance.choice(("src", "docs")))
        before = desk.files()
        said = command if chance.random() < 0.7 else f"some-program {number}"
        decision, call = desk.announce(said)
        if decision.holds and chance.random() < 0.5:
            desk.harness.approvals.approve(decision.ticket, by="tester")
            decision, call = desk.announce(said)
        if decision.proceeds:
            desk.sh(command, check=False)
            desk.finish(call)
            taken |= contents(before) - contents(desk.files()) - {b""}
    assert taken <= kept_contents(desk)
    end = without_folders(desk.files())
    desk.undo("--all", exit_code=None)
    undone = without_folders(desk.files())
    for name in (start.keys() | undone.keys()) - touched:
        assert undone.get(name) == start.get(name), name
    for name in touched & end.keys():
        assert end[name] == undone.get(name) or end[name][1] in kept_contents(desk) or stat.S_ISLNK(end[name][0])
