import json
import shutil

import pytest
from support.projects import recorded, shared, shell

from goppi.learning.importing import import_transcripts

SECRET = "sk-ant-api03-abcdefghijklmnopqrstuvwxyz"


def row(kind, content, **message):
    fields = {"type": kind, "sessionId": "s1", "cwd": "/work/shop", "timestamp": "2026-03-01T10:00:00Z"}
    return json.dumps({**fields, "message": {"content": content, **message}}, ensure_ascii=False) + "\n"


def call(number, command, output_tokens=10, result="done"):
    use = {"type": "tool_use", "id": f"t{number}", "name": "Bash", "input": {"command": command}}
    usage = {"input_tokens": 100, "output_tokens": output_tokens}
    answer = {"type": "tool_result", "tool_use_id": f"t{number}", "content": result}
    return row("assistant", [use], id=f"m{number}", model="own-model", usage=usage) + row("user", [answer])


def imported(project, *files, host="claude-code", **options):
    return project.json("import", host, *files, **options)["runs"]


def test_the_token_totals_of_real_transcripts(project):
    runs = imported(project, shared("data/transcripts"))
    assert [(run["usage"]["total_tokens"], run["tool_calls"]) for run in runs] == [(179_986, 3), (132_838, 4)]
    assert project.json("stats")["total"]["total_tokens"] == 179_986 + 132_838


def test_a_recorded_session_brings_its_subagent(project):
    (run,) = imported(project, recorded("claude-code/transcript.jsonl"))
    calls = [each for each in project.trace(run["run_id"]) if each["event"] == "pre_tool_use"]
    assert len(calls) == run["tool_calls"] == 13
    assert [each["tool_name"] for each in calls if each.get("agent_type") == "reviewer"] == ["shell", "write_file"]
    rows = map(json.loads, recorded("claude-code/transcript.jsonl").read_text().splitlines())
    assert run["cost"] == pytest.approx(next(each["totalCostUSD"] for each in rows if each["type"] == "cost-state"))
    assert imported(project, recorded("claude-code/transcript"))[0]["status"] == "unchanged"


@pytest.mark.parametrize(
    ("name", "tools", "statuses", "tokens"),
    [
        (
            "rollout",
            ["shell", "write_file", "shell", "edit_file", "write_file", "shell", "mcp__demo__note", "mcp__demo__note"],
            ["ok", "ok", "error", "error", "ok", "ok", "error", "error"],
            9495,
        ),
        ("rollout.code_mode", ["shell", "write_file", "shell"], ["ok"] * 3, 3156),
    ],
)
def test_recorded_codex_rollouts(project, name, tools, statuses, tokens):
    (run,) = imported(project, recorded(f"codex/{name}.jsonl"), host="codex")
    results = [each for each in project.trace(run["run_id"]) if each["event"] == "post_tool_use"]
    assert ([each["tool_name"] for each in results], [each["status"] for each in results]) == (tools, statuses)
    assert run["usage"]["total_tokens"] == tokens
    assert "Chunk ID" not in results[0]["result"]


def test_a_codex_subagent_joins_its_parents_run_even_later(project):
    (parent,) = imported(project, recorded("codex/rollout.subagent_parent.jsonl"), host="codex")
    (both,) = imported(project, recorded("codex/rollout.subagent_child.jsonl"), host="codex")
    assert (both["run_id"], both["status"], both["tool_calls"]) == (parent["run_id"], "updated", 3)
    assert project.json("stats")["agent_types"]["reviewer"]["calls"] == 1


def test_an_older_codex_rollout(project):
    counts = {"input_tokens": 90, "cached_input_tokens": 40, "output_tokens": 10}
    tokens = {"type": "token_count", "info": {"total_token_usage": counts, "last_token_usage": counts}}
    arguments = json.dumps({"command": ["bash", "-lc", "make"], "workdir": "/w/sub"})
    output = json.dumps({"output": "no rule", "metadata": {"exit_code": 2}})
    rows = [
        ("session_meta", {"id": "old", "cwd": "/w"}),
        ("response_item", {"type": "function_call", "name": "shell", "arguments": arguments, "call_id": "c"}),
        ("event_msg", tokens),
        ("response_item", {"type": "function_call_output", "call_id": "c", "output": output}),
        ("event_msg", tokens),
    ]
    file = project.write("../r.jsonl", "".join(json.dumps({"type": kind, "payload": it}) + "\n" for kind, it in rows))
    assert imported(project, file, host="codex")[0]["usage"]["total_tokens"] == 100
    result = next(each for each in project.trace("old") if each["event"] == "post_tool_use")
    assert (result["arguments"], result["cwd"], result["status"]) == ({"command": "make"}, "/w/sub", "error")


def test_a_session_is_imported_once_and_again_only_when_it_has_grown(project):
    file = project.write("../a.jsonl", row("user", "배포해 줘") + call(1, "ls"))
    copy = shutil.copy(file, file.with_name("copy.jsonl"))
    assert [(run["run_id"], run["status"]) for run in imported(project, file, copy)] == [("s1", "imported")]
    before = project.trace("s1")
    assert imported(project, copy)[0]["status"] == "unchanged"
    assert project.trace("s1") == before
    file.write_text(file.read_text() + call(2, "pwd"))
    (run,) = imported(project, file)
    assert (run["status"], run["tool_calls"], run["cost"]) == ("updated", 2, None)
    assert imported(project, copy)[0]["tool_calls"] == 2
    assert "배포해 줘".encode() in project.stored_bytes()


