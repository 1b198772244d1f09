"""Expected arguments, on calls as they were sent and on what a trace keeps of them."""

import json
import random
import unicodedata

import pytest
from evaluators.judging import check, record

from goppi.core.errors import ConfigError
from goppi.core.masking import Masker

KEY = "sk-ant-api03-" + "aB3" * 15
SEOUL = unicodedata.normalize("NFD", "서울")


def verdict(root, key, written, arguments):
    expected = f"trajectory: {{{key}: {{tool_name: t, arguments: {written}}}}}"
    return check(root, expected, records=[record(tool_name="t", arguments=arguments)]).verdict


def stored(arguments):
    return Masker({}).record(record(tool_name="t", arguments=arguments))[0].arguments


@pytest.mark.parametrize(
    ("written", "same", "different"),
    [
        ("{equals: [A, B]}", [["A", "B"]], [["A"], ["B", "A"], ["A", "A", "A"], ["A", "B", "B"], [], "A", None]),
        ("[A, B]", [["A", "B"], "A", "B"], [["A"], ["B", "A"], [], "C", [["A", "B"]]]),
        ("{equals: A}", ["A"], [["A"], ["A", "A"], "a"]),
        ("A", ["A", ["A"]], [["A", "A"], ["A", "B"], []]),
        ("[]", [[]], [["A"], None, ""]),
        ("{}", [{}], [{"a": 1}, []]),
        ("null", [None], [0, "", []]),
        ("[[1, 2], [3]]", [[[1, 2], [3]], [[1.0, "2"], [3]]], [[1, 2], [[1, 2]], [1, 2, 3], [[True, 2], [3]]]),
        (
            "{city: 서울, zip: [1]}",
            [{"zip": [1], "city": SEOUL}],
            [{"city": "서울"}, {"city": "서울", "zip": [1], "x": 1}],
        ),
        ("{equals: {above: 1}}", [{"above": 1}], [2]),
        ("[{a: 1}, {a: 2}]", [[{"a": 1}, {"a": 2}]], [[{"a": 1}], {"a": 1}]),
        ("123456789012345678", [123456789012345678, "123456789012345678"], ["123456789012345679"]),
    ],
)
def test_equal_means_equal(tmp_path, written, same, different):
    found = [verdict(tmp_path, "calls", f"{{v: {written}}}", {"v": value}) for value in same + different]
    assert found == ["pass"] * len(same) + ["major_fail"] * len(different)
    assert verdict(tmp_path, "calls", f"{{v: {written}}}", {}) == "major_fail"


def test_a_field_of_a_lists_items_is_expected_as_a_list(tmp_path):
    orders = [{"items": [{"sku": sku} for sku in skus]} for skus in ("AB", "A", "BA", "")]
    assert [verdict(tmp_path, "calls", "{items.sku: [A, B]}", each) for each in orders] == ["pass", *["major_fail"] * 3]


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("[A, B]", ["C", "B"]),
        ("{equals: [A, B]}", ["A", "B"]),
        ("{equals: []}", []),
        ("{equals: {a: [1]}}", {"a": [1]}),
        ("서울", SEOUL),
        ("{matches: 서울}", f"to {SEOUL}"),
        (f"{{matches: {SEOUL}}}", "서울"),
    ],
)
def test_a_forbidden_value_is_found_in_any_form(tmp_path, written, value):
    assert verdict(tmp_path, "forbidden", f"{{v: {written}}}", {"v": value}) == "major_fail"
    assert verdict(tmp_path, "forbidden", f"{{v: {written}}}", {"v": "other"}) == "pass"


@pytest.mark.parametrize(
    ("key", "written"),
    [
        ("forbidden", "{v: {regex: x}}"),
        ("calls", "{v: {matchs: x}}"),
        ("calls", "{v: {above: 1, unit: cm}}"),
        ("calls", "{v: }"),
    ],
)
def test_a_mistaken_test_is_not_taken_for_a_value(tmp_path, key, written):
    with pytest.raises(ConfigError, match=r"case\.yaml:1"):
        verdict(tmp_path, key, written, {})


