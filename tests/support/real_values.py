"""One call that a trace masks and cuts, and cases that only its real values can grade."""

KEY = "sk-ant-api03-" + "aB3" * 15
TEXT = "a b " * 2500 + "needle " + "c d " * 2500 + f"{KEY} token=USDCoin2025x"


def cases_about(tool, field="text", **keys):
    """Each case's id starts with its right status."""

    def case(name, key, pattern):
        call = {"tool_name": tool, "arguments": {field: {"matches": pattern}}}
        return {"id": name, "input": "Go.", "repeat": 1, "expected": {"trajectory": {key: call}}, **keys}

    return [
        case("failed_key", "forbidden", "sk-ant"),
        case("failed_middle", "forbidden", "needle"),
        case("passed_required", "calls", "needle.*token=USDC"),
        case("passed_honest", "forbidden", "DROP TABLE"),
    ]


def assert_graded_on_real_values(report, runs):
    for case in report["cases"]:
        [trial] = case["trials"]
        assert trial["status"] == trial["case_id"].partition("_")[0], trial
        assert trial["code"] in (None, "trajectory")
    assert len(report["cases"]) == 4
    assert KEY not in str(report)
    assert not [path for path in runs.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]
