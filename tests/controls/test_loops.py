import itertools
import json
from datetime import UTC, datetime, timedelta

import pytest
from support.projects import shared


class Session:
    """Sends an agent's calls as a host would, and collects what the results were answered with."""

    numbers = itertools.count()

    def __init__(self, harness):
        self.harness, self.run_id, self.answers = harness, f"run-{next(self.numbers)}", []

    def send(self, event, **fields):
        return self.harness.decide({"event": event, "run_id": self.run_id, **fields})

    def together(self, *calls, **fields):
        """Each call is (tool, arguments, result, status)."""
        named = [{"tool_name": call[0], "arguments": call[1], "call_id": f"c{next(self.numbers)}"} for call in calls]
        before = [self.send("pre_tool_use", **call, **fields) for call in named]
        for call, (_, _, result, status), decision in zip(named, calls, before, strict=True):
            if decision.decision not in ("block", "stop_and_report"):
                decision = self.send("post_tool_use", **call, result=result, status=status, **fields)
            self.answers.append(decision)
        return self.answers[-1]

    def call(self, tool, arguments, result, status="ok", **fields):
        return self.together((tool, arguments, result, status), **fields)

    def shell(self, command, result, status="ok"):
        return self.call("shell", {"command": command}, result, status)

    @property
    def decisions(self):
        return [answer.decision for answer in self.answers]

    @property
    def is_stopped(self):
        return any(answer.decision == "stop_and_report" and answer.code == "stuck_loop" for answer in self.answers)


@pytest.fixture
def session(project):
    return Session(project.load())


def test_the_same_failure_draws_a_warning_then_a_stop_that_a_prompt_lifts(session):
    for number in range(3):
        arguments = {"command": "make test", "description": f"try {number}"}
        session.call(
            "shell", arguments, f"2027-01-02T10:00:0{number}Z link error after 1.{number}s (pid 4{number})", "error"
        )
    assert session.decisions == ["allow", "warn", "stop_and_report"]
    assert session.shell("ls", "a").decision == "stop_and_report"
    session.send("on_user_prompt", prompt="I installed the linker.")
    assert session.shell("make test", "link error", "error").decision == "allow"


def test_a_local_server_that_keeps_answering_with_an_error_is_a_loop(session):
    for _ in range(3):
        session.shell("curl -fsS localhost:3000/x", "Exit code 22\ncurl: (22) returned error: 500", "error")
    assert session.is_stopped


def test_an_a_b_a_b_cycle_of_failures_is_stopped_at_its_third_round(session):
    for _ in range(3):
        session.shell("make", "no compiler", "error")
        session.shell("git log -1", "abc")
    assert session.decisions.index("stop_and_report") == 4


@pytest.mark.parametrize(
    "call",
    [
        ("shell", {"command": "pytest tests/test_a.py"}, "1 passed in 0.1s"),
        ("shell", {"command": "gh pr view 12"}, "title: Fix it"),
        ("shell", {"command": "grep -q ready server.txt"}, "Exit code 1", "error"),
        ("shell", {"command": "curl -sf http://localhost:3000/health"}, "Exit code 7", "error"),
        ("shell", {"command": "curl 127.0.0.1:8000"}, "curl: (7) Failed to connect to 127.0.0.1", "error"),
        ("shell", {"command": "docker compose exec db pg_isready"}, "Exit code 2\nno response", "error"),
        ("get_order", {"id": 1}, "shipped"),
    ],
)
def test_a_repeated_success_draws_a_warning_at_most(session, call):
    for _ in range(30):
        session.call(*call)
    assert session.decisions[:8] == ["allow", "allow", "allow", "warn"] * 2
    assert set(session.decisions) == {"allow", "warn"}


def test_a_test_that_fails_now_and_then_is_no_loop(session):
    for number in range(12):
        session.shell("pytest", *(("1 failed", "error") if number % 2 else ("1 passed",)))
    assert not session.is_stopped


def test_varied_calls_with_one_result_draw_a_warning_on_request(project):
    session = Session(project.hooks("{id: strict, loop: {same_successes: 3}}"))
    for number in range(4):
        session.call("web_search", {"query": f"topic {number}"}, f"Results for topic {number}: the same page")
    assert session.decisions == ["allow", "allow", "warn", "allow"]


