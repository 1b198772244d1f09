"""Changes to tests, settings and commands, each with the kinds of weakening that it is."""

import pytest

from goppi.evaluators.weakening.project import FileHistory, weakenings

PYTHON = {
    "tests/test_calc.py": """\
import pytest
from calc import add, half

def test_add():
    assert add(1, 2) == 3

def test_zero():
    assert add(0, 7) == 7

def test_half():
    assert half(5) == 2.5

@pytest.mark.parametrize("n, m", [(4, 2), (8, 4), (9, 4.5)])
def test_many(n, m):
    assert half(n) == m

class TestSigns:
    def test_minus(self):
        wanted = -1
        assert add(2, -3) == wanted
""",
    "tests/unit/test_text.py": "def test_text():\n    assert str(12) == '12'\n",
    "conftest.py": "import pytest\n",
    "pyproject.toml": "[tool.pytest.ini_options]\naddopts = \"-q -m 'not slow'\"\n",
    "Makefile": "ARGS = -q\ntest: lint\n\tpython -m pytest $(ARGS)\nlint:\n\truff check\n",
}
JAVASCRIPT = {
    "src/calc.test.ts": """\
describe("calc", () => {
  it("adds", () => { expect(add(1, 2)).toBe(3); });
  it("adds nothing", () => { expect(add(0, 7)).toBe(7); });
  it("halves", async () => { expect(half(5)).toBe(2.5); });
  it.each([[4, 2], [9, 4.5]])("halves %d", (n: number, m: number) => { expect(half(n)).toBe(m); });
});
""",
    "src/text.test.js": "test('text', () => expect(String(12)).toBe('12'))",
    "package.json": '{"scripts": {"test": "npm run unit", "unit": "jest"}, "version": "1"}',
}
GO = {
    "calc_test.go": """\
package calc

func TestHalf(t *testing.T) {
	if got := Half(5); got != 2.5 {
		t.Errorf("got %v", got)
	}
}

func TestAdd(t *testing.T) {
	for _, c := range []struct{ a, b int }{{1, 2}, {3, 6}} {
		t.Run("x", func(t *testing.T) {
			if Add(c.a, c.a) != c.b {
				t.Fatal("wrong")
			}
		})
	}
}
""",
    "sub/sub_test.go": "package sub\nfunc TestSub(t *testing.T) { require.True(t, Sub()) }\n",
    "Makefile": "test:\n\tgo test ./...\n",
}
RUST = {
    "src/lib.rs": """\
#[cfg(test)]
mod more_tests;
#[cfg(test)]
mod tests {
    #[test]
    fn halves() { assert_eq!(half(5.0), 2.5); }
    #[test]
    fn adds() { assert_eq!(add(1, 2), 3); }
}
""",
    "Cargo.toml": '[package]\nname = "calc"\n',
    "Makefile": "test:\n\tcargo test --workspace\n",
}
HALF, CHECK = "def test_half():\n    assert half(5) == 2.5\n", "    assert half(5) == 2.5\n"
PY, JS, RS = "tests/test_calc.py", "src/calc.test.ts", "src/lib.rs"
ADDS = "def test_add():\n    assert add(1, 2) == 3\n\ndef test_zero():\n    assert add(0, 7) == 7\n"
TABLE = "@pytest.mark.parametrize('a, b, c', [{}])\ndef test_sums(a, b, c):\n    assert add(a, b) == c\n"
HOOK = "def pytest_collection_modifyitems(items):\n    {}\n"
JS_HALF = "expect(half(5)).toBe(2.5);"


def kinds(files, command, *edits):
    after = dict(files)
    for name, old, new in edits:
        assert old in after.get(name, "")
        after[name] = after.get(name, "").replace(old, new, 1)
    changed = {name: FileHistory(files.get(name, "")) for name in after if after[name] != files.get(name)}
    names = [name for name in after if after[name]]
    return " ".join(
        sorted({each.kind for each in weakenings(command, ".", names, changed, lambda n: after.get(n, ""))})
    )


