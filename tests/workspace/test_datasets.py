"""A dataset gives the same cases however it was saved, and a row that cannot be used is named."""

import datetime
import gzip
import json
import subprocess
import unicodedata

import openpyxl
import pytest

from goppi.core.errors import ConfigError
from goppi.suites.cases import select_cases
from goppi.suites.choosing import CaseChoice

TEMPLATE = '{input: "{{ question }}", tags: ["{{ topic }}"], expected: {contains: "{{ answer }}"}}'
CLEAN = 'question,answer,topic\n"One, two?",007,maths\n수도는?,서울,\n"First\n  second",2024-05-03,dates\n'
READ = [("One, two?", ["007"], ["maths"]), ("수도는?", ["서울"], []), ("First\n  second", ["2024-05-03"], ["dates"])]
ROWS = [{"question": q, "answer": a, "topic": "".join(t)} for q, (a,), t in READ]


def cases_of(project, content, name="data.csv", template=TEMPLATE, more=""):
    if content is not None:
        (project.root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    project.write("fixtures/data.yaml", f"cases_from: {name}\ntemplate: {template}\n{more}")
    return [case.spec for case in select_cases(project.load().engine, CaseChoice()).values()]


def problems_of(project, *arguments, **options):
    with pytest.raises(ConfigError) as raised:
        cases_of(project, *arguments, **options)
    return str(raised.value).replace(f"{project.root}/", "")


def summary(cases):
    return [(case.input, case.expected.contains, case.tags) for case in cases]


def workbook(project, *sheets):
    book = openpyxl.Workbook()
    for number, rows in enumerate(sheets):
        sheet = book.create_sheet(f"s{number}")
        for row in rows:
            sheet.append(row)
    book.save(project.root / "data.xlsx")
    return book


SAVED = {
    "clean": ("data.csv", CLEAN),
    "mark and windows lines": ("data.csv", "\ufeff" + CLEAN.replace("\n", "\r\n")),
    "semicolons": (
        "data.csv",
        'sep=;\nquestion;answer;topic\nOne, two?;007;maths\n수도는?;서울\n"First\n  second";2024-05-03;dates',
    ),
    "tabs": ("data.tsv", CLEAN.replace(",", "\t").replace("One\t", "One,")),
    "title and empty rows": (
        "data.csv",
        'The "question" list,,\nquestion\n\n' + CLEAN.replace("maths\n", "maths\n,,\n\n"),
    ),
    "padding and capitals": (
        "data.csv",
        CLEAN.replace("question,answer", " Question , ANSWER").replace(",007", ", 007 "),
    ),
    "decomposed korean": ("data.csv", unicodedata.normalize("NFD", CLEAN)),
    "no-break space": ("data.csv", CLEAN.replace("One, two", "One,\u00a0two")),
    "header again": ("data.csv", CLEAN.replace("maths\n", "maths\nquestion,answer,topic\n")),
    "json lines": ("data.jsonl", "\n\n".join(map(json.dumps, ROWS))),
    "json": ("data.json", json.dumps(ROWS)),
    "json lines named json": ("data.json", "\n".join(map(json.dumps, ROWS))),
    "zipped": ("data.jsonl.gz", gzip.compress("\n".join(map(json.dumps, ROWS)).encode())),
    "json by key": ("data.json", json.dumps(dict(enumerate(ROWS)))),
    "a repeated column that is not used": ("data.csv", CLEAN.replace("topic\n", "topic,note,note\n")),
    "json in an object": ("data.json", json.dumps({"version": 1, "data": ROWS})),
}


@pytest.mark.parametrize(("name", "content"), SAVED.values(), ids=SAVED)
def test_a_file_gives_the_same_cases_and_ids_however_it_was_saved(project, name, content):
    clean = cases_of(project, CLEAN)
    cases = cases_of(project, content, name)
    assert summary(cases) == READ
    assert [case.id for case in cases] == [case.id for case in clean]


def test_a_workbook_gives_its_cells_as_they_are_shown(project):
    cells = [42, 0.1 + 0.2, 0.00001, datetime.date(2024, 5, 3), datetime.datetime(2024, 5, 3, 9, 30), True, "007"]
    rows = [[None, f"q{number}", cell, "merged" if number == 0 else None] for number, cell in enumerate(cells)]
    book = workbook(project, [["Read me"]], [[], [None, "질문 모음"], [], [None, "question", "answer", "topic"], *rows])
    book["s1"].merge_cells("D5:D6")
    book.save(project.root / "data.xlsx")
    cases = cases_of(project, None, "data.xlsx")
    shown = ["42", "0.3", "0.00001", "2024-05-03", "2024-05-03 09:30:00", "TRUE", "007"]
    assert [case.expected.contains[0] for case in cases] == shown
    assert [case.tags for case in cases[:3]] == [["merged"], ["merged"], []]


def test_of_two_sheets_that_fit_one_has_to_be_named(project):
    header = ["question", "answer", "topic"]
    workbook(project, [header, ["a", "b", "c"]], [[], header, ["d", "e", "f"], ["g", None, "h"]])
    assert "Choose one with 'sheet'" in problems_of(project, None, "data.xlsx")
    assert summary(cases_of(project, None, "data.xlsx", more="sheet: s0")) == [("a", ["b"], ["c"])]
    assert "data.xlsx:4: the column 'answer' is empty" in problems_of(project, None, "data.xlsx", more="sheet: s1")


def test_a_row_keeps_its_id_when_rows_are_added_or_its_answer_is_mended(project):
    before = {case.input: case.id for case in cases_of(project, CLEAN)}
    after = cases_of(project, CLEAN.replace("topic\n", "topic\nnew,1,x\n").replace("007", "008"))
    assert before.items() < {case.input: case.id for case in after}.items()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("data.csv", "Title\nquestion,anser,topic\na,b,c", "data.csv:2: there is no column 'answer'"),
        ("data.csv", 'question,answer,topic\n"a\nb",1,c\nd, ,f', "data.csv:4: the column 'answer' is empty"),
        ("data.csv", "question,answer,topic\n,b,c", "data.csv:2: the column 'question' is empty"),
        ("data.csv", "a,b,c\nd,e,f", "If the file has no header, name its columns"),
        ("data.json", json.dumps({"train": ROWS, "test": ROWS}), "Choose one with 'sheet'"),
        ("data.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)[:-20], "the file cannot be read"),
        ("data.csv", "question,answer,topic\nOne, two?,3,maths", "data.csv:2: this row has 4 cells"),
        (
            "data.csv",
            'question,answer,topic\na,b,c\n"open,b,c\nd,e,f',
            "data.csv:3: the quotes in this row do not pair",
        ),
        ("data.csv", "question,answer,answer,topic\na,b,c,d", "data.csv:1: two columns are named 'answer'"),
        ("data.csv", "question,answer,topic\n", "data.csv: this dataset has a header and no rows"),
        ("data.csv", "", "data.csv: this dataset is empty"),
        (
            "data.csv",
            "question,answer,topic\na,1,c\nb,2,c\nTotal,3,\n,,\n",
            "data.csv:4: the last row looks like a total",
        ),
        ("data.csv", "question;answer;topic\na;1,5;c\n합계:;1,5;\n", "data.csv:3: the last row looks like a total"),
        ("data.csv", CLEAN.encode("cp949"), "data.csv:3: the file is not UTF-8"),
        ("data.xlsx", CLEAN, "data.xlsx: this is no workbook"),
        ("data.jsonl", json.dumps(ROWS[0]) + '\n{"question": "b", "topic": ""}', "data.jsonl:2: 'answer' is missing"),
        ("data.jsonl", json.dumps(ROWS[0]) + '\n{"question":', "data.jsonl:2: invalid JSON"),
        ("data.json", json.dumps([ROWS[0], ROWS[1] | {"answer": None}]), "data.json: row 2: the column 'answer' is"),
        ("data.arrow", "ARROW1", "Save it as .csv"),
        ("gone.csv", None, "data.yaml:1: 'gone.csv' does not exist"),
    ],
)
def test_what_cannot_be_used_is_named_with_its_row(project, name, content, message):
    assert message in problems_of(project, content, name)