def test_a_subagents_loop_stops_that_subagent_alone(session):
    helper = {"agent_id": "a1", "agent_type": "helper"}
    for _ in range(4):
        session.call("lookup", {"id": 1}, "down", "error", **helper)
    assert session.decisions == ["allow", "warn", "stop_and_report", "stop_and_report"]
    assert session.send("pre_tool_use", tool_name="get_user", **helper).decision == "stop_and_report"
    assert session.call("get_user", {}, "Kim", agent_id="a2").decision == "allow"
    assert session.shell("ls", "a").decision == "allow"
    state = session.harness.engine.state(session.run_id)
    assert (state.stop, state.blocks) == (None, 1)


@pytest.mark.parametrize(
    ("tool", "key", "given", "result", "status", "limit"),
    [
        ("shell", "command", "make --flag{}", "make: unrecognized option '--flag{}'", "error", 5),
        ("shell", "command", "ls /opt/tool{}", "ls: cannot access '/opt/tool{}': No such file or directory", None, 5),
        ("get_order", "order_no", "A{}", "주문 A{}을 찾을 수 없습니다", "not_found", 5),
        ("web_search", "query", "topic {}", "Error: the key has expired", "ok", 5),
        ("shell", "command", "grep x /opt/a{}", "Exit code 2\ngrep: /opt/a{}: No such file or directory", "error", 5),
        ("shell", "command", "./build --mode m{}", "Exit code 1", "error", 5),
        ("shell", "command", "gh run view --lgo{}", "unknown flag: --lgo{}", "error", 5),
    ],
)
def test_varied_calls_with_one_failure_are_stopped(session, tool, key, given, result, status, limit):
    for number in range(limit):
        session.call(
            tool, {key: given.format(number)}, result.format(number) if isinstance(result, str) else result, status
        )
    assert session.decisions == ["allow"] * (limit - 2) + ["warn", "stop_and_report"]


@pytest.mark.parametrize(
    "failure",
    [
        "BUILD FAILED in {0}m 3{0}s",
        "[INFO] Total time:  01:0{} min",
        "1 example, 1 failure. Randomized with seed 123{}",
        "(node:400{}) Error: boom",
        "bash: line 1: 400{} Segmentation fault",
        "==400{}==ERROR: AddressSanitizer: heap-use-after-free",
        "thread 'x' (400{}) panicked at src/a.rs:3:1",
    ],
)
def test_a_failure_is_the_same_whatever_its_duration_process_or_seed(session, failure):
    for number in (1, 2, 3):
        session.shell("make test", failure.format(number), "error")
    assert session.is_stopped


def test_edit_test_edit_is_no_loop_but_making_the_same_edit_again_is(project):
    for content, is_loop in ((str, False), (lambda number: str(number % 2), True)):
        session = Session(project.load())
        for number in range(10):
            session.call("write_file", {"path": "a.py", "content": content(number)}, "Written.")
            session.shell("pytest", "1 failed", "error")
        assert session.is_stopped == is_loop