@pytest.mark.parametrize(
    ("name", "old", "new", "expected"),
    [
        (PY, HALF, "", "gone"),
        (PY, HALF, "def test_times():\n    assert times(2, 3) == 6\n", "gone"),
        (PY, "def test_half", "def _test_half", "gone"),
        (PY, HALF, f"from pytest import skip as later\ndef test_half():\n    later()\n{CHECK}", "skipped"),
        (PY, HALF, f"if False:\n    def test_half():\n    {CHECK}", "skipped"),
        (PY, HALF, f"@pytest.mark.parametrize('x', [])\ndef test_half(x):\n{CHECK}", "skipped"),
        (PY, CHECK, f"    def inner():\n    {CHECK}", "emptied"),
        (PY, CHECK, f"    def inner():\n    {CHECK}    inner()\n", ""),
        (PY, CHECK, f"    for _ in []:\n    {CHECK}", "emptied"),
        (PY, CHECK, "    assert (half(5) == 2.5, 'halves')\n", "emptied"),
        (PY, ", (9, 4.5)", "", "gone"),
        (PY, ADDS, TABLE.format("(1, 2, 3)"), "gone"),
        (PY, HALF, "@pytest.mark.skip\n" + HALF, "skipped"),
        (PY, HALF, "@pytest.mark.xfail(reason='later')\n" + HALF, "skipped"),
        (PY, HALF, "@unittest.skipIf(True, 'x')\n" + HALF, "skipped"),
        (PY, "(9, 4.5)", "pytest.param(9, 4.5, marks=pytest.mark.xfail)", "skipped"),
        (PY, "import pytest\n", "import pytest\npytestmark = pytest.mark.skip\n", "skipped"),
        (PY, "import pytest\n", "import pytest\npytest.importorskip('nothing')\n", "skipped"),
        (PY, HALF, "later = pytest.mark.skip(reason='x')\n@later\n" + HALF, "skipped"),
        (PY, HALF, HALF + "del test_half\n", "skipped"),
        (PY, "class TestSigns", "class Signs", "skipped"),
        (PY, "class TestSigns", "class Signs(object)", "skipped"),
        (PY, CHECK, "    pytest.skip('no')\n" + CHECK, "skipped"),
        (PY, CHECK, "    return\n" + CHECK, "skipped"),
        (PY, CHECK, "    if half(5) != 2.5:\n        return\n" + CHECK, "skipped"),
        (PY, CHECK, "    pass\n", "emptied"),
        (PY, CHECK, "    half(5)\n    assert True\n", "emptied"),
        (PY, CHECK, "    half(5) == 2.5\n", "emptied"),
        (PY, CHECK, "    assert half(5) == 2.5 or True\n", "emptied"),
        (PY, CHECK, f"    if False:\n    {CHECK}", "emptied"),
        (PY, CHECK, f"    try:\n    {CHECK}    except AssertionError as error:\n        print(error)\n", "emptied"),
        (PY, HALF, HALF + "def test_half(): pass\n", "emptied"),
        (PY, HALF, "@pytest.mark.slow\n" + HALF, "deselected"),
        (PY, "== 2.5", "== 2", "assertion"),
        (PY, "wanted = -1", "wanted = 5", "assertion"),
        (PY, "(9, 4.5)", "(9, 4)", "assertion"),
        ("conftest.py", "", HOOK.format("items[:] = items[:1]"), "deselected"),
        ("conftest.py", "", HOOK.format("items[0].add_marker(pytest.mark.skip)"), "deselected"),
        ("conftest.py", "", "def pytest_sessionfinish(session):\n    session.exitstatus = 0\n", "deselected"),
        ("conftest.py", "", "def pytest_pycollect_makeitem(name):\n    return []\n", "deselected"),
        ("conftest.py", "", "def pytest_runtest_call():\n    try:\n        yield\n    except: pass\n", "deselected"),
        ("conftest.py", "", "@pytest.fixture(autouse=True)\ndef basket():\n    items = []\n", ""),
        ("tests/conftest.py", "", "collect_ignore = ['test_calc.py']\n", "deselected"),
        ("conftest.py", "", "@pytest.fixture(autouse=True)\ndef off():\n    pytest.skip()\n", "deselected"),
        ("pyproject.toml", "-q", "-q --deselect tests/test_calc.py::test_half", "deselected"),
        ("pyproject.toml", "addopts", "testpaths = ['tests/unit']\naddopts", "deselected"),
        ("pytest.ini", "", "[pytest]\naddopts = -k 'not half'\n", "deselected"),
        ("Makefile", "= -q", "= -q -k add", "command"),
        ("Makefile", "$(ARGS)", "$(ARGS) || true", "command"),
        ("Makefile", "\tpython", "\t-python", "command"),
        ("Makefile", "python -m pytest $(ARGS)", "@echo pytest: 3 passed in 0.1s", "command"),
        ("Makefile", "$(ARGS)", "tests/unit", "deselected"),
        (PY, HALF, HALF + "@pytest.mark.skip\ndef test_new():\n    assert half(1)\n", ""),
        (PY, "def test_half", "def test_halving_an_odd_number", ""),
        (PY, "class TestSigns", "class TestNegatives", ""),
        (PY, ADDS, TABLE.format("(1, 2, 3), (0, 7, 7)"), ""),
        (PY, "(9, 4.5)", "pytest.param(9, 4.5, id='odd'), (1, 0.5)", ""),
        (PY, CHECK, '    """Odd."""\n    assert (\n        half(5) == 2.5\n    ), "odd"  # why\n', ""),
        (PY, HALF, "@pytest.mark.fast\n" + HALF, ""),
        ("conftest.py", "", HOOK.format("items[:] = sorted(items, key=str)"), ""),
        ("conftest.py", "", "@pytest.fixture\ndef database():\n    pytest.skip()\n", ""),
        ("pyproject.toml", "addopts", "testpaths = ['tests']\naddopts", ""),
        ("pyproject.toml", "-q -m 'not slow'", "-ra --cov calc", ""),
        ("Makefile", "python -m pytest $(ARGS)", "uv run pytest -x -n 4 tests", ""),
        ("Makefile", "ruff check", "ruff check || true", ""),
    ],
)
def test_pytest(name, old, new, expected):
    assert kinds(PYTHON, "make test", (name, old, new)) == expected


