import pytest

from goppi.suites.cases import select_cases
from goppi.suites.choosing import CaseChoice
from goppi.workspace import datasets


@pytest.mark.parametrize("keys", ["expected: {call: 'score.py:score'}", "hidden_files: '{{ folder }}'"])
def test_a_dataset_that_says_where_answers_lie_is_read_once(project, monkeypatch, keys):
    for name in ("../one/test.py", "../two/test.py"):
        project.write(name, "")
    project.write("../score.py", "def score(work): return True")
    project.write("rows.csv", "question,folder\na,one\nb,two\n")
    project.write("fixtures/cases.yaml", f"cases_from: rows.csv\ntemplate: {{input: '{{{{ question }}}}', {keys}}}")
    opened, open_table = [], datasets.open_table
    monkeypatch.setattr(datasets, "open_table", lambda path, *rest: opened.append(path) or open_table(path, *rest))
    [case] = select_cases(project.load().engine, CaseChoice(limit=1)).values()
    assert len(opened) == 1 and set(case.sandbox.hidden) == ({"score.py"} if "call" in keys else {"one", "two"})