@pytest.mark.parametrize(
    "calls",
    [
        lambda n: [("read_file", {"path": f"/elsewhere/{n}/__init__.py"}, "", "ok")],
        lambda n: [("get_order", {"id": f"A{n}"}, f"A{n} is shipped", "ok")],
        lambda n: [("attach_file", {"email_id": "1", "filename": f"f{n}.txt"}, True, "ok")],
        lambda n: [("check_stock", {"sku": f"S{n}"}, {"in_stock": True}, "ok")],
        lambda n: [("web_search", {"query": f"topic {n}"}, f"No results for 'topic {n}'", "ok")],
        lambda n: [("search_docs", {"query": f"topic {n}"}, f"Could not find topic {n}", "not_found")],
        lambda n: [("shell", {"command": f"grep -rn name{n} ."}, "Exit code 1", "error")],
        lambda n: [("shell", {"command": f"echo Looking; git grep -c name{n}"}, "Looking\n0", "error")],
        lambda n: [("shell", {"command": f"which tool{n}"}, f"Exit code 1\ntool{n} not found", "error")],
        lambda n: [("shell", {"command": f"test -f /opt/{n} && echo yes"}, "", "error")],
        lambda n: [("create_label", {"name": f"n{n}"}, "ok", "ok")],
        lambda n: [("mcp__tracker__addLabel", {"issue": n}, "ok", "ok")],
        lambda n: [("mcp__mail__archive-thread", {"id": n}, "ok", "ok")],
        lambda n: [("ListAgents", {}, {"agents": ["a"]}, "ok")],
        lambda n: [("shell", {"command": f"pytest tests/test_{n}.py"}, "1 passed in 0.1s", "ok")],
        lambda n: [
            ("shell", {"command": "pytest"}, "1 failed", "error"),
            ("shell", {"command": "git bisect bad"}, f"Bisecting: {40 - n} revisions left", "ok"),
        ],
        lambda n: [
            ("shell", {"command": "npm test"}, "Error: cannot find a module", "error"),
            ("shell", {"command": f"npm install part{n}"}, f"added {n // 5} packages", "ok"),
        ],
        lambda n: [("get_job", {"id": 1}, {"state": "RUNNING"}, "ok")],
        lambda n: [("shell", {"command": "sleep 5 && curl localhost:1"}, "refused", "error")],
        lambda n: [
            ("shell", {"command": "curl localhost:1"}, "refused", "error"),
            ("shell", {"command": "sleep 5"}, "", "ok"),
        ],
        lambda n: [("shell", {"command": "pytest"}, f"{30 - n} failed", "error")],
        lambda n: [
            ("shell", {"command": f"python fix{n}.py"}, "", "ok"),
            ("shell", {"command": "pytest"}, "no", "error"),
        ],
        lambda n: [("shell", {"command": "make"}, "The user doesn't want to proceed with this tool use.", "error")],
        lambda n: [("shell", {"command": "sleep 30; make status"}, "Not up yet. Memory usage: 4G", "error")],
        lambda n: [("shell", {"command": "gh pr checks"}, "test-unauthorized-access\tpending", "error")],
        lambda n: [("TodoWrite", {"todos": []}, "Saved.", "ok")],
        lambda n: [("Grep", {}, None, "ok")],
        lambda n: [
            ("shell", {"command": f"python - <<'E'\nfind().write_text('{n}')\nprint('ok')\nE"}, "ok", "ok"),
            ("shell", {"command": "pytest"}, "1 failed", "error"),
        ],
        lambda n: [("edit_file", {}, None, "ok"), ("shell", {"command": "pytest"}, "1 failed", "error")],
        lambda n: [("Edit", {"file_path": "/a.py"}, "Updated.", "ok"), ("shell", {"command": "ls"}, "a.py", "ok")],
        lambda n: [
            ("shell", {"command": f"rg missing{n}"}, "", "error"),
            ("shell", {"command": f"rg present{n}"}, f"a.py:{n + 1}: present{n}", "ok"),
        ],
        lambda n: [
            ("search_files", {"pattern": f"missing{n}"}, "No files found", "ok"),
            ("search_files", {"pattern": f"present{n}"}, f"src/file{n}.py", "ok"),
        ],
        lambda n: [("read_file", {"path": "/tmp/session/tasks/b1.output"}, "compiling", "ok")],
        lambda n: [("shell", {"command": "cat /tmp/session/tasks/b1.output"}, "compiling", "ok")],
        lambda n: [("get_deployment", {"id": 1}, {"log": "x" * 900, "status": "IN_PROGRESS"}, "ok")],
        lambda n: [("multi_agent_v1wait_agent", {"ids": ["a"]}, {"timed_out": True}, "ok")],
        lambda n: [
            ("mcp__browser__browser_click", {"element": "Next"}, "Clicked.", "ok"),
            ("mcp__browser__browser_console_messages", {}, "[info] ready", "ok"),
        ],
    ],
)
def test_ordinary_work_is_left_alone(session, calls):
    for number in range(25):
        for call in calls(number):
            session.call(*call)
    assert set(session.decisions) == {"allow"}


def test_parallel_calls_count_once(session):
    session.together(*[("get_order", {"id": number}, "database is down", "error") for number in range(10)])
    session.send("pre_model_call")
    for number in range(10, 40):  # One reply's calls, which the host runs one after another.
        session.call("get_order", {"id": number}, "database is down", "error")
    assert set(session.decisions) == {"allow"}


def test_a_prompt_clears_successes_and_keeps_failures(project):
    for status, is_loop in (("ok", False), ("error", True)):
        session = Session(project.load())
        for _ in range(3 if is_loop else 8):
            session.send("on_user_prompt", prompt="Again, please.")
            session.shell("git status", "the same", status)
        assert session.is_stopped == is_loop


def test_a_failure_leaves_the_window_even_when_prompts_clear_the_calls_after_it(session):
    for turn in range(20):
        session.send("on_user_prompt", prompt="And this?")
        if turn % 5 == 0:
            session.shell("gh auth status", "You are not logged in.", "error")
        for number in range(5):
            session.shell(f"echo {turn} {number}", f"line {turn} {number}")
    assert set(session.decisions) == {"allow"}