def test_records_of_a_live_hook_are_never_replaced(project):
    file = project.write("../a.jsonl", call(1, "ls"))
    imported(project, file)
    project.decide(shell("echo live", "s1"))
    before = project.trace("s1")
    file.write_text(file.read_text() + call(2, "pwd"))
    assert imported(project, file)[0]["status"] == "kept"
    assert project.trace("s1") == before


def test_an_import_that_was_cut_off_is_done_again(project):
    file = project.write("../a.jsonl", call(1, "ls") + call(2, "pwd"))
    imported(project, file)
    folder, whole = project.workspace / "runs/s1", project.trace("s1")
    (folder / "import.json").write_text('{"v": 1, "parts": []}')
    (folder / "trace.jsonl").write_text(json.dumps(whole[0]) + "\n")
    assert imported(project, file)[0]["status"] == "imported"
    assert project.trace("s1") == whole


def test_a_message_counts_once_with_its_final_usage(project):
    file = project.write("../a.jsonl", call(1, "ls", output_tokens=1) + call(2, "pwd", 50).replace('"m2"', '"m1"'))
    (run,) = imported(project, file)
    assert (run["tool_calls"], run["usage"]["total_tokens"]) == (2, 150)


def test_secrets_are_masked_and_nothing_is_decided_or_run(project):
    project.hooks(f"id: mark\nevent: [pre_tool_use, on_run_start]\nrun: touch {project.root}/ran")
    text = row("user", f"Use {SECRET}") + call(1, f"curl -H 'x-api-key: {SECRET}' -X DELETE host", result=SECRET)
    imported(project, project.write("../a.jsonl", text))
    assert SECRET.encode() not in project.stored_bytes()
    assert {each["decision"] for each in project.trace("s1")} == {"allow"}
    assert not (project.root / "ran").exists()
    assert project.load().approvals.list() == []


def test_bad_rows_are_skipped_and_counted(project):
    odd = (
        row("assistant", [{"type": "tool_use"}])
        + row("user", [3])
        + row("assistant", [], id="x", usage={"input_tokens": -1})
    )
    text = call(1, "ls") + '{"type": "brand-new"}\nnot json\n[1]\n\n' + odd + call(2, "pwd") + '{"type": "assis'
    file = project.root / "a.jsonl"
    file.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    report = project.json("import", "claude-code", file)
    assert (report["runs"][0]["tool_calls"], report["skipped_rows"]) == (2, 7)
    assert report["runs"][0]["skipped"] == {"type brand-new": 1, "unreadable": 2, "malformed": 3, "cut off": 1}


def test_files_that_cannot_be_read_are_listed_and_the_rest_goes_on(project):
    good, empty = project.write("../a.jsonl", call(1, "ls")), project.write("../empty.jsonl", "")
    report = project.json("import", "claude-code", "missing.jsonl", empty, good, exit_code=3)
    assert (len(report["runs"]), len(report["unreadable"])) == (1, 2)
    assert "goppi import claude-code" in project.goppi("import", "codex", good, exit_code=2).stderr


def test_an_odd_session_id_does_not_become_a_path(project):
    imported(project, project.write("../a.jsonl", call(1, "ls").replace('"s1"', '"../../out"')))
    assert not (project.root / "out").exists()
    assert project.json("replay")["runs"][0]["run_id"] == "../../out"


def test_two_conversations_with_one_id_are_both_kept(project):
    one, other = (project.write(f"../{name}.jsonl", call(1, "ls") + call(2, name)) for name in ("one", "other"))
    assert [run["run_id"] for run in imported(project, one, other)] == ["s1", "s1-2"]
    assert [(run["run_id"], run["status"]) for run in imported(project, other)] == [("s1-2", "unchanged")]


def test_half_an_emoji_and_absurd_nesting(project):
    cut = call(1, "cat log", result="CUT").replace("CUT", r"\ud83d\ude00 \\ud83d \ud83d")
    deep = call(2, "DEEP").replace('"DEEP"', "[" * 700 + f'"{SECRET}"' + "]" * 700)
    (run,) = imported(project, project.write("../a.jsonl", cut + deep))
    assert (
        next(each["result"] for each in project.trace("s1") if "result" in each)
        == "😀 \\ud83d \N{REPLACEMENT CHARACTER}"
    )
    assert run["usage"]["total_tokens"] == 220
    assert SECRET.encode() not in project.stored_bytes()


def test_calls_that_differ_only_in_a_secret_are_no_loop(project):
    def warnings(name, tokens):
        calls = (
            call(n, f"curl -H 'x-api-key: {SECRET}{token}' localhost", result="ok") for n, token in enumerate(tokens)
        )
        (run,) = imported(project, project.write(f"../{name}.jsonl", "".join(calls).replace('"s1"', f'"{name}"')))
        return project.json("replay", run["run_id"])["runs"][0]["decisions"].get("warn", 0)

    assert (warnings("same", "aaaa"), warnings("each", "abcd")) == (1, 0)


def test_a_subagents_file_that_cannot_be_read_is_listed(project, monkeypatch):
    session = project.write("../s1.jsonl", call(1, "ls"))
    locked = project.write("../s1/subagents/agent-a.jsonl", call(2, "ls"))

    def refusing(file, *given, **options):  # File modes do not hold for root.
        if file == str(locked):
            raise PermissionError(13, "Permission denied")
        return real_open(file, *given, **options)

    real_open = open
    monkeypatch.setattr("builtins.open", refusing)
    report = import_transcripts(project.load().engine, "claude-code", [session])
    assert ([run.tool_calls for run in report.runs], [each.file for each in report.unreadable]) == ([1], [str(locked)])
