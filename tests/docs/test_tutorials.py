"""The tutorials' commands run, and print what the tutorials show."""

import re
from pathlib import Path

import pytest
from support.walkthroughs import follow, shows

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("name", ["tutorial-guard.md", "tutorial-measure.md"])
def test_a_tutorial_prints_what_it_shows(name, tmp_path, scratch_home):
    outputs = list(follow(DOCS / name, tmp_path, scratch_home))
    assert len(outputs) >= 3
    for shown, printed in outputs:
        assert shows(shown.content, printed), f"{name}:{shown.map[0] + 1} shows\n{shown.content}\nfor\n{printed}"


def test_a_changed_figure_is_noticed_and_a_changed_id_or_time_is_not():
    shown = "…\nRun 2027-01-02T174207Z-b7fc146f: 3 passed in 950 ms\n"
    assert shows(shown, "Starting.\nRun 2028-02-03T010203Z-00aa: 3 passed in 1.2 s\n")
    assert not shows(shown, "Starting.\nRun 2028-02-03T010203Z-00aa: 4 passed in 1.2 s\n")


@pytest.mark.parametrize("name", ["README.md", "README.ko.md"])
def test_the_output_in_a_readme_is_the_tutorials(name):
    tutorials = "".join(page.read_text(encoding="utf-8") for page in DOCS.glob("tutorial-*.md"))
    outputs = re.findall(r"```text\n(.*?)```", (DOCS.parent / name).read_text(encoding="utf-8"), re.DOTALL)
    assert outputs
    assert [output for output in outputs if output not in tutorials] == []


def test_the_index_lists_every_page():
    listed = set(re.findall(r"\]\(([\w-]+\.md)\)", (DOCS / "README.md").read_text(encoding="utf-8")))
    assert listed == {page.name for page in DOCS.glob("*.md")} - {"README.md"}