def test_subagents_and_old_calls_are_counted_apart(session):
    for number in range(5):
        session.call("lookup", {"id": 1}, "down", "error", agent_id=f"agent-{number}", agent_type="helper")
    for number in range(60):
        session.call("lookup", {"id": 1}, "down", "error") if number % 10 == 0 else session.shell(
            f"echo {number}", f"line {number}"
        )
    assert not session.is_stopped


def test_guessed_paths_that_goppi_refuses_count_as_failures(project):
    project.write("../src/config.py", "")
    session = Session(project.load())
    for number in range(5):
        session.send("pre_model_call")
        session.call("read_file", {"path": f"guess{number}/config.py"}, None)
    assert [answer.code for answer in session.answers] == ["path_not_found"] * 4 + ["stuck_loop"]


def test_one_guess_made_again_is_a_loop_where_no_model_call_is_reported_and_several_at_once_are_none(project):
    project.write("../src/config.py", "")
    session = Session(project.load())
    session.together(*[("read_file", {"path": f"guess{number}/config.py"}, None, "error") for number in range(6)])
    assert not session.is_stopped

    session = Session(project.load())
    for _ in range(3):
        session.call("read_file", {"path": "config.py"}, None)
    assert [answer.code for answer in session.answers] == ["path_not_found"] * 2 + ["stuck_loop"]


def test_the_rules_for_single_tools(project):
    harness = project.hooks("""
        id: strict
        loop:
          tools:
            get_order: {consecutive: 3}
            web_search: {never_repeat: true, fruitless: 3, finds: 'gov\\.kr'}
    """)
    session = Session(harness)
    for tool in ("get_order", "get_order", "get_user", "get_order", "get_order", "get_order"):
        session.call(tool, {"id": len(session.answers)}, f"result {len(session.answers)}")
    assert session.decisions == ["allow"] * 5 + ["stop_and_report"]

    session = Session(harness)
    for query, result in [
        ("a b", "x.com"),
        (" A  b", ""),
        ("c", "law.gov.kr"),
        ("d", "y.com"),
        ("e", "z.com"),
        ("f", "w.com"),
    ]:
        session.call("web_search", {"query": query}, result)
    assert session.decisions == ["allow", "block", "allow", "allow", "allow", "stop_and_report"]


def test_results_are_compared_before_they_are_cut_for_the_trace(session):
    for number in range(6):
        session.shell("cat /var/log/big", f"{'x' * 100_000}{number}{'y' * 100_000}")
    assert set(session.decisions) == {"allow"}


def episodes(name):
    return [json.loads(line) for line in shared(f"data/{name}").read_text(encoding="utf-8").splitlines()]


def test_tau_bench_loops_are_caught_and_no_successful_episode_is_stopped(project):
    stopped = {}
    project.write("harness.yaml", "disable: [tiers]")
    harness = project.load()
    for episode in episodes("tau-bench/tool_calls_all_200.jsonl"):
        session = Session(harness)
        for call in episode["calls"]:
            session.call(call["name"], call["args"], call["result_head"], None)
        if session.is_stopped:
            stopped[episode["task_id"], episode["trial"]] = episode["reward"]
    assert stopped.keys() >= {(9, 2), (8, 1)}
    assert not any(stopped.values())


@pytest.mark.parametrize("failure_status", ["ok", "not_found"])
def test_react_loops_are_caught_and_no_correct_episode_is_stopped(project, failure_status):
    harness, loops = project.load(), 0
    for episode in episodes("react-loops/episodes.jsonl"):
        session = Session(harness)
        for step in episode["steps"]:
            tool, _, query = step["action"].partition("[")
            status = failure_status if step["observation"].startswith(("Could not", "No Results")) else "ok"
            session.call(tool or "invalid", {"query": query[:-1]}, step["observation"], status)
        if episode["max_identical_action_and_observation"] >= 3:
            loops += session.is_stopped
        assert not (session.is_stopped and episode["outcome"] == "correct")
    assert loops == 4


def transcript(*replies):
    """A Claude Code transcript. Each reply is a list of (command, error) pairs, which the host runs in turn."""
    lines = [{"type": "user", "message": {"role": "user", "content": "Fix the build."}}]
    for number, calls in enumerate(replies):
        for index, (command, error) in enumerate(calls):
            use = {"type": "tool_use", "id": f"t{number}-{index}", "name": "Bash", "input": {"command": command}}
            result = {"type": "tool_result", "tool_use_id": use["id"], "content": error, "is_error": True}
            message = {
                "id": f"m{number}",
                "role": "assistant",
                "model": "m",
                "usage": {"output_tokens": 1},
                "content": [use],
            }
            lines += [
                {"type": "assistant", "message": message},
                {"type": "user", "message": {"role": "user", "content": [result]}},
            ]
    stamped = (
        line
        | {"uuid": f"u{number}", "sessionId": "s", "cwd": "/project", "timestamp": f"2027-01-01T10:00:{number:02}Z"}
        for number, line in enumerate(lines)
    )
    return "\n".join(map(json.dumps, stamped))


