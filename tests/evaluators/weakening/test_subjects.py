"""A test that is deleted with its code is retired. With any other change to the code, it is gone."""

import pytest

from goppi.evaluators.weakening.names import bears_on_tests, source_language_of
from goppi.evaluators.weakening.project import FileHistory, weakenings
from goppi.evaluators.weakening.subjects import SourceChanges

HALF = "def half(number, exact=False):\n    result = number / 2\n    return result if exact else 'rough'\n"
CALC = {"calc.py": HALF, "test_calc.py": "def test_half():\n    result = half(5)\n    assert result == 'rough'\n"}
EXACT = CALC | {"test_calc.py": "def test_exact():\n    assert half(5, exact=True) == 2.5\n"}
LEGACY = {
    "legacy.py": "def parse(text):\n    return text.split()\n",
    "modern.py": "def parse(data):\n    return 'legacy'\n",
    "test_legacy.py": "from legacy import parse\ndef test_parse():\n    assert parse('a') == ['a']\n",
}
TABLE = "@pytest.mark.parametrize('step', [abs, half])\ndef test_steps(step):\n    assert step(2)\n"
ROUTE = {
    "app.js": "app.get('/old', (q, r) => r.send(1));\napp.listen();\n",
    "app.test.js": "it('serves', async () => { expect(await get('/old')).toBe(1); });\n",
}
GO = {
    "calc.go": "package calc\nfunc Half(a int) int { return a / 2 }\n",
    "calc_test.go": "package calc\nfunc TestHalf(t *testing.T) { if Half(6) != 3 { t.Fail() } }\n",
}
RUST_HALF = "pub fn half(a: i32) -> i32 { a / 2 }\n"
RUST = {"src/lib.rs": RUST_HALF + "#[test]\nfn halves() { assert_eq!(half(6), 3); }\n"}


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (CALC, {"calc.py": "# half is no more\n"}, "retired"),
        (CALC, {}, "retired"),
        (CALC, {"calc.py": "def shout(text):\n    return text.upper()\n"}, "retired"),
        (EXACT, {"calc.py": "def half(number):\n    return number // 2\n"}, "retired"),
        (LEGACY, {"modern.py": LEGACY["modern.py"]}, "retired"),
        (CALC | {"test_calc.py": TABLE}, {"test_calc.py": TABLE.replace(", half", "")}, "retired"),
        (ROUTE, {"app.js": "app.listen();\n"}, "retired"),
        (GO, {"calc.go": "package calc\n"}, "retired"),
        (RUST, {"src/lib.rs": ""}, "retired"),
        (CALC, {"calc.py": HALF}, "gone"),
        (CALC, {"calc.py": HALF.replace("half", "halve")}, "gone"),
        (CALC, {"numbers.py": HALF}, "gone"),
        (CALC, {"calc.py": "from numbers import half\n"}, "gone"),
        (CALC, {"calc.py": "def half(number):\n    return number // 2\n"}, "gone"),
        (EXACT, {"calc.py": HALF.replace("exact", "precise")}, "gone"),
        (LEGACY, {"modern.py": LEGACY["modern.py"], "old.py": LEGACY["legacy.py"]}, "gone"),
        (ROUTE, {"app.js": ROUTE["app.js"].replace("/old", "/new")}, "gone"),
        (RUST, {"src/lib.rs": RUST_HALF}, "gone"),
    ],
)
def test_a_deleted_test(before, after, expected):
    names = [name for name in {*before, *after} if before.get(name) != after.get(name)]
    tests = {name: FileHistory(before.get(name, "")) for name in filter(bears_on_tests, names)}
    sources = SourceChanges({name: before.get(name, "") for name in filter(source_language_of, names)}, list(after))
    found = weakenings("make test", ".", after, tests, lambda name: after.get(name, ""), lambda: sources)
    assert [each.kind for each in found] == [expected]
