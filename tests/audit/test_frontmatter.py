import pytest
from hypothesis import given
from hypothesis import strategies as st

from goppi.workspace.frontmatter import split_frontmatter


def test_fields_body_and_lines():
    found = split_frontmatter("---\nname: a\ndescription: one --- two\n---\n# Title\n---\nmore\n")
    assert found.fields == {"name": "a", "description": "one --- two"}
    assert (found.body, found.body_line, found.present, found.error) == ("# Title\n---\nmore\n", 5, True, None)
    assert found.key_lines == {"name": 2, "description": 3}


@pytest.mark.parametrize("text", ["# Title\n", "---\nname: never closed\n", "---\njust a sentence\n---\nbody", ""])
def test_a_file_without_frontmatter_is_all_body(text):
    found = split_frontmatter(text)
    assert (found.present, found.fields, found.body, found.body_line) == (False, {}, text, 1)


def test_broken_yaml_is_read_key_by_key_with_its_hooks():
    found = split_frontmatter(
        '---\nname: shipper\ndescription: Ships. Examples: see below\nuser: "ship it"\nassistant: 네: 배포합니다\n'
        "tools: Bash, Read\nhooks:\n  Stop:\n    - hooks:\n        - {type: command, command: ./check}\n---\nBody"
    )
    assert found.error_line == 3
    assert found.fields["description"] == 'Ships. Examples: see below\nuser: "ship it"\nassistant: 네: 배포합니다'
    assert found.fields["hooks"] == {"Stop": [{"hooks": [{"type": "command", "command": "./check"}]}]}
    assert found.names("tools") == ["Bash", "Read"]
    assert found.key_lines["hooks"] == 7


@pytest.mark.parametrize(
    ("written", "names"),
    [
        ("tools: Read, Agent(plugin:a, plugin:b)", ["Read", "Agent(plugin:a, plugin:b)"]),
        ("tools: [Read, Agent(a, b)]", ["Read", "Agent(a,b)"]),
        ("tools: Bash(git add:*) Read", ["Bash(git add:*)", "Read"]),
        ("tools:\n  - Read\n  - Grep", ["Read", "Grep"]),
        ("tools: *", ["*"]),
        ("tools: []", []),
        ("name: x", None),
    ],
)
def test_every_spelling_of_a_list_of_names(written, names):
    assert split_frontmatter(f"---\n{written}\n---\n").names("tools") == names


@pytest.mark.parametrize("first", ["name: a", "name:\N{NO-BREAK SPACE}a"])
def test_no_break_spaces_pasted_from_a_web_page(first):
    found = split_frontmatter(f"---\n{first}\ntools:\N{NO-BREAK SPACE}Read\n---\n")
    assert (found.text("name"), found.names("tools")) == ("a", ["Read"])
    assert found.error


@given(st.text(" \t\n\xa0\x85:-#[]{},'\"&*!|>?na"))
def test_no_frontmatter_raises_or_loses_the_body(block):
    assert split_frontmatter(f"---\nname: a\n{block}\n---\nbody").body.endswith("body")