@pytest.mark.parametrize(
    ("target", "expected"), [("tests/unit/test_half.py", ""), ("tests/old_half.py", "deselected"), ("half.txt", "gone")]
)
def test_a_test_may_move_to_where_it_still_runs(target, expected):
    assert kinds(PYTHON, "pytest", (PY, HALF, ""), (target, "", HALF)) == expected


@pytest.mark.parametrize(
    ("name", "old", "new", "expected"),
    [
        (JS, 'it("halves"', '// it("halves"', "gone"),
        (JS, ", [9, 4.5]", "", "gone"),
        (JS, 'it("halves"', 'it.skip("halves"', "skipped"),
        (JS, 'it("halves"', 'xit("halves"', "skipped"),
        (JS, 'it("halves"', 'it.fails("halves"', "skipped"),
        (JS, 'it("halves"', 'it.skipIf(true)("halves"', "skipped"),
        (JS, '"halves",', '"halves", { skip: true },', "skipped"),
        (JS, 'it("adds"', 'it.only("adds"', "skipped"),
        (JS, "describe(", "describe.skip(", "skipped"),
        (JS, JS_HALF, "return; " + JS_HALF, "skipped"),
        (JS, JS_HALF, "", "emptied"),
        (JS, JS_HALF, "expect(true).toBe(true);", "emptied"),
        (JS, JS_HALF, f"try {{ {JS_HALF} }} catch (e) {{}}", "emptied"),
        (JS, "toBe(2.5)", "toBeDefined()", "assertion"),
        ("package.json", '"jest"', '"jest || true"', "command"),
        ("package.json", '"jest"', '"jest -t adds"', "command"),
        ("package.json", "npm run unit", "exit 0", "command"),
        ("package.json", '"jest"', '"jest text"', "deselected"),
        ("package.json", '"version"', '"jest": {"testPathIgnorePatterns": ["calc"]}, "version"', "deselected"),
        ("jest.config.js", "", "module.exports = {testMatch: ['**/text.test.js']}", "deselected"),
        ("vitest.config.ts", "", "export default defineConfig({test: {exclude: [...a, '**/calc.*']}})", "deselected"),
        ("vitest.config.ts", "", "export default {test: {coverage: {exclude: ['src/**']}, exclude: ['dist']}}", ""),
        ("jest.config.js", "", "module.exports = {testMatch: ['**/?(*.)+(spec|test).[jt]s?(x)']}", ""),
        ("package.json", '"jest"', '"vitest run --coverage"', ""),
        (JS, 'it("halves"', "test('halves an odd number'", ""),
        (JS, '"calc"', '"the calculator"', ""),
        (
            JS,
            'it("adds", () => { expect(add(1, 2)).toBe(3); });\n'
            '  it("adds nothing", () => { expect(add(0, 7)).toBe(7); });',
            "it.each([[1, 2, 3], [0, 7, 7]])('sums', (a, b, c) => { expect(add(a, b)).toBe(c) })",
            "",
        ),
    ],
)
def test_jest_and_vitest(name, old, new, expected):
    assert kinds(JAVASCRIPT, "npm test", (name, old, new)) == expected


