"""Builds that empty their output folder. No command here is run."""

import subprocess

import pytest

BUILDS = [
    "npx vite build --outDir docs --emptyOutDir",
    "yarn astro build --outDir=docs",
    "bundle exec jekyll build -d docs",
    "mkdocs build --site-dir docs",
    "hugo --cleanDestinationDir -d docs",
    "npx webpack --output-clean --output-path docs",
    "npx tsup --clean -d docs",
    "npx typedoc --out docs",
    "pytest --basetemp docs",
    "npm run build -- --outDir docs --emptyOutDir",
]


@pytest.mark.parametrize("command", BUILDS)
def test_a_build_needs_approval_only_while_its_folder_holds_unsaved_work(shell, command):
    assert shell.tier(command) == "reversible"
    (shell.root / "docs").mkdir()
    (shell.root / "docs" / "index.html").write_text("built")
    assert shell.tier(command) == "reversible"
    (shell.root / "docs" / "plan.md").write_text("a day of work")
    assert shell.tier(command) == "irreversible"
    assert shell.tier(command, created=["docs/plan.md"]) == "reversible"
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for arguments in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "start"]):
        subprocess.run([*git, *arguments], cwd=shell.root, check=True)
    assert shell.tier(command) == "reversible"