def test_a_workbooks_total_is_no_case(project):
    workbook(project, [["question", "answer", "topic"], ["a", 1, "c"], ["Grand Total", 1]])
    assert "the last row looks like a total" in problems_of(project, None, "data.xlsx")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("data.csv", "question,answer,topic\nTotal,3,\nb,2,c"),
        ("data.csv", "question,answer,topic\nb,2,c\nTotal,Summe,"),
        ("data.csv", "question,answer,topic\nb,2,c\nTotal of 1 and 2?,3,"),
        ("data.json", json.dumps([ROWS[0], {"question": "Total", "answer": 3, "topic": ""}])),
    ],
)
def test_a_case_may_speak_of_a_total(project, name, content):
    assert len(cases_of(project, content, name)) == 2


def test_a_question_that_is_asked_twice_is_two_cases(project):
    (once,) = cases_of(project, "question,answer,topic\na,b,c")
    cases = cases_of(project, "question,answer,topic\na,b,c\nx,y,z\na,d,e\na,b,c")
    assert [case.id for case in cases if case.input == "a"] == [once.id, f"{once.id}-2", f"{once.id}-3"]


@pytest.mark.parametrize("saved", ["clean", "tabs"])
@pytest.mark.parametrize("has_header", [False, True])
def test_a_fixture_names_the_columns_of_a_file_with_no_header(project, saved, has_header):
    name, content = SAVED[saved]
    content = content.replace("question", "Question") if has_header else content.partition("\n")[2]
    assert summary(cases_of(project, content, name, more="columns: [question, answer, topic]")) == READ


