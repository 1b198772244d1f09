"""A dataset in several files, and in Parquet."""

import datetime
import json
import sys
from decimal import Decimal

import pyarrow as arrow
import pytest
from pyarrow import parquet
from support.suites import RUN, agent
from workspace.test_datasets import READ, ROWS, cases_of, problems_of, summary

ASKED = '{input: "{{ question }}", tags: ["{{ dataset_file }}"], expected: {contains: "{{ answer }}"}}'


def write_parts(project, folder="../data"):
    project.write(f"{folder}/b_test.csv", "answer;question\n2;two\n")
    project.write(f"{folder}/a_test.csv", "question,answer\none,1\n")
    project.write(f"{folder}/~$a_test.csv", "Excel's lock")


def write_parquet(project, name="data.parquet", **columns):
    parquet.write_table(arrow.table(columns), project.root / name, row_group_size=2)


@pytest.mark.parametrize(
    ("folder", "named"),
    [
        ("../data", "data/*_test.csv"),
        ("../data", "[data/a_test.csv, 'data/*.csv']"),
        ("../data/deep", "data/**/*.csv"),
        ("fixtures", "'*.csv'"),
        ("fixtures/parts", "\n  - parts/?_test.csv"),
    ],
)
def test_a_glob_or_a_list_reads_each_file_once_in_order(project, folder, named):
    write_parts(project, folder)
    assert summary(cases_of(project, None, named, ASKED)) == [("one", ["1"], ["a_test"]), ("two", ["2"], ["b_test"])]


def test_a_file_beside_the_fixture_that_the_glob_misses_is_still_reported(project):
    write_parts(project, "fixtures")
    assert "b_test.csv: nothing reads or names this file" in problems_of(project, None, "a*.csv", ASKED)


def test_a_name_with_brackets_is_a_file_before_it_is_a_glob(project):
    project.write("../data1.csv", "question,answer\nother,1\n")
    assert summary(cases_of(project, "question,answer\nq,1\n", "data[1].csv", ASKED)) == [("q", ["1"], ["data[1]"])]


def test_a_column_called_dataset_file_is_the_rows_own(project):
    assert cases_of(project, "question,answer,Dataset File\nq,1,own\n", template=ASKED)[0].tags == ["own"]


def test_what_is_wrong_with_one_of_several_files_is_named(project):
    write_parts(project)
    assert "no file matches 'data/*.tsv'" in problems_of(project, None, "[data/a_test.csv, data/*.tsv]", ASKED)
    assert "'data' is a folder. Name its files, as in 'data/*.csv'" in problems_of(project, None, "data", ASKED)
    project.write("../data/c_test.csv", "query,answer\nq,1\n")
    assert "c_test.csv:1: there is no column 'question'" in problems_of(project, None, "data/*.csv", ASKED)


def test_rows_of_different_files_may_share_an_input_and_not_an_id(project):
    for name in "ab":
        project.write(f"../{name}.csv", "n,question,answer\n1,same,x\n")
    first, second = cases_of(project, None, "'*.csv'", ASKED)
    assert second.id == f"{first.id}-2"
    said = problems_of(project, None, "'*.csv'", '{id: "{{ n }}", input: "{{ question }}"}')
    assert "b.csv:2: the id '1' is repeated, first on line 2 of a.csv. Put {{ dataset_file }}" in said
    both = cases_of(project, None, "'*.csv'", '{id: "{{ dataset_file }}-{{ n }}", input: "{{ question }}"}')
    assert [case.id for case in both] == ["a-1", "b-1"]


def test_no_file_of_the_dataset_can_be_attached_or_lie_in_the_workdir(project):
    write_parts(project)
    template = '{input: ["{{ question }}", {file: data/b_test.csv}]}'
    assert "'data/b_test.csv' holds the answers" in problems_of(project, None, "data/*.csv", template)
    project.write("../first.csv", "question,answer\nq,1\n")
    said = problems_of(project, None, "[first.csv, data/b_test.csv]", '{input: "{{ question }}", workdir: data}')
    assert "'data' holds the dataset b_test.csv" in said


def test_parquet_gives_the_same_cases_as_the_other_formats(project):
    write_parquet(project, **{key: [row[key] for row in ROWS] for key in ROWS[0]})
    assert summary(cases_of(project, None, "data.parquet")) == READ


def test_parquets_types_are_read_as_they_were_written(project):
    write_parquet(
        project,
        question=arrow.array(["q"]).dictionary_encode(),
        small=arrow.array([0.1], arrow.float32()),
        missing=[float("nan")],
        price=[Decimal("0.00000010")],
        day=[datetime.datetime(2024, 5, 3)],
        large=[2**60 + 1],
        answers=arrow.array([{"at": [0.3]}], arrow.struct({"at": arrow.list_(arrow.float32())})),
        counts=arrow.array([[("a", 1)]], arrow.map_(arrow.string(), arrow.int8())),
        image=[{"bytes": b"\x89PNG", "path": "a.png"}],
    )
    [case] = cases_of(project, None, "data.parquet", '{input: "{{ question }}", expected: {number: "{{ small }}"}}')
    assert case.expected.number == 0.1
    assert case.row == {
        "question": "q",
        "small": 0.1,
        "missing": None,
        "price": "0.00000010",
        "day": "2024-05-03",
        "large": 2**60 + 1,
        "answers": {"at": [0.3]},
        "counts": {"a": 1},
    }
    assert "the column 'image' holds bytes" in problems_of(project, None, "data.parquet", '{input: "{{ image }}"}')


def test_a_parquet_file_that_cannot_be_used_says_why(project, monkeypatch):
    write_parquet(project, question=["a", "b", "c"], answer=["1", "2", None], topic=["t"] * 3)
    assert "data.parquet: row 3: the column 'answer' is empty" in problems_of(project, None, "data.parquet")
    whole = (project.root / "data.parquet").read_bytes()
    assert "no Parquet file that can be read" in problems_of(project, whole[:-9], "data.parquet")
    assert "cannot be read" in problems_of(project, whole[:4] + b"\xff" * 40 + whole[44:], "data.parquet")
    assert "git lfs pull" in problems_of(project, "version https://git-lfs.github.com/spec/v1\n", "data.parquet")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert "pip install 'goppi[parquet]'" in problems_of(project, whole, "data.parquet")


def test_pythons_nan_in_json_lines_is_named(project):
    said = problems_of(project, json.dumps({"question": "é", "answer": float("nan")}, ensure_ascii=False), "data.jsonl")
    assert "data.jsonl:1: invalid JSON: JSON has no NaN or Infinity. Write null" in said


def test_shards_of_a_multiple_choice_set_run_on_a_python_agent_in_workers(project):
    for shard, answers in enumerate([[1, 1, 0], [1]]):
        questions = [f"q{shard}{place}" for place in range(len(answers))]
        choices = [["w", "x", "y", "z"]] * len(answers)
        write_parquet(project, f"test-{shard}.parquet", question=questions, choices=choices, answer=answers)
    template = """{input: "{{ question }} {{ choices[1] }}", expected: {choice: "{{ 'ABCD'[answer] }}"}}"""
    project.write("fixtures/data.yaml", f"cases_from: test-*.parquet\ntemplate: {template}")
    agent(project, 'return f"The answer is (B) {task.input[-1]}."')
    report = json.loads(project.goppi(*RUN, "--repeat", "1", "--workers", "2", "--json", exit_code=1).stdout)
    assert [case["counts"]["passed"] for case in report["cases"]] == [1, 1, 0, 1]