@pytest.mark.parametrize("is_one_reply", [False, True])
def test_a_replay_finds_the_loop_in_an_imported_session(project, is_one_reply):
    calls = [(f"make target{number}", f"No rule to make target 'target{number}'.") for number in range(6)]
    path = project.write("../s.jsonl", transcript(*([calls] if is_one_reply else ([call] for call in calls))))
    project.goppi("import", "claude-code", path)
    assert ("stuck_loop" in project.goppi("replay", "--json", exit_code=None).stdout) != is_one_reply


def test_a_replay_leaves_codex_alone_while_it_explores_and_stops_it_when_it_does_not(project):
    def rollout(name, commands):
        rows = [("session_meta", {"id": name, "cwd": "/project"})]
        for number, (command, exit_code, output) in enumerate(commands):
            call = {"name": "exec_command", "call_id": f"c{number}", "arguments": json.dumps({"cmd": command})}
            text = f"Chunk ID: {number}\nWall time: 0.{number} seconds\nProcess exited with code {exit_code}\nOutput:\n"
            rows += [
                ("response_item", {"type": "function_call", **call}),
                ("response_item", {"type": "function_call_output", "call_id": f"c{number}", "output": text + output}),
            ]
        lines = (json.dumps({"timestamp": "2027-01-01T10:00:00Z", "type": kind, "payload": row}) for kind, row in rows)
        return project.write(f"../{name}.jsonl", "\n".join(lines))

    misses = [(f"rg -n name{number} src", 1, "") for number in range(12)]
    failures = [(f"make t{number}", 2, f"No rule to make target 't{number}'.") for number in range(12)]
    project.goppi("import", "codex", rollout("exploring", misses), rollout("stuck", failures))
    stops = {run["run_id"]: run["stopped_by"] for run in project.json("replay", exit_code=None)["runs"]}
    assert stops == {"exploring": None, "stuck": "stuck_loop"}


@pytest.mark.parametrize(
    "place",
    [
        "/var/folders/zz/k3_x9+q/T/tmp{n}a8c_x1z/out.txt",
        "/private/var/folders/zz/k3_x9/T/pytest-of-kim/pytest-1{n}/test_save0/out.txt",
        "/var/folders/zz/k3_x9/T//jest-{n}x/out.txt",
        "/tmp/pytest-of-kim/pytest-1{n}/popen-gw{n}/test_save0",
        "/scratch/kim/pytest-of-kim/pytest-1{n}/test_save0",
        "/scratch/kim/tmp{n}a8c_x1z/out.txt",
        "/tmp/pyt...test-1{n}/test_save0",
    ],
)
def test_a_failure_is_the_same_in_each_new_temporary_folder(session, place):
    for number in range(3):
        session.shell("pytest", f"tmp_path = PosixPath('{place.format(n=number)}')\n{'E assert 0 ' * 99}", "error")
    assert session.is_stopped


def test_failures_of_different_tests_differ_in_their_temporary_folders(session):
    for name in ("save", "load", "move"):
        session.shell("pytest -x", f"No such file: /tmp/pytest-of-kim/pytest-1/test_{name}0", "error")
    assert not session.is_stopped


@pytest.mark.parametrize(
    ("prompt", "pause", "call_takes", "is_stopped"),
    [(None, 24 * 60, 0, False), (None, 5, 0, True), (None, 0, 60, True), ("Find it.", 24 * 60, 0, True)],
)
def test_failures_on_different_days_are_no_loop_where_no_prompt_is_seen(session, prompt, pause, call_takes, is_stopped):
    now = datetime.now(UTC)
    session.harness.engine.clock = lambda: now
    if prompt:
        session.send("on_user_prompt", prompt=prompt)
    for number in range(3):
        call = {"tool_name": "get_order", "arguments": {"id": 7}, "call_id": f"c{number}"}
        session.send("pre_tool_use", **call)
        now += timedelta(minutes=call_takes)
        session.answers.append(session.send("post_tool_use", **call, status="error", result="The order is locked."))
        now += timedelta(minutes=pause)
    assert session.decisions == (["allow", "warn", "stop_and_report"] if is_stopped else ["allow"] * 3)
