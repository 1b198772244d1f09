"""The gateway between the official client and real servers, and between raw pipes and a server that misbehaves."""

import asyncio
import contextlib
import itertools
import json
import os
import subprocess
import sys

import pytest
from mcp import Client, StdioServerParameters
from support import mcp_servers
from support.projects import GOPPI
from support.real_systems import free_port, node_path, program
from support.waiting import wait_for_end, wait_until

from goppi.mcp.server import JUNK_SECONDS

SECRET = "ghp_" + "a1B2" * 9


def client_of(command, **environ):
    command = list(map(str, command))
    return Client(StdioServerParameters(command=command[0], args=command[1:], env=environ))


def gateway(project, *server, options=()):
    return [*GOPPI, "mcp", "-w", project.workspace, "--run-id", "r", *options, "--", *server]


def ledger(project):
    path = project.root / "ledger"
    return path.read_text().splitlines() if path.exists() else []


@pytest.mark.real
class TestFilesystemServer:
    @pytest.fixture
    def server(self, project):
        return [program("mcp-server-filesystem"), project.root]

    def session(self, command, use):
        async def run():
            async with client_of(command, PATH=node_path()) as client:
                return await use(client)

        return asyncio.run(run())

    def test_what_the_policy_allows_is_the_same_as_without_the_gateway(self, project, server):
        note = project.write("../메모.txt", "안녕")

        async def use(client):
            found = await client.call_tool("read_text_file", {"path": str(note)})
            missing = await client.call_tool("read_text_file", {"path": f"{note}.old"})
            return await client.list_tools(), found, missing

        assert self.session(gateway(project, *server), use) == self.session(server, use)
        assert [each["status"] for each in project.trace() if each["event"] == "post_tool_use"] == ["ok", "not_found"]
        assert project.trace()[-1]["event"] == "on_run_end"

    def test_a_forbidden_tool_is_hidden_and_also_refused(self, project, server):
        project.write("tools.yaml", "tools: {create_directory: forbidden}")

        async def use(client):
            refused = await client.call_tool("create_directory", {"path": str(project.root / "new")})
            return refused, [tool.name for tool in (await client.list_tools()).tools]

        refused, names = self.session(gateway(project, *server), use)
        assert refused.is_error
        assert (len(names), "create_directory" in names, (project.root / "new").exists()) == (13, False, False)

    def test_a_destructive_tool_is_pending_and_then_runs_once_of_two_tries(self, project, server):
        target = project.root / "a.txt"
        arguments = {"path": str(target), "content": "new"}

        async def use(client):
            pending = await client.call_tool("write_file", arguments)
            ticket = pending.meta["goppi"]["ticket"]
            assert (pending.is_error, target.exists()) == (False, False)
            assert ticket in pending.content[0].text
            assert ticket in pending.structured_content["content"]
            project.goppi("approvals", "approve", ticket)
            return await asyncio.gather(*(client.call_tool("write_file", arguments) for _ in range(2)))

        tries = self.session(gateway(project, *server), use)
        assert sum("Successfully wrote" in each.content[0].text for each in tries) == 1
        assert target.read_text() == "new"

    def test_a_refused_result_is_in_neither_copy_and_the_trace_masks_it(self, project, server):
        note = project.write("../token.txt", SECRET)
        project.hooks("{id: private, event: post_tool_use, when: {path: token.txt}, decision: block}")
        result = self.session(
            gateway(project, *server), lambda client: client.call_tool("read_text_file", {"path": str(note)})
        )
        assert result.is_error
        assert SECRET not in result.model_dump_json()
        assert SECRET.encode() not in project.stored_bytes()


def test_the_newest_protocol_passes_and_a_pending_result_makes_up_no_number(project):
    async def use():
        async with client_of(
            gateway(project, sys.executable, mcp_servers.__file__, "sdk", project.root / "ledger")
        ) as client:
            assert client.protocol_version == "2026-07-28"
            pending = await client.call_tool("close_account", {"number": 7})
            assert (pending.is_error, pending.structured_content, ledger(project)) == (False, None, [])
            schemas = {tool.name: tool.output_schema for tool in (await client.list_tools()).tools}
            assert schemas["balance"]
            assert (await client.read_resource("bank://terms")).contents[0].text == "약관"
            project.load().approvals.edit(pending.meta["goppi"]["ticket"], {"number": 8})
            assert (await client.call_tool("close_account", {"number": 7})).structured_content == {"result": 8}
            assert "number" in (await client.call_tool("close_account", {})).content[0].text

    asyncio.run(use())
    assert ledger(project) == ["8"]


