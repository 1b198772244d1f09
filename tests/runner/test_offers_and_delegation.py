"""The own runner, with a scripted model."""

import json

import pytest

import goppi
from goppi.calls.task import Suspended, Task
from goppi.runner.agent import AgentRunner
from goppi.testing import ScriptedModel, call

TOOLS = '''
    import goppi

    @goppi.tool(tier="read", groups=["orders"])
    def find_order(order_no: str) -> str:
        """Looks an order up."""
        return f"LONG RECORD of {order_no}"

    @goppi.tool(tier="irreversible", groups=["payments"])
    def refund(amount: int) -> str:
        """Pays money back."""
        with open(goppi.current_run().root / "paid", "a") as ledger:
            print(amount, file=ledger)
        return "refunded"
'''


class Runner:
    def __init__(self, project, settings, *steps):
        project.write("tools.py", TOOLS)
        project.write("harness.yaml", settings)
        self.project, self.model, self.session = project, ScriptedModel(*steps), {}
        project.load().start_run("r")

    def answer(self, request="Help."):
        """With a new engine each time, and the session through JSON, as in another process."""
        self.harness = self.project.load()
        task = Task(
            input=request,
            prompt=request,
            case_id="c",
            trial=0,
            thread_id="r",
            workdir=self.project.root,
            run=goppi.Run(self.harness.engine, "r"),
            session=json.loads(json.dumps(self.session)),
        )
        try:
            return AgentRunner(self.harness.engine, self.model).answer(task)
        finally:
            self.session = task.session

    def offered(self, number):
        return {tool.name for tool in self.model.requests[number].tools}

    def heard(self, number):
        return self.model.requests[number].messages[-1].content

    def events(self, name):
        return [record for record in self.project.trace() if record["event"] == name]


def test_a_function_picks_the_groups_for_each_request_and_the_choice_is_traced(project):
    project.write("intent.py", "def pick(request, groups):\n    return 'payments' if '환불' in request else ['orders']")
    runner = Runner(project, "intent: intent.py:pick", call("refund", amount=1), "No.", "Yes.")
    runner.answer("Where is A1?")
    runner.answer("환불해 주세요")
    assert runner.offered(0) ^ runner.offered(2) == {"find_order", "refund"}
    assert {"find_order", "read_file"} <= runner.offered(0)
    assert "refund is not among your tools" in runner.heard(1)
    chosen = [record["detail"]["offered_groups"] for record in runner.events("pre_model_call") if "detail" in record]
    assert chosen == [["orders"], ["payments"]]


@pytest.mark.parametrize(
    ("answer", "expected"), [("Orders.", {"find_order"}), ("NONE", set()), ("Hm?", {"find_order", "refund"})]
)
def test_a_model_picks_the_groups_and_its_call_is_counted(project, answer, expected):
    runner = Runner(project, "intent: model", answer, "Done.")
    assert runner.answer() == "Done."
    assert "find_order (Looks an order up.)" in runner.heard(0)
    assert runner.offered(1) & {"find_order", "refund"} == expected
    assert len(runner.events("on_cost_update")) == 2


def test_an_unknown_group_is_an_error_that_names_the_nearest(project):
    project.write("intent.py", "def pick(request, groups):\n    return 'order'")
    with pytest.raises(goppi.UsageError, match="Did you mean 'orders'"):
        Runner(project, "intent: intent.py:pick").answer()


def subagent(**more):
    return json.dumps({"subagents": {"clerk": {"description": "Knows orders.", "tools": ["orders"], **more}}})


SPAWN = call("spawn_agent", agent_type="clerk", task="Check A1.")


def test_a_subagent_has_its_own_tools_and_its_parent_hears_only_the_summary(project):
    settings = subagent(tools=["orders", "refund"])
    runner = Runner(
        project, settings, SPAWN, call("find_order", order_no="A1"), call("refund", amount=1), "Fine.", "Done."
    )
    assert runner.answer("A private request.") == "Done."
    assert runner.offered(1) == {"find_order"}
    assert "A private request." not in str(runner.model.requests[1])
    assert "not among your tools" in runner.heard(3)
    assert runner.heard(4) == "Fine."
    assert "LONG RECORD" not in str(runner.model.requests[4])
    assert [record.get("agent_type") for record in runner.events("pre_tool_use")] == [None, "clerk", "clerk"]


def test_the_ceiling_holds_for_what_a_shell_command_does(project):
    steps = [SPAWN, call("shell", command="touch made"), call("shell", command="echo seen"), "Fine.", "Done."]
    runner = Runner(project, subagent(tools=["shell"]), *steps)
    runner.answer()
    assert ("no further than read" in runner.heard(2), "seen" in runner.heard(3)) == (True, True)
    assert not (project.root / "made").exists()


@pytest.mark.parametrize(("limit", "last_steps"), [("max_model_calls", []), ("max_tool_calls", ["third", "Fine."])])
def test_a_subagent_stops_at_its_share_and_the_parent_goes_on(project, limit, last_steps):
    project.hooks(f"{{id: budget, limits: {{{limit}: 10}}}}")
    steps = [call("find_order", order_no=step) if step != "Fine." else step for step in ["A", "B", *last_steps]]
    runner = Runner(project, subagent(budget_share=0.2), SPAWN, *steps, "Done.")
    assert runner.answer() == "Done."
    assert sum(record.get("agent_type") == "clerk" for record in runner.events("post_tool_use")) == 2
    assert any(record.get("code") == "subagent_budget" for record in project.trace())


def test_a_subagent_that_is_stuck_ends_and_the_parent_goes_on(project):
    runner = Runner(project, subagent(tools=["shell"]), SPAWN, *[call("shell", command="ls /no/such")] * 3, "Done.")
    assert runner.answer() == "Done."
    assert "failed the same way 3 times" in runner.heard(4)


def test_a_subagent_waits_for_approval_and_goes_on_where_it_was(project):
    settings = subagent(tools=["payments"], max_tier="irreversible")
    runner = Runner(project, settings, SPAWN, call("refund", amount=7), "Paid.", "Done.")
    with pytest.raises(Suspended) as waiting:
        runner.answer()
    runner.harness.approvals.approve(waiting.value.ticket)
    assert runner.answer() == "Done."
    assert (project.root / "paid").read_text() == "7\n"
    assert (len(runner.events("on_agent_start")), runner.harness.engine.state("r").spent.tool_calls) == (1, 2)


def test_a_hook_sends_a_summary_back(project):
    project.write("evaluators/cites.yaml", "{id: cites, type: rule, rules: [{contains: A1}]}")
    project.hooks("{id: cited, event: on_agent_stop, evaluators: [cites], decision: rewrite}")
    runner = Runner(project, subagent(), SPAWN, "Fine.", "A1 is fine.", "Done.")
    runner.answer()
    assert runner.heard(3) == "A1 is fine."


def test_a_misspelt_tool_of_a_subagent_is_an_error(project):
    with pytest.raises(goppi.ConfigError, match=r"harness.yaml:1: .*Did you mean 'orders'"):
        Runner(project, subagent(tools=["ordres"])).answer()
