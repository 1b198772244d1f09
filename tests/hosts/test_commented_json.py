"""Settings with comments are changed in place."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from goppi.core.errors import ConfigError
from goppi.hosts.commented_json import CommentedJsonEdit
from goppi.hosts.documents import comments_in, without_comments

_KEYS = st.sampled_from(["a", "b", "//", "/* 한"])
VALUES = st.recursive(
    st.sampled_from([None, 2, "x", "http://y", "*/"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_KEYS, inner, max_size=3),
    max_leaves=8,
)
OBJECTS = st.dictionaries(_KEYS, VALUES, max_size=3)


def changed(text, change):
    return CommentedJsonEdit(Path("settings.json"), lambda found, adding: change(found)).changed(text, True)


@settings(max_examples=150, deadline=None)
@given(OBJECTS, OBJECTS, st.randoms(use_true_random=False))
def test_no_comment_is_lost_wherever_it_stands(old, new, random):
    gaps = ["", " ", "\n  ", ' // a, "b" }}{}\n', "/* ]{}, */"]
    pieces = json.JSONEncoder(indent=1).iterencode(old)
    text = "// first\n" + "".join(piece + random.choice(gaps).format(index) for index, piece in enumerate(pieces))
    new = {**old, **new} if random.random() < 0.5 else new

    def change(found):
        found.clear()
        found.update(new)

    try:
        after = changed(text, change)
    except ConfigError:  # Only an item put before others in a list is refused.
        assert any("[" in json.dumps(value) for value in new.values())
        return
    assert json.loads(without_comments(after, keep_commas=True)) == new
    assert sorted(comments_in(after)) == sorted(comments_in(text))


def test_an_addition_follows_the_files_layout_and_its_removal_restores_it():
    text = '{\n\t// The look.\n\t"theme":"dark" // Easier at night.\n}\n'
    added = changed(text, lambda found: found.update(hooks={"A": [1]}))
    assert added == text.replace('"dark"', '"dark",').replace(
        "\n}", '\n\t"hooks": {\n\t\t"A": [\n\t\t\t1\n\t\t]\n\t}\n}'
    )
    assert changed(added, lambda found: found.pop("hooks")) == text


def test_a_syntax_error_is_reported_with_its_line():
    with pytest.raises(ConfigError, match=r"settings\.json:4"):
        changed('/* one\ntwo */ {\n"a": 1,\n"b"}', dict.clear)