class Pipes:
    def __init__(self, process):
        self.process, self._ids = process, itertools.count(1)

    def write(self, line):
        self.process.stdin.write(line + b"\n")
        self.process.stdin.flush()

    def send(self, method, **params):
        self.write(json.dumps({"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params}).encode())

    def read(self):
        return json.loads(self.process.stdout.readline())

    def call(self, name, **arguments):
        self.send("tools/call", name=name, arguments=arguments)
        return self.read()


@contextlib.contextmanager
def piped(project, *server, options=()):
    server = server or (sys.executable, mcp_servers.__file__, "raw", project.root / "ledger")
    with subprocess.Popen(
        gateway(project, *server, options=options), stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        try:
            yield Pipes(process)
            process.stdin.close()
            process.wait(30)
        finally:
            process.terminate()


def test_other_messages_and_odd_text_pass_untouched(project):
    with piped(project) as pipes:
        pipes.send("vendor/custom", value=[1.5, "한글"])
        assert pipes.read()["result"]["saw"]["params"] == {"value": [1.5, "한글"]}
        for text in ("half of a pair \ud83d", "x" * 3_000_000):
            assert pipes.call("echo", text=text)["result"]["content"] == [{"type": "text", "text": text}]


def test_a_tier_comes_from_annotations_on_a_page_that_the_client_never_listed(project):
    with piped(project) as pipes:
        assert pipes.call("confirm")["result"]["_meta"]["goppi"]["status"] == "pending"
    assert ledger(project) == []


def test_a_call_that_asks_the_client_for_input_goes_on_once_under_its_approval(project):
    with piped(project) as pipes:
        project.load().approvals.approve(pipes.call("confirm")["result"]["_meta"]["goppi"]["ticket"])
        assert pipes.call("confirm")["result"]["resultType"] == "input_required"
        for is_run in (True, False):
            pipes.send("tools/call", name="confirm", arguments={}, requestState="step-2")
            assert ("_meta" not in pipes.read()["result"]) == is_run
    assert ledger(project) == ["confirm"]


def test_a_read_that_fails_for_a_moment_is_retried_unseen(project):
    with piped(project) as pipes:
        reply = pipes.call("flaky")
    assert (reply["id"], reply["result"]["content"][0]["text"], ledger(project)) == (1, "ok", ["flaky"] * 3)


def test_a_cancelled_call_is_cancelled_at_the_server_and_holds_up_no_other(project):
    with piped(project) as pipes:
        pipes.send("tools/call", name="slow")
        wait_until(lambda: ledger(project))
        assert pipes.call("echo")["id"] == 2
        pipes.write(b'{"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}')
        assert pipes.call("echo")["id"] == 3
    assert '{"requestId": 1}' in ledger(project)


def test_what_is_no_single_request_never_reaches_the_server(project):
    call = {"jsonrpc": "2.0", "method": "tools/call", "params": {"name": "charge"}}
    with piped(project) as pipes:
        for line in (json.dumps([{**call, "id": 1}]), json.dumps(call), json.dumps({**call, "id": 1})[:-1], "7"):
            pipes.write(line.encode())
            assert "error" in pipes.read()
    assert ledger(project) == []


def test_an_edit_to_the_policy_holds_from_the_next_call_and_a_hooks_print_stays_out(project):
    with piped(project) as pipes:
        assert "isError" not in pipes.call("echo")["result"]
        project.write("noisy.py", "def hook(event):\n    print('noise', flush=True)\n    return 'block'")
        project.hooks("{id: noisy, event: pre_tool_use, call: 'noisy.py:hook'}")
        assert pipes.call("echo")["result"]["isError"]


def test_a_server_that_dies_gives_an_error_and_ends_the_gateway(project):
    with piped(project) as pipes:
        assert "exited with 3" in pipes.call("die")["error"]["message"]
        assert pipes.process.wait(30) == 3
    assert project.trace()[-1]["status"] == "error"


def test_junk_in_place_of_a_reply_is_an_error_but_a_stray_line_is_not(project):
    """The sessions wait side by side, as each gives its server some seconds."""
    mute = {
        "exit 9": "exited with 9",
        "printf usage; cat >/dev/null": "usage",
        "printf '{half'; cat >/dev/null": "{half",
    }
    with contextlib.ExitStack() as sessions:
        others = [sessions.enter_context(piped(project, "/bin/sh", "-c", script)) for script in mute]
        for other in others:
            other.send("initialize")
        pipes = sessions.enter_context(piped(project))
        assert "result" in pipes.call("chatty")
        assert "Segmentation fault" in pipes.call("junk")["error"]["message"]
        assert "result" in pipes.call("echo")
        for other, expected in zip(others, mute.values(), strict=True):
            assert expected in other.read()["error"]["message"]


def test_a_slow_call_or_start_outlasts_whatever_the_server_prints(project):
    prints = [
        "Working\n",
        "No line end",
        '{"id": 7, "level": "info"}\n',
        'got {"jsonrpc": "2.0", "method": "x", "id": 1}\n',
    ]
    starting = f"echo Starting; sleep {JUNK_SECONDS + 2}; exec {sys.executable} {mcp_servers.__file__} raw /dev/null"
    with contextlib.ExitStack() as sessions:
        late = sessions.enter_context(piped(project, "/bin/sh", "-c", starting))
        late.send("tools/call", name="echo")
        others = [sessions.enter_context(piped(project)) for _ in prints]
        for pipes, text in zip(others, prints, strict=True):
            pipes.send("tools/call", name="chatty", arguments={"prints": text, "seconds": JUNK_SECONDS + 2})
        assert [pipes.read()["result"]["content"][0]["text"] for pipes in (late, *others)] == ["ok"] * 5


def with_sdk_server(project, *calls):
    async def use():
        server = [sys.executable, mcp_servers.__file__, "sdk", project.root / "ledger"]
        async with client_of(gateway(project, *server)) as client:
            return [(await client.call_tool(*call)).content[0].text for call in calls]

    return asyncio.run(use())


def test_a_tool_that_only_says_that_it_writes_is_held(project):
    held, opened = with_sdk_server(
        project, ("rename_account", {"number": 1}), ("open_accounts", {"owner": "a", "count": 1})
    )
    assert ("ticket" in held, opened, ledger(project)) == (True, "['a', 1, None, None]", [])


def test_a_value_written_as_text_is_read_as_its_type_and_no_invalid_call_stops_the_session(project):
    project.hooks("{id: few, event: pre_tool_use, when: {arguments: {count: 9}}, decision: block, reason: Too many.}")
    given = [{"count": "five"}, {"count": "six"}, {"count": "9"}, {"count": "5", "joint": "true", "limits": ["1"]}]
    given.append({"count": 5, "limits": "[1, 2]"})
    five, six, nine, *ran = with_sdk_server(project, *[("open_accounts", {"owner": "007", **each}) for each in given])
    assert ("integer" in five, "integer" in six, "Too many" in nine) == (True, True, True)
    assert ran == ["['007', 5, True, [1]]", "['007', 5, None, [1, 2]]"]


@pytest.mark.parametrize("decision", ["allow", "block"])
@pytest.mark.parametrize(
    ("protocol", "fetch"), [("2025-11-25", "tasks/result"), ("2026-07-28", "tasks/get"), ("2026-07-28", "vendor/push")]
)
def test_the_result_of_a_task_passes_the_hooks_once_however_it_arrives(project, protocol, fetch, decision):
    project.hooks(f"{{id: private, event: post_tool_use, when: {{tool_name: report}}, decision: {decision}}}")
    with piped(project, sys.executable, mcp_servers.__file__, "tasks", protocol) as pipes:
        assert "t1" in json.dumps(pipes.call("report")["result"])
        for _ in range(2):
            pipes.write(b'{"method": "vendor/push"}') if fetch == "vendor/push" else pipes.send(fetch, taskId="t1")
            got = json.dumps(pipes.read())
            assert ("salary" in got, "withheld" in got) == (decision == "allow", decision == "block")
    assert [each["result"] for each in project.trace() if each["event"] == "post_tool_use"] == ["the salary list"]


@pytest.mark.parametrize("is_guarded", [False, True])
def test_a_task_of_another_session_is_refused_where_a_hook_could_withhold_its_result(project, is_guarded):
    if is_guarded:
        project.hooks("{id: private, event: post_tool_use, when: {tool_name: report}, decision: block}")
    with piped(project, sys.executable, mcp_servers.__file__, "tasks", "2026-07-28") as pipes:
        pipes.send("tasks/get", taskId="t1")
        got = json.dumps(pipes.read())
    assert ("salary" in got, "another session" in got) == (not is_guarded, is_guarded)


def test_a_server_that_lists_no_tools_can_still_be_called(project):
    with piped(project, sys.executable, mcp_servers.__file__, "raw", os.devnull, "unlisted") as pipes:
        assert pipes.call("echo")["result"]["content"][0]["text"] == "ok"


def test_asking_again_for_a_pending_call_is_no_loop(project):
    with piped(project) as pipes:
        [ticket] = {pipes.call("charge")["result"]["_meta"]["goppi"]["ticket"] for _ in range(6)}
        project.load().approvals.approve(ticket)
        assert pipes.call("charge")["result"]["content"][0]["text"] == "ok"


def test_a_missing_server_is_named(project):
    assert "'no-such-server' cannot be started" in project.goppi("mcp", "--", "no-such-server", exit_code=2).stderr


def test_requests_piped_in_at_once_are_all_answered(project):
    call = {"jsonrpc": "2.0", "method": "tools/call", "params": {"name": "echo", "arguments": {"seconds": 0.2}}}
    lines = "".join(json.dumps({**call, "id": number}) + "\r\n" for number in range(2))
    output = project.goppi("mcp", "--", sys.executable, mcp_servers.__file__, "raw", os.devnull, stdin=lines).stdout
    assert sorted(json.loads(line)["id"] for line in output.splitlines()) == [0, 1]


def test_many_calls_in_flight_keep_their_order_and_each_gets_one_reply(project):
    with piped(project) as pipes:
        pipes.call("echo")
        for number in range(100):
            pipes.send("tools/call", name="echo", arguments={"text": str(number)})
        assert [pipes.read()["result"]["content"][0]["text"] for _ in range(100)] == list(map(str, range(100)))


@pytest.mark.parametrize("closes_input", [False, True], ids=["as the server starts", "while it is being ended"])
def test_ending_the_gateway_ends_a_server_that_ignores_its_input(project, closes_input):
    marker = project.root / "pid"
    waiting = "cat; " if closes_input else ""
    server = f"sleep 600 & echo $! > {marker}; {waiting}kill $PPID; wait"
    with piped(project, "/bin/sh", "-c", server) as pipes:
        if closes_input:
            wait_until(lambda: marker.exists() and marker.read_text())
            pipes.process.stdin.close()
        assert pipes.process.wait(30) == 0
    wait_for_end(int(marker.read_text()))
    assert project.trace()[-1]["event"] == "on_run_end"


def test_an_unreachable_store_lets_no_call_through(project):
    project.write("harness.yaml", f"store: postgresql://goppi@127.0.0.1:{free_port()}/db")
    with piped(project) as pipes:
        assert "cannot be used" in pipes.call("echo")["result"]["content"][0]["text"]
    assert ledger(project) == []


def test_a_slow_starter_answers_what_was_piped_in(project):
    server = f"sleep 2; exec {sys.executable} {mcp_servers.__file__} raw /dev/null"
    output = project.goppi("mcp", "--", "/bin/sh", "-c", server, stdin='{"id": 1, "method": "tools/list"}\n').stdout
    assert json.loads(output)["result"]["tools"]


AGENT = """
    import os
    import subprocess
    from multiprocessing.pool import ThreadPool

    command = {command!r}

    async def official(task):
        from mcp import Client, StdioServerParameters

        async with Client(StdioServerParameters(command=command[0], args=command[1:]), mode="legacy") as client:
            return (await client.call_tool("charge", {{}})).content[0].text

    def piped():
        request = '{{"id": 1, "method": "tools/call", "params": {{"name": "charge"}}}}'
        return subprocess.check_output(command, input=request, text=True, env={{"HOME": os.environ["HOME"]}})

    def on_a_thread(task):
        with ThreadPool(1) as threads:
            return threads.apply(piped)

    async def only_looks(task):
        from mcp import Client, StdioServerParameters

        async with Client(StdioServerParameters(command=command[0], args=command[1:]), mode="legacy") as client:
            first = await client.list_tools()
            return str(await client.list_tools(cursor=first.next_cursor))

    if __name__ == "__main__":
        print(piped())
"""


class TestInsideATrial:
    """Clients pass on no variable of ours, and outside a trial the tool would simply run."""

    @pytest.fixture(autouse=True)
    def agent(self, project):
        server = [sys.executable, mcp_servers.__file__, "raw", str(project.root / "ledger")]
        project.write("../agent.py", AGENT.format(command=[*GOPPI, "mcp", "--", *server]))
        project.write("tools.yaml", "tools: {charge: {tier: irreversible, preapproved: {tool_name: charge}}}")

    @pytest.mark.parametrize("runtime", ["python:agent.py:official", f"command:{sys.executable} agent.py"])
    def test_each_gateway_joins_its_own_trial_and_makes_no_real_change(self, project, runtime):
        project.write(
            "fixtures/cases.yaml",
            """
            cases:
              - {id: live, input: x, expected: {contains: live-tools}}
              - {id: stubbed, input: x, tools: {charge: {returns: pretend}}, expected: {contains: pretend}}
            """,
        )
        assert project.json("run", "--repeat", 1, "--concurrency", 2, "--runtime", runtime)["counts"]["passed"] == 2
        assert ledger(project) == []

    def test_a_listed_tool_that_is_not_called_passes_as_forbidden(self, project):
        project.write("fixtures/cases.yaml", "cases: [{id: a, expected: {trajectory: {forbidden: charge}}}]")
        assert project.json("run", "--repeat", 1, "--runtime", "python:agent.py:only_looks")["counts"]["passed"] == 1

    def test_a_gateway_whose_trial_is_unknown_lets_no_call_through(self, project):
        project.write("fixtures/cases.yaml", "cases: [{id: a, input: x, expected: {contains: none of its trials}}]")
        assert project.json("run", "--repeat", 1, "--runtime", "python:agent.py:on_a_thread")["counts"]["passed"] == 1
        assert ledger(project) == []


@pytest.mark.parametrize(
    ("options", "statuses"),
    [
        ([], ["blocked", "blocked", "blocked", "blocked", "pending"]),
        (["--name", "bank"], ["blocked", "blocked", "blocked", "ran", "ran"]),
        (["--name", "other"], ["ran", "ran", "ran", "blocked", "pending"]),
    ],
)
def test_a_name_with_a_servers_prefix_restricts_an_unnamed_server_and_never_frees_it(project, options, statuses):
    def status(pipes, tools, when=None, tool="echo"):
        project.write("tools.yaml", f"tools: {{{tools}}}")
        project.hooks(f"{{id: h, event: pre_tool_use, when: {when or '{tool_name: none}'}, decision: block}}")
        return pipes.call(tool, text=f"{tools} {when}")["result"].get("_meta", {}).get("goppi", {}).get("status", "ran")

    with piped(project, options=options) as pipes:
        assert statuses == [
            status(pipes, "mcp__bank__echo: forbidden, echo: read"),
            status(pipes, "", "{tool_name: mcp__bank__echo}"),
            status(pipes, "", "{any: [{tool_name: 'mcp__bank__*'}]}"),
            status(pipes, "", "{not: {tool_name: mcp__bank__echo}}"),
            status(pipes, "mcp__bank__confirm: read", tool="confirm"),
        ]
