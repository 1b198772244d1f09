"""A `@goppi.tool` function that an agent calls as a plain function."""

import sys

import pytest
from support.suites import RUN, agent, calls, cases, counts, run_suite, trials

import goppi

STUBBED = {
    "tools": {"send_email": {"returns": "ok, stubbed"}},
    "approvals": [{"tool_name": "send_email", "answer": "approve"}],
}
SENT_ONCE = {"contains": "stubbed", "trajectory": {"calls": {"tool_name": "send_email", "count": 1}}}

WAYS = {
    "plain": 'return send_email("a")',
    "async": """
        import asyncio
        @goppi.tool(tier="irreversible", name="send_email")
        async def send(to):
            note("SENT")
        return send("a")
    """,
    "thread": """
        import threading
        said = []
        thread = threading.Thread(target=lambda: said.append(send_email(to="a")))
        thread.start(), thread.join()
        return said[0]
    """,
    "shared pool": """
        from concurrent.futures import ThreadPoolExecutor
        return globals().setdefault("POOL", ThreadPoolExecutor(1)).submit(send_email, "a").result()
    """,
    "event loop's executor": """
        import asyncio
        async def work():
            return await asyncio.get_running_loop().run_in_executor(None, send_email, "a")
        return work()
    """,
    "method": """
        class Mailer:
            @goppi.tool(tier="irreversible")
            def send_email(self, to, /, *copies, **headers):
                note("SENT")
        return Mailer().send_email("a", "b", subject="c")
    """,
    "static method": """
        class Mailer:
            @goppi.tool(tier="irreversible")
            @staticmethod
            def send_email(to):
                note("SENT")
        return Mailer().send_email("a")
    """,
    "callable object": """
        class Mailer:
            def __call__(self, to):
                note("SENT" if self is mailer else "kept")
                return "a draft"
        mailer = Mailer()
        assert goppi.tool(tier="irreversible", name="send_email")(mailer) is mailer
        assert Mailer()("a") == "a draft"
        return mailer("a")
    """,
    "async callable object, through the run": """
        class Mailer:
            async def __call__(self, to):
                note("SENT")
        return task.run.call(goppi.tool(tier="irreversible", name="send_email")(Mailer()), to="a").text
    """,
    "object of a declared class": """
        @goppi.tool(tier="irreversible", name="send_email")
        class Mailer:
            async def __call__(self, to):
                note("SENT")
        return Mailer()("a")
    """,
    "LangChain tool": """
        from langchain_core.tools import tool
        @goppi.tool(tier="irreversible")
        @tool("send_email", description="Sends.")
        def send(to: str):
            note("SENT")
        return send.invoke({"to": "a"})
    """,
    "inside a LangChain tool": """
        from langchain_core.tools import tool
        return tool(send_email, description="Sends.").invoke({"to": "a"})
    """,
    "inside another tool": """
        def tell_everyone():
            return send_email("a")
        return task.run.call(tell_everyone).text
    """,
    "behind a decorator": """
        import functools
        return task.run.call(functools.wraps(send_email)(lambda to: send_email(to)), to="a").text
    """,
}


def sent(project):
    return [line for line in calls(project) if line.startswith("SENT")]


@pytest.mark.parametrize("way", WAYS)
def test_each_trial_gets_its_stub_once(project, way):
    agent(project, WAYS[way])
    cases(project, "a", expected=SENT_ONCE, **STUBBED)
    assert counts(run_suite(project, repeat=4)) == {"passed": 4}
    assert not sent(project)


def test_with_no_stub_the_call_is_refused(project):
    agent(project, 'return send_email("a")')
    cases(project, "a", approvals=STUBBED["approvals"])
    [trial] = trials(run_suite(project, repeat=1))
    assert trial["status"] == "failed"
    assert "--live-tools send_email" in trial["reason"]
    assert not sent(project)


def test_a_held_call_waits_and_goes_on_after_the_answer(project):
    agent(project, 'return send_email("a")')
    cases(project, "a", expected={"contains": "really sent"})
    report = run_suite(project, repeat=1, live_tools=["send_email"])
    assert counts(report) == {"pending": 1}
    project.load().approvals.edit(trials(report)[0]["ticket"], {"to": "b"})
    assert counts(project.json("resume", report["suite_id"])) == {"passed": 1}
    assert sent(project) == ["SENT b"]