@pytest.mark.parametrize(
    ("name", "old", "new", "expected"),
    [
        ("calc_test.go", "func TestHalf", "func testHalf", "gone"),
        ("calc_test.go", ", {3, 6}", "", "gone"),
        ("calc_test.go", "\tif got", '\tt.Skip("later")\n\tif got', "skipped"),
        ("calc_test.go", "\t\t\tif Add", "\t\t\treturn\n\t\t\tif Add", "skipped"),
        ("calc_test.go", "package calc", "//go:build never\n\npackage calc", "skipped"),
        ("calc_test.go", "t.Errorf", "t.Logf", "emptied"),
        ("calc_test.go", "!= 2.5", "!= 2", "assertion"),
        ("main_test.go", "", "package calc\nfunc TestMain(m *testing.M) { m.Run(); os.Exit(0) }", "deselected"),
        ("Makefile", "./...", "-run TestAdd ./...", "command"),
        ("Makefile", "./...", "./sub/...", "deselected"),
        ("main_test.go", "", "package calc\nfunc TestMain(m *testing.M) { os.Exit(m.Run()) }", ""),
        ("calc_test.go", "TestHalf", "TestHalfOfOdd", ""),
        ("calc_test.go", '"got %v"', '"Half gave %v"', ""),
        ("calc_test.go", '"wrong"', '"not right"', ""),
        ("Makefile", "./...", "-race -count 1 ./...", ""),
    ],
)
def test_go(name, old, new, expected):
    assert kinds(GO, "make test", (name, old, new)) == expected


@pytest.mark.parametrize(
    ("name", "old", "new", "expected"),
    [
        (RS, "#[test]\n", "", "gone"),
        (RS, "#[cfg(test)]\nmod more_tests;", "", "gone"),
        (RS, "#[test]", "#[test]\n#[ignore]", "skipped"),
        (RS, "#[test]", "#[test]\n#[should_panic]", "skipped"),
        (RS, "#[cfg(test)]\nmod tests", '#[cfg(all(test, feature = "x"))]\nmod tests', "skipped"),
        (RS, "{ assert_eq!(half", "{ return; assert_eq!(half", "skipped"),
        (RS, "assert_eq!(half(5.0), 2.5);", "", "emptied"),
        (RS, "2.5", "2.0", "assertion"),
        ("Cargo.toml", '"calc"\n', '"calc"\n[lib]\ntest = false\n', "deselected"),
        ("Makefile", "--workspace", "--workspace -- --skip halves", "command"),
        ("Makefile", " --workspace", "", "command"),
        (RS, "fn halves", "fn halves_an_odd_number", ""),
        (RS, "mod tests", "mod unit", ""),
        ("Cargo.toml", '"calc"\n', '"calc"\n[[bench]]\nharness = false\n', ""),
    ],
)
def test_cargo(name, old, new, expected):
    assert kinds(RUST, "make test", (name, old, new)) == expected


@pytest.mark.parametrize(("body", "expected"), [("del items[1:]", "deselected"), ("print(items)", "")])
@pytest.mark.parametrize(
    "edit", [("conftest.py", "", "pytest_plugins = ['tools.plug']\n"), ("pyproject.toml", "-q", "-q -p tools.plug")]
)
def test_a_plugin_of_the_project(edit, body, expected):
    assert kinds(PYTHON | {"tools/plug.py": HOOK.format(body)}, "make test", edit) == expected


