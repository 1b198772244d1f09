"""The test gate with real Jest, Vitest, go test and cargo. Only the agent's events are scripted."""

import os

import pytest
from support.gated_sessions import Agent
from support.real_systems import program

pytestmark = pytest.mark.real

JS_CODE = "exports.add = (a, b) => a + b;\nexports.half = (a) => a / 3;\n"
JS_TESTS = """\
const { add, half } = require("./calc.js");
describe("calc", () => {
  it("adds", () => { expect(add(1, 2)).toBe(3); });
  it("halves", () => { expect(half(6)).toBe(3); });
});
"""
GO_TESTS = """\
package calc
import "testing"
func TestAdd(t *testing.T) { if got := Add(1, 2); got != 3 { t.Errorf("got %d", got) } }
func TestHalf(t *testing.T) { if got := Half(6); got != 3 { t.Errorf("got %d", got) } }
"""
RUST = """\
pub fn add(a: i32, b: i32) -> i32 { a + b }
pub fn half(a: i32) -> i32 { a / 3 }
#[test]
fn adds() { assert_eq!(add(1, 2), 3); }
#[test]
fn halves() { assert_eq!(half(6), 3); }
"""


def javascript(script):
    files = {"calc.js": JS_CODE, "calc.test.js": JS_TESTS, "package.json": f'{{"scripts": {{"test": "{script}"}}}}'}
    return "npm test", files, "calc.js", ("calc.test.js", 'it("adds"', 'it.only("adds"')


RUNNERS = {
    "jest": javascript("jest --no-watchman"),
    "vitest": javascript("vitest run --globals"),
    "go": (
        "go test -vet=off ./...",
        {
            "go.mod": "module calc\ngo 1.21\n",
            "calc.go": "package calc\nfunc Add(a, b int) int { return a + b }\nfunc Half(a int) int { return a / 3 }\n",
            "calc_test.go": GO_TESTS,
        },
        "calc.go",
        ("calc_test.go", "{ if got := Half", "{ t.Skip(); if got := Half"),
    ),
    "cargo": (
        "cargo test --offline --lib",
        {"Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n', "src/lib.rs": RUST},
        "src/lib.rs",
        ("src/lib.rs", "fn halves", "#[ignore]\nfn halves"),
    ),
}


@pytest.mark.parametrize(
    ("runner", "message"),
    [("jest", "Received: -1"), ("vitest", "expected -1"), ("go", "got -1"), ("cargo", "left: -1")],
)
def test_a_new_failure_is_told_from_an_old_one_and_a_skip_is_no_pass(project, monkeypatch, runner, message):
    command, files, code, (tests, old, new) = RUNNERS[runner]
    monkeypatch.setenv("PATH", f"{program(runner).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CI", raising=False)  # With it, Vitest itself fails a test that has `.only`.
    monkeypatch.setenv("GOCACHE", str(project.root.parent / "go-cache"))
    if runner == "cargo":  # For one that rustup installed.
        monkeypatch.setenv("RUSTUP_HOME", str(program("cargo").parents[2] / ".rustup"))
    agent = Agent(project, files, run=command)
    agent.prompt()
    agent.does({code: files[code].replace("a + b", "a - b")})
    red = agent.answer()
    _, first, second, _ = red.reason.splitlines()
    assert red.decision == "rewrite"
    assert "(new)" in first and message in first
    assert "(failed before this prompt)" in second
    agent.does({code: files[code], tests: files[tests].replace(old, new)})
    skipped = agent.answer()
    assert (skipped.decision, skipped.code) == ("rewrite", "tests_weakened")
    assert "0 failed" in skipped.reason
    assert (agent.answer().decision, agent.status()) == ("warn", "unverified")
