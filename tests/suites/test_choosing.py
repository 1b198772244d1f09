"""Choosing a dataset's cases, and keeping the dataset from the agent."""

import subprocess

import pytest
from support import suites

from goppi.core.errors import ConfigError, UsageError

ROWS = "id,word,topic\na,ok,fruit\nb,no,fruit\nc,ok,veg\nd,no,grain\n"
FIXTURE = """
cases_from: data/words.csv
template:
  id: "{{ id }}"
  input: Say it
  tags: "{{ topic }}"
  expected: {contains: "{{ word }}"}
"""


@pytest.fixture
def words(project):
    project.write("../data/words.csv", ROWS)
    project.write("fixtures/words.yaml", FIXTURE)
    suites.agent(project, 'return "ok"')
    return project


def chosen(project, **options):
    return "".join(case["case_id"] for case in suites.run_suite(project, repeat=1, **options)["cases"])


def test_tags_a_limit_and_earlier_failures_choose_cases(words):
    assert chosen(words, tags=["veg", "grain"]) == "cd"
    assert chosen(words, tags=["veg", "grain"], limit=1) == "c"
    assert chosen(words) == "abcd"
    report = words.json(*suites.RUN, "--failed", "latest", "--tag", "fruit", "--limit", 5, exit_code=1)
    assert [case["case_id"] for case in report["cases"]] == ["b"]


def test_an_option_that_chooses_nothing_says_why(words):
    with pytest.raises(UsageError, match=r"No case has the tag 'friut'\. Did you mean 'fruit'"):
        chosen(words, tags=["friut"])
    with pytest.raises(UsageError, match="No case fits all"):
        chosen(words, tags=["veg"], cases=["a"])
    chosen(words, limit=1)
    with pytest.raises(UsageError, match="failed, so there is none"):
        chosen(words, failed="latest")


def test_rows_past_the_limit_are_not_read_and_a_whole_run_finds_their_faults(words):
    words.write("../data/words.csv", ROWS + "e,,veg\n")
    assert chosen(words, limit=2) == "ab"
    with pytest.raises(ConfigError, match=r"words.csv:6: the column 'word' is empty"):
        chosen(words)


def test_a_limited_suite_resumes_with_its_own_cases_after_rows_were_put_before_them(words):
    suites.agent(words, 'if not (HERE / "up").exists(): raise ProviderError("down")\nreturn "ok"')
    suite_id = suites.run_suite(words, repeat=1, limit=1)["suite_id"]
    words.write("../data/words.csv", ROWS.replace("topic\n", "topic\nz,no,veg\n"))
    words.write("../up", "")
    report = words.json("resume", suite_id, "--retry-errors", 1)
    assert [(case["case_id"], case["counts"]["passed"]) for case in report["cases"]] == [("a", 1)]


def test_a_dataset_that_is_edited_midway_makes_the_suite_invalid(words):
    suites.agent(words, f'(HERE / "data/words.csv").write_text({ROWS.replace("no", "ok")!r})\nreturn "ok"')
    assert suites.run_suite(words, repeat=1)["invalid_because"] == ["fixture_version changed midway"]


def test_the_dataset_is_neither_in_a_copy_of_the_repository_nor_open_to_a_file_tool(words):
    words.write("../data/other.txt", "")
    words.write("fixtures/words.yaml", FIXTURE + "  workdir: {git: HEAD}\n")
    suites.agent(
        words,
        """
        read = {"event": "pre_tool_use", "tool_name": "read_file", "arguments": {"path": str(HERE / "data/words.csv")}}
        note(*os.listdir(task.workdir / "data"), task.run.decide(read).proceeds)
        return "ok"
        """,
    )
    for command in ("init -q", "add -A", "-c user.name=n -c user.email=n@example.com commit -qm start"):
        subprocess.run(["git", *command.split()], cwd=words.root, check=True)
    chosen(words, limit=1)
    assert suites.calls(words)[-1] == "other.txt False"