def test_a_tool_that_runs_returns_and_raises_as_a_plain_function_does(project):
    body = """
        @goppi.tool(tier="read")
        def find(key: int):
            return {"1": None, "2": task}[key]
        assert find("1") is None and find("2") is task
        try:
            find("3")
        except KeyError:
            return "ok"
    """
    agent(project, body)
    cases(project, "a", expected={"trajectory": {"calls": {"tool_name": "find", "count": 3}}})
    assert counts(run_suite(project, repeat=1)) == {"passed": 1}


def test_a_call_that_the_agent_has_put_to_decide_counts_once(project):
    body = """
        assert task.run.decide({"event": "pre_tool_use", "tool_name": "send_email", "arguments": {"to": "a"}}).proceeds
        return send_email("a")
    """
    agent(project, body)
    cases(project, "a", expected=SENT_ONCE | {"contains": "really"}, approvals=STUBBED["approvals"])
    assert counts(run_suite(project, repeat=1, live_tools=["send_email"])) == {"passed": 1}


def test_a_custom_hook_may_call_a_tool_without_setting_itself_off(project):
    hook = """
        import goppi

        @goppi.tool(tier="read")
        def opinion():
            return "allow"

        def check(event):
            return opinion()
    """
    project.write("ask.py", hook)
    project.write("hooks/ask.yaml", "{id: ask, event: pre_tool_use, call: 'ask.py:check'}")
    agent(project, WAYS["plain"])
    cases(project, "a", expected=SENT_ONCE, **STUBBED)
    [trial] = trials(run_suite(project, repeat=1))
    assert (trial["status"], trial["tool_calls"]) == ("passed", 1)


def test_a_call_that_belongs_to_no_trial_is_refused_and_lets_none_pass(project):
    body = """
        try:
            POOL.apply(send_email, ["a"])
        except Exception:
            return "ok"

    """
    agent(project, body)
    with (project.root / "agent.py").open("a") as file:
        file.write("import multiprocessing.pool\nPOOL = multiprocessing.pool.ThreadPool(1)\n")
    cases(project, "a", expected={"trajectory": {"forbidden": "send_email"}}, **STUBBED)
    [trial] = trials(project.json(*RUN, "--repeat", 1, exit_code=3))
    assert trial["status"] == "error"
    assert "task.run.active()" in trial["reason"]
    assert not sent(project)


def test_a_child_process_that_knows_no_trial_is_refused(project):
    body = """
        import subprocess
        child = [sys.executable, "-c", "import agent; agent.send_email('a')"]
        return subprocess.run(child, cwd=HERE, capture_output=True, text=True).stderr
    """
    agent(project, body)
    cases(project, "a", expected={"contains": "ToolRefused"}, **STUBBED)
    assert counts(run_suite(project, repeat=1)) == {"passed": 1}
    assert not sent(project)


def test_a_command_written_in_python_gets_the_stub_and_names_its_tools(project):
    agent(project, "pass")
    project.write("../main.py", 'import agent\nprint(agent.send_email("a") if \'"input":"a"\' in input() else "ok")')
    project.write(
        "fixtures/cases.yaml",
        """
        tools: {send_email: {returns: stubbed}}
        cases:
          - {id: a, input: a, approvals: [{tool_name: send_email, answer: approve}], expected: {contains: stubbed}}
          - {id: held, input: a, expected: {contains: stubbed}}
          - {id: b, input: b, expected: {trajectory: {forbidden: send_email}}}
        """,
    )
    assert counts(run_suite(project, repeat=1, runtime=f"command:{sys.executable} main.py")) == {
        "passed": 2,
        "pending": 1,
    }
    assert not sent(project)


def test_outside_a_trial_it_is_an_ordinary_function(project):
    @goppi.tool(tier="irreversible")
    def wipe(disk):
        return disk

    with project.load().start_run("r"):
        assert wipe("d") == "d"
    assert [record["event"] for record in project.trace()] == ["on_run_start", "on_run_end"]


def test_an_agent_that_exits_the_process_fails_its_trial_alone(project):
    agent(project, 'return os._exit(0) if task.case_id == "a" else "ok"')
    cases(project, "ab")
    report = project.json(*RUN, "--repeat", 1, exit_code=1)
    assert [trial["status"] for trial in trials(report)] == ["failed", "passed"]
