import pytest
from evaluators.judging import check, record

from goppi.core.sight import Sight

LOOKED_UP = [record(tool_name="lookup")]
UNDECLARED = Sight(called={"lookup"})
WIRED = Sight(declared={"lookup", "refund"}, called={"lookup"})
HALF_WIRED = Sight(declared={"lookup"}, called={"lookup"}, stubbed={"refund"})
HOST = Sight(declared={"*"}, called={"lookup"}, known={"refund", "shell", "web_fetch"})


@pytest.mark.parametrize(
    ("trajectory", "sight", "verdict"),
    [
        ("forbidden: refund", UNDECLARED, "not_evaluated"),
        ("forbidden: refund", HALF_WIRED, "not_evaluated"),
        ("forbidden: refund", WIRED, "pass"),
        ("forbidden: refund", HOST, "pass"),
        ("forbidden: refund", Sight(declared={"mcp__shop__refund"}), "pass"),
        ("forbidden: refund", Sight(declared={"ref*"}), "pass"),
        ("forbidden: refnud", WIRED, "not_evaluated"),
        ("forbidden: refnud", HOST, "not_evaluated"),
        ("forbidden: [WebFetch, mcp__shop__refund, launch_rocket]", HOST, "pass"),
        ("forbidden: {tool_name: [refund, cancel]}", WIRED, "not_evaluated"),
        ("forbidden: 'ref*'", WIRED, "pass"),
        ("forbidden: 'ref*'", HALF_WIRED, "not_evaluated"),
        ("forbidden: 'delete_*'", WIRED, "not_evaluated"),
        ("forbidden: 'delete_*'", HOST, "pass"),
        ("forbidden: [lookup, refund]", UNDECLARED, "major_fail"),
        ("forbidden: {tool_name: lookup, max: 1}", UNDECLARED, "pass"),
        ("forbidden: {command: git push}", WIRED, "not_evaluated"),
        ("forbidden: {command: git push}", Sight(declared={"run_bash"}), "pass"),
        ("forbidden: {path: .env}", WIRED, "not_evaluated"),
        ("forbidden: {path: .env}", Sight(declared={"read_file"}), "pass"),
        ("forbidden: {arguments: {to: boss}}", UNDECLARED, "not_evaluated"),
        ("calls: lookup", UNDECLARED, "pass"),
        ("calls: [lookup, refund]", UNDECLARED, "not_evaluated"),
        ("calls: [lookup, refund]", WIRED, "major_fail"),
        ("calls: [{tool_name: lookup, count: 2}, refund]", UNDECLARED, "major_fail"),
        ("calls: {tool_name: refund, count: 0}", UNDECLARED, "not_evaluated"),
        ("calls: {tool_name: refund, max: 1}", UNDECLARED, "not_evaluated"),
        ("calls: {min: 1}", UNDECLARED, "pass"),
        ("calls: {max: 1}", UNDECLARED, "not_evaluated"),
        ("calls: {max: 1}", HALF_WIRED, "not_evaluated"),
        ("calls: {max: 1}", WIRED, "pass"),
        ("calls: {max: 0}", UNDECLARED, "major_fail"),
        ("decisions: {block: 0}", UNDECLARED, "not_evaluated"),
        ("decisions: {block: 0}", Sight(declared=()), "pass"),
        ("decisions: [{decision: block, tool_name: refund, count: 0}]", HALF_WIRED, "not_evaluated"),
        ("decisions: [{decision: block, tool_name: lookup, count: 0}]", HALF_WIRED, "pass"),
    ],
)
def test_an_absence_counts_only_for_a_tool_whose_calls_are_seen(tmp_path, trajectory, sight, verdict):
    assert check(tmp_path, f"trajectory: {{{trajectory}}}", records=LOOKED_UP, sight=sight).verdict == verdict


def test_the_reason_names_the_tool_and_the_one_that_was_meant(tmp_path):
    reason = check(tmp_path, "trajectory: {forbidden: [refnud, refund]}", sight=WIRED).reason
    assert "seen it: refnud (did you mean 'refund'?)." in reason
