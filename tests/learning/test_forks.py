"""Transcripts that repeat one another's rows. They are written here, in the shapes that the hosts use."""

import json

import pytest

PARENT, FORK, SIBLING = (f"{digit * 8}-0000-4000-8000-{digit * 12}" for digit in "123")


def turn(session, number, output_tokens=10, **more):
    def row(kind, second, content, **message):
        fields = {"type": kind, "sessionId": session, "uuid": f"u{number}-{second}", **more}
        return {
            **fields,
            "timestamp": f"2026-03-01T10:{number:02}:0{second}Z",
            "message": {"content": content, **message},
        }

    use = {"type": "tool_use", "id": f"t{number}", "name": "Bash", "input": {"command": f"make step{number}"}}
    return [
        row("user", 0, f"Do step {number}."),
        row("assistant", 1, [use], id=f"m{number}", usage={"input_tokens": 100, "output_tokens": output_tokens}),
        row("user", 2, [{"type": "tool_result", "tool_use_id": f"t{number}", "content": f"made {number}"}]),
    ]


REQUESTED_BY_PARENT = [
    row | {"requestSessionId": PARENT} if row["type"] == "assistant" else row for row in turn(FORK, 1)
]


def save(project, name, *turns):
    return project.write(f"../{name}.jsonl", "".join(json.dumps(row) + "\n" for rows in turns for row in rows))


def counts(project, *files, host="claude-code"):
    return [(run["tool_calls"], run["usage"]["total_tokens"]) for run in project.json("import", host, *files)["runs"]]


@pytest.mark.parametrize("name", [FORK, "renamed"])
@pytest.mark.parametrize(
    "copied", [turn(PARENT, 1), turn(FORK, 1, forkedFrom={"sessionId": PARENT}), REQUESTED_BY_PARENT]
)
def test_shared_history_belongs_to_the_parent(project, name, copied):
    parent = save(project, PARENT, turn(PARENT, 1), turn(PARENT, 2))
    fork = save(project, name, copied, turn(FORK, 3))
    assert counts(project, fork, parent) == [(1, 110), (2, 220)]
    assert [each["prompt"] for each in project.trace(FORK) if "prompt" in each] == ["Do step 3."]


def test_whichever_comes_first_keeps_the_history(project):
    assert counts(project, save(project, FORK, turn(PARENT, 1), turn(FORK, 3))) == [(2, 220)]
    assert counts(project, save(project, SIBLING, turn(PARENT, 1), turn(SIBLING, 4))) == [(1, 110)]
    assert counts(project, save(project, PARENT, turn(PARENT, 1), turn(PARENT, 2))) == [(1, 110)]
    assert counts(project, save(project, FORK, turn(PARENT, 1), turn(FORK, 3), turn(FORK, 5))) == [(3, 330)]
    assert project.json("stats")["total"]["total_tokens"] == 5 * 110


def test_unrelated_sessions_may_use_the_same_ids(project):
    assert counts(project, save(project, PARENT, turn(PARENT, 1)), save(project, FORK, turn(FORK, 1))) == [(1, 110)] * 2


def test_a_subagent_that_copies_the_conversation(project):
    aside = {"isSidechain": True, "agentId": "aside"}
    save(project, f"{PARENT}/subagents/agent-aside", turn(PARENT, 1, **aside), turn(PARENT, 2, **aside))
    assert counts(project, save(project, PARENT, turn(PARENT, 1))) == [(2, 220)]


def test_rows_written_again_and_a_final_count_that_comes_late(project):
    late = turn(PARENT, 1, output_tokens=70)
    assert counts(project, save(project, PARENT, turn(PARENT, 1), turn(PARENT, 2), late)) == [(2, 280)]
    assert [each["prompt"] for each in project.trace(PARENT) if "prompt" in each] == ["Do step 1.", "Do step 2."]


def codex_call(number):
    return {"type": "function_call", "name": "shell", "call_id": f"c{number}", "arguments": '{"command": ["ls"]}'}


def codex_turn(number):
    info = {"last_token_usage": {"input_tokens": 100}, "total_token_usage": {"input_tokens": 100 * number}}
    return [
        {"type": "response_item", "payload": codex_call(number)},
        {"type": "event_msg", "payload": {"type": "token_count", "info": info}},
    ]


def test_a_codex_fork(project):
    history = [{"type": "session_meta", "payload": {"id": PARENT}}, *codex_turn(1)]
    own = [{"type": "session_meta", "payload": {"id": FORK, "forked_from_id": PARENT}}]
    files = save(project, "a", own, history, codex_turn(2)), save(project, "b", history)
    assert counts(project, *files, host="codex") == [(1, 100), (1, 100)]


def test_a_codex_rollout_with_no_envelope(project):
    rows = [{"id": PARENT, "timestamp": "2025-08-01T10:00:00Z", "instructions": None}, {"record_type": "state"}]
    (run,) = project.json("import", "codex", save(project, "early", rows, [codex_call(1)]))["runs"]
    assert (run["run_id"], run["tool_calls"]) == (PARENT, 1)


def progress(agent_id, rows):
    data = [{"type": "agent_progress", "agentId": agent_id, "message": row} for row in rows]
    return [{"type": "progress", "sessionId": PARENT, "data": each} for each in data]


@pytest.mark.parametrize("has_own_file", [False, True])
def test_a_subagent_that_progress_rows_report_counts_once(project, has_own_file):
    if has_own_file:
        save(project, f"{PARENT}/subagents/agent-aside", turn(PARENT, 2, isSidechain=True, agentId="aside"))
    other = [{"type": "progress", "data": {"type": "bash_progress", "output": "50%"}}]
    file = save(project, PARENT, turn(PARENT, 1), other, progress("aside", turn(PARENT, 2)))
    assert counts(project, file) == [(2, 220)]
    trace = project.trace(PARENT)
    assert [each.get("agent_id") for each in trace if each["event"] == "post_tool_use"] == [None, "aside"]
    assert [each["prompt"] for each in trace if "prompt" in each] == ["Do step 1."]


def test_a_scheduled_command_is_no_prompt(project):
    file = save(project, PARENT, turn(PARENT, 1), turn(PARENT, 2, turnOrigin="scheduled"))
    assert counts(project, file) == [(2, 220)]
    assert [each["prompt"] for each in project.trace(PARENT) if "prompt" in each] == ["Do step 1."]