def test_a_quote_in_a_file_of_tabs_may_be_text(project):
    rows = ['"No," she said.\ta\t', '"Never closed\tb\t', 'ends"\t"c ""d"""\t', '"e\tf"\tg\t']
    cases = cases_of(project, "\n".join(["question\tanswer\ttopic", *rows]), "data.tsv")
    read = [('"No," she said.', "a"), ('"Never closed', "b"), ('ends"', 'c "d"'), ("e\tf", "g")]
    assert [(case.input, *case.expected.contains) for case in cases] == read


def test_rows_are_found_inside_nested_json_with_the_keys_around_them(project):
    questions = [{"question": each, "answers": [{"text": each.upper()}]} for each in "ab"]
    data = {
        "version": 1,
        "data": [{"title": each, "paragraphs": [{"context": each, "qas": questions}]} for each in "xy"],
    }
    template = (
        """{input: "{{ context }}{{ question }}", expected: {contains: "{{ answers | map(attribute='text') }}"}}"""
    )
    cases = cases_of(project, json.dumps(data), "data.json", template)
    assert summary(cases) == [("xa", ["A"], []), ("xb", ["B"], []), ("ya", ["A"], []), ("yb", ["B"], [])]
    assert cases[2].row == {"title": "y", "context": "y", **questions[0]}


def test_a_zipped_file_is_held_to_the_limit_as_it_is_unzipped(project, monkeypatch):
    monkeypatch.setattr("goppi.workspace.tables.MAX_DATASET_BYTES", 1000)
    for name in ("data.json.gz", "data.jsonl.gz"):
        assert "larger than" in problems_of(project, gzip.compress(b" " * 5000, mtime=0), name)


def test_an_optional_cell_that_is_empty_takes_its_check_away_and_no_other(project):
    expected = {
        "contains": ["{{ a | optional }}", "{{ b | optional }}"],
        "not_contains": "{{ c.split(';') | optional }}",
        "number": "{{ n | optional }}",
        "tolerance": 1,
    }
    template = json.dumps({"input": "{{ q }}", "expected": expected})
    *cases, bare = cases_of(project, "q,a,b,c,n\n1,x,,,\n2,,,y; z;,0\n3,,,,", template=template)
    asked = [(each.contains, each.not_contains, each.number) for each in (case.expected for case in cases)]
    assert (asked, bare.expected) == ([(["x"], [], None), ([], ["y", "z"], 0)], None)


def test_a_filter_never_takes_a_cell_for_zero(project):
    template = '{input: "{{ q }}", expected: {number: "{{ n | int }}"}}'
    assert cases_of(project, 'q,n\na,"2,125"', template=template)[0].expected.number == 2125
    assert "'many' is no number" in problems_of(project, "q,n\na,many", template=template)


def test_a_row_may_define_a_tool_with_pythons_names_for_types(project):
    fields = {"type": {"type": "tuple", "items": {"type": "float"}}, "x": {"type": "any", "default": {"type": "dict"}}}
    row = {"q": "a", "name": "area", "parameters": {"type": "dict", "properties": fields, "optional": ["x"]}}
    template = '{input: "{{ q }}", tools: {"{{ name }}": {schema: "{{ parameters }}", returns: ok}}}'
    cases_of(project, json.dumps(row), "data.jsonl", template)
    (case,) = select_cases(project.load().engine, CaseChoice()).values()
    read = {"type": {"type": "array", "items": {"type": "number"}}, "x": {"default": {"type": "dict"}}}
    assert case.stubs["area"]["schema"] == {"type": "object", "properties": read}