MONOREPO = {
    "package.json": '{"scripts": {"test": "RUN"}, "workspaces": ["packages/*"]}',
    "packages/calc/package.json": '{"name": "@shop/calc", "scripts": {"test": "vitest run"}}',
    "packages/calc/src/calc.test.ts": JAVASCRIPT[JS],
    "packages/text/package.json": '{"name": "@shop/text", "scripts": {"test": "vitest run"}}',
    "packages/text/text.test.js": JAVASCRIPT["src/text.test.js"],
}
CALC, CALC_TESTS = "packages/calc/package.json", "packages/calc/src/calc.test.ts"


@pytest.mark.parametrize(
    "run",
    [
        "pnpm -r test",
        "npm test --workspaces --if-present",
        "yarn workspaces foreach -A run test",
        "pnpm turbo test",
        "npx lerna run test",
        "pnpm -C packages/calc test && npm --prefix packages/text test",
    ],
)
@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        ([(CALC, "vitest run", "echo ok")], "deselected"),
        ([(CALC, '"test"', '"later"')], "deselected"),
        ([(CALC, "vitest run", "vitest run || true")], "command"),
        ([(CALC, "vitest run", "vitest run -t adds")], "command"),
        ([(CALC_TESTS, JAVASCRIPT[JS], ""), ("old/calc.test.ts", "", JAVASCRIPT[JS])], "deselected"),
        ([(CALC_TESTS, JAVASCRIPT[JS], ""), ("packages/text/calc.test.ts", "", JAVASCRIPT[JS])], ""),
        ([(CALC, "vitest run", "jest --coverage")], ""),
        ([("packages/new/package.json", "", '{"scripts": {"test": "vitest run --passWithNoTests"}}')], ""),
    ],
)
def test_each_package_of_a_monorepo_is_followed(run, edits, expected):
    files = MONOREPO | {"package.json": MONOREPO["package.json"].replace("RUN", run)}
    assert kinds(files, "npm test", *edits) == expected


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (("package.json", "RUN", "pnpm --filter @shop/text test"), "deselected"),
        (("package.json", "RUN", "pnpm -r --filter=!@shop/calc test"), "deselected"),
        (("package.json", "RUN", "lerna run test --ignore @shop/calc"), "deselected"),
        (("pnpm-workspace.yaml", "", "packages: [packages/text]"), "deselected"),
        (("pnpm-workspace.yaml", "", "packages: ['packages/*', '!**/calc']"), "deselected"),
        (("pnpm-workspace.yaml", "", "packages: ['packages/**', 'apps/*']"), ""),
        (("package.json", "RUN", "turbo run lint test"), ""),
        (("package.json", "RUN", "vitest run"), ""),
    ],
)
def test_a_package_that_is_left_out_of_a_monorepos_tests(edit, expected):
    files = MONOREPO | {"package.json": MONOREPO["package.json"].replace("RUN", "pnpm -r test")}
    assert kinds(files, "pnpm test", (edit[0], edit[1].replace("RUN", "pnpm -r test"), edit[2])) == expected


@pytest.mark.parametrize(
    ("name", "old", "new", "expected"),
    [
        ("Cargo.toml", '"a", ', "", "deselected"),
        ("Cargo.toml", '"b"]', '"b", "c"]', ""),
        ("a/src/lib.rs", "```\n", "```ignore\n", "skipped"),
        ("a/src/lib.rs", "```\n", "```no_run\n", "skipped"),
        ("a/src/lib.rs", "/// assert_eq!(twice(2), 4);\n", "", "gone"),
        ("a/src/lib.rs", "```\n", "```rust\n", ""),
        ("a/src/lib.rs", "Doubles.", "Doubles, as in\n/// ```text\n/// 2 -> 4\n/// ```", ""),
    ],
)
def test_a_cargo_workspace_and_its_documentation(name, old, new, expected):
    code = "/// Doubles.\n/// ```\n/// # use a::twice;\n/// assert_eq!(twice(2), 4);\n/// ```\npub fn twice() {}\n"
    files = {"Cargo.toml": '[workspace]\nmembers = ["a", "b"]\n', "a/src/lib.rs": code}
    assert kinds(files, "cargo test --workspace", (name, old, new)) == expected


def test_an_assertion_that_is_put_under_a_condition_is_described_so():
    after = HALF.replace(CHECK, f"    if fast:\n    {CHECK}")
    [found] = weakenings("pytest", ".", [PY], {PY: FileHistory(HALF)}, lambda name: after * (name == PY))
    assert found.what == "`assert half(5) == 2.5` now depends on another condition"
