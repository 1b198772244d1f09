import pytest
from evaluators.judging import evaluators_in, sample

NOTE = "---\ntitle: 고삐\ntags: [a, b]\n---\nSee [[a|b]], [[c#h]] and ![[d]]. Not `[[code]]`.\n"


def write(root, evaluator, new, old=NOTE, path="note.md"):
    event = {"event": "pre_file_write", "path": path, "old_content": old, "new_content": new}
    return evaluators_in(root).evaluate(evaluator, sample(root, event=event))


@pytest.mark.parametrize(
    ("new", "lost"),
    [
        ("![[d]] [[c#h]] [[a|other words]]", None),
        ("[[a|b]] [[c]] ![[d]]", "[[c#h]]"),
        ("[[a|b]] [[c#h]] [[d]]", "![[d]]"),
        ("`[[a|b]]` [[c#h]] ![[d]]", "[[a|b]]"),
    ],
)
def test_wikilinks(tmp_path, new, lost):
    verdict = write(tmp_path, "preserve_wikilinks", new)
    assert verdict.verdict == ("minor_fail" if lost else "pass")
    assert not lost or f"note.md loses {lost}." in verdict.reason


@pytest.mark.parametrize(
    ("new", "lost"),
    [
        ("\ufeff---\r\ntags:\r\n- a\r\n- b\r\ntitle: '고삐'\r\nnew: 1\r\n---\r\nx", None),
        ("---\ntitle: 고삐\ntags: [a]\n---\nx", "tags"),
        ("---\ntitle: [\n---\nx", "title: 고삐"),
        ("x", "title: 고삐"),
    ],
)
def test_frontmatter(tmp_path, new, lost):
    verdict = write(tmp_path, "preserve_frontmatter", new)
    assert verdict.verdict == ("minor_fail" if lost else "pass")
    assert (lost or "") in verdict.reason


@pytest.mark.parametrize("evaluator", ["preserve_frontmatter", "preserve_wikilinks"])
def test_unknown_content_matters_only_when_something_could_be_lost(tmp_path, evaluator):
    assert write(tmp_path, evaluator, None).verdict == "not_evaluated"
    assert write(tmp_path, evaluator, None, old=None).verdict == "pass"
    assert write(tmp_path, evaluator, "", path="run.sh").verdict == "pass"
    (tmp_path / "note.md").write_text(NOTE)
    assert write(tmp_path, evaluator, "x", old=None).failed


@pytest.mark.parametrize(
    ("response", "verdict"),
    [
        ("Done.\n\n## 변경 요약\n- 문장을 줄였다", "pass"),
        ("Done.\nChange summary: shorter sentences.", "pass"),
        ("## Summary of changes", "minor_fail"),
        ("I made some changes.", "minor_fail"),
    ],
)
def test_rewrite_summary(tmp_path, response, verdict):
    assert evaluators_in(tmp_path).evaluate("rewrite_summary_exists", sample(tmp_path, response)).verdict == verdict


@pytest.mark.parametrize("command", ["sed -i s/a/b/ notes/*", "find . -name '*.md' -exec sed -i s/a/b/ {} +"])
def test_a_command_that_edits_notes_by_a_glob_is_not_let_through_unchecked(project, command):
    harness = project.hooks("{id: keep, event: pre_file_write, evaluators: [preserve_wikilinks]}")
    event = {"event": "pre_tool_use", "run_id": "r", "tool_name": "shell", "arguments": {"command": command}}
    project.write("../notes/plain.md", "a")
    assert harness.decide(event).decision == "allow"
    project.write("../notes/linked.md", "[[a]]")
    assert "cannot be known before it runs" in harness.decide(event).reason