def test_a_repeated_id_names_both_rows(project):
    template = '{id: "q{{ n }}", input: "{{ q }}"}'
    assert "data.csv:4: the id 'q1' is repeated, first on line 2" in problems_of(
        project, "n,q\n1,a\n2,b\n1,c", template=template
    )


def test_a_cell_stays_data_in_a_prompt_a_pattern_and_a_command(project, tmp_path):
    cell = """{{ 7 * 7 }} {% if %} $(echo ran) `echo ran` it's "a+b" \\"""
    setup = """printf '%s|' {{ q }} "<{{ q }}>" '<{{ q }}>' ${#unset}"""
    template = json.dumps({"input": "Q: {{ q }}", "setup": setup, "expected": {"matches": "^{{ q }}$"}})
    (case,) = cases_of(project, json.dumps({"q": cell}), "data.jsonl", template)
    assert case.input == f"Q: {cell}"
    assert case.expected.matches[0].found_in(cell)
    assert not case.expected.matches[0].found_in(cell.replace("a+b", "aab"))
    printed = subprocess.run(["sh", "-c", case.setup], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert printed.stdout == f"{cell}|<{cell}>|<{cell}>|0|"


def test_json_keeps_its_types_and_expressions_reach_into_them(project):
    row = {"Best Answer": "So 9 * 2.\n#### 18", "options": {"text": ["a", "b"]}, "n": 3, "calls": [{"tool_name": "t"}]}
    template = {
        "input": {
            "count": "{{ n }}",
            "menu": "{% for each in options.text %}{{ loop.index }}. {{ each }} {% endfor %}",
        },
        "repeat": "{{ n }}",
        "description": "{{ Best Answer }}",
        "expected": {
            "contains": "{{ best_answer.split('####')[-1] | trim }}",
            "not_contains": "{{ options.text }}",
            "trajectory": {"calls": "{{ calls }}"},
        },
    }
    (case,) = cases_of(project, json.dumps(row), "data.jsonl", json.dumps(template))
    assert (case.input, case.repeat, case.row) == ({"count": 3, "menu": "1. a 2. b "}, 3, row)
    assert (case.description, case.expected.contains) == (row["Best Answer"], ["18"])
    assert (case.expected.not_contains, case.expected.trajectory.calls[0].tool_name) == (["a", "b"], ["t"])


@pytest.mark.parametrize(
    ("expression", "message"),
    [("q.nothing", "has no attribute 'nothing'"), ("q.__class__", "unsafe"), ("q | nosuch", "not valid Jinja")],
)
def test_an_expression_that_fails_is_an_error_and_not_an_empty_text(project, expression, message):
    assert message in problems_of(project, "q\na", template=json.dumps({"input": "{{ " + expression + " }}!"}))


NUMBERED = '{input: "{{ q }}", expected: {trajectory: {calls: {arguments: {amount: {above: "{{ n }}"}}}}}}'


@pytest.mark.parametrize(
    ("content", "numbers"),
    [
        ('q,n\na,"1,234"\nb,"1,234,567.5"\nc,−2.5e3\nd,1.250\ne,$５', [1234, 1234567.5, -2500, 1.25, 5]),
        ("q;n\na;3,5\nb;1.234,5\nc;1 234\nd;0,125\ne;2.5", [3.5, 1234.5, 1234, 0.125, 2.5]),
    ],
)
def test_a_cell_is_a_number_where_a_check_needs_one(project, content, numbers):
    cases = cases_of(project, content, template=NUMBERED)
    assert [case.expected.trajectory.calls[0].arguments["amount"].above for case in cases] == numbers


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("q;n\na;1.234", "data.csv:2: '1.234' may be 1234 or 1.234"),
        ('q,n\na,"1,234"\nb,"3,5"', "'1,234' may be 1234 or 1.234"),
        ("q,n\na,many", "data.csv:2: 'above' must be a number such as 0.5, not 'many'"),
    ],
)
def test_a_number_in_doubt_is_not_guessed(project, content, message):
    assert message in problems_of(project, content, template=NUMBERED)


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ('{input: "{{ q }}", expectd: {contains: a}}', "data.yaml:2: unknown key 'expectd'"),
        ("{input: {{ q }} }", "in quotes"),
        ("{input: hello}", "this template uses no column"),
        ('{input: "{{ q }}", workdir: ../..}', "holds the"),
    ],
)
def test_a_slip_in_the_template_is_reported_once(project, template, message):
    assert problems_of(project, "q\na\nb", template=template).count(message) == 1