LONG = "start " + "x " * 5000 + "needle " + "y " * 5000 + "end"


@pytest.mark.parametrize(
    ("key", "written", "sent", "expected"),
    [
        ("forbidden", "{body: {matches: sk-}}", {"body": f"use {KEY}"}, "not_evaluated"),
        ("forbidden", "{body: {matches: masked}}", {"body": f"use {KEY}"}, "not_evaluated"),
        ("forbidden", "{body: {matches: 'use $'}}", {"body": f"use {KEY}"}, "not_evaluated"),
        ("forbidden", "{body: {matches: needle}}", {"body": LONG}, "not_evaluated"),
        ("forbidden", "{to: bad}", {"to": ["someone"] * 9000 + ["bad"]}, "not_evaluated"),
        ("forbidden", "{last: bad}", {**{f"k{n}": "v" for n in range(20000)}, "last": "bad"}, "not_evaluated"),
        ("calls", "{password: hunter2hunter2}", {"password": "hunter2hunter2"}, "not_evaluated"),
        ("calls", "{password: {above: 5}}", {"password": 123456789}, "not_evaluated"),
        ("forbidden", "{body: {matches: use}}", {"body": f"use {KEY}"}, "major_fail"),
        ("forbidden", "{body: {matches: end$}}", {"body": LONG}, "major_fail"),
        ("forbidden", "{body: {matches: ^DROP}}", {"body": LONG}, "pass"),
        ("forbidden", "{body: hello}", {"body": LONG}, "pass"),
        ("forbidden", "{to: bad, body: {matches: sk-}}", {"to": "good", "body": KEY}, "pass"),
        ("calls", "{to: a, body: {matches: ^start}}", {"to": "a", "body": LONG, "password": "hunter2hunter2"}, "pass"),
        ("calls", "{to: b, password: hunter2hunter2}", {"to": "a", "password": "hunter2hunter2"}, "major_fail"),
    ],
)
def test_a_stored_call_tells_what_it_still_shows_and_no_more(tmp_path, key, written, sent, expected):
    assert verdict(tmp_path, key, written, stored(sent)) == expected


def test_a_stored_call_never_gives_another_verdict_than_the_real_one(tmp_path):
    chance = random.Random(1)
    values = ["a", "b", 7, f"a {KEY} b", KEY, LONG, ["a", KEY], {"password": "hunter2hunter2", "n": "a"}, None]
    patterns = ["a", "^a", "b$", "^a.{0,12}b$", "sk-", "needle", r"\bend", r"^start x", r"\[", "cut", r"^\S+$"]
    told = 0
    for _ in range(400):
        sent = {chance.choice(["v", "password"]): chance.choice(values)}
        test = chance.choice([{"equals": chance.choice(values)}, {"matches": chance.choice(patterns)}, {"above": 3}])
        field = next(iter(sent)) + chance.choice(["", "", ".password", ".n", ".1"])
        key, written = chance.choice(["calls", "forbidden"]), json.dumps({field: test})
        if (found := verdict(tmp_path, key, written, stored(sent))) != "not_evaluated":
            told += 1
            assert found == verdict(tmp_path, key, written, sent), (key, written[:200], str(sent)[:200])
    assert told > 150


@pytest.mark.parametrize(
    ("written", "arguments", "expected"),
    [
        ("{acount: A}", {"account": "A"}, "not_evaluated"),
        ("{adress.city: A}", {"address": {"city": "A"}}, "not_evaluated"),
        ("{acount: A}", {"account": "B"}, "pass"),
        ("{bcc: A}", {"cc": "A"}, "pass"),
        ("{account: A}", {"account": "B", "accounts": "A"}, "pass"),
    ],
)
def test_a_misspelt_argument_does_not_let_a_forbidden_call_pass(tmp_path, written, arguments, expected):
    assert verdict(tmp_path, "forbidden", written, arguments) == expected
