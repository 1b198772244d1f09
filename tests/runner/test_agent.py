"""The own loop, on a scripted model with real tools and files."""

import json

import pytest

from goppi.calls.run import Run
from goppi.calls.task import Suspended, Task
from goppi.core.records import ScriptedAnswer, TrialTerms
from goppi.runner.agent import AgentRunner
from goppi.testing import ScriptedModel, call

TOOLS = """
    import goppi

    @goppi.tool(tier="irreversible")
    def send_email(to: str) -> str:
        '''Send an email.'''
        with open(goppi.current_run().engine.policy.root / "outbox", "a") as outbox:
            print(to, file=outbox)
        return "sent"

    @goppi.tool(tier="forbidden")
    def drop_all() -> None: ...
"""


class Bench:
    def __init__(self, project, workdir):
        self.project, self.workdir, self.session, self.requests = project, workdir, {}, []
        project.write("tools.py", TOOLS)
        workdir.mkdir()

    def answer(self, *steps, **terms):
        """Each answer comes from a newly loaded harness, as it would in a new process."""
        engine = self.project.load().engine
        trial = TrialTerms(suite_id="s", case_id="c", trial=0, **terms)
        run = Run.start(engine, run_id="r", root=self.workdir, trial=trial)
        task = Task(input="go", prompt="go", case_id="c", trial=0, thread_id="r", workdir=self.workdir, run=run)
        task.session = self.session
        model = ScriptedModel(*steps)
        request = model.request
        model.request = lambda asked: self.requests.append(asked) or request(asked)
        try:
            return AgentRunner(engine, model).answer(task)
        finally:
            self.session = json.loads(json.dumps(task.session))

    def results(self):
        return [message.content for message in self.requests[-1].messages if message.role == "tool"]

    def outbox(self):
        path = self.project.root / "outbox"
        return path.read_text().split() if path.exists() else []


@pytest.fixture
def bench(project, tmp_path):
    return Bench(project, tmp_path / "goppi-trial-ours")


def test_an_edit_does_not_take_one_crlf_for_a_blank_line(bench):
    (bench.workdir / "a.txt").write_bytes(b"a\r\nb, a\r\n\r\nb")
    bench.answer(call("edit_file", path="a.txt", old_string="a\n\nb", new_string="c"), "done")
    assert (bench.workdir / "a.txt").read_bytes() == b"a\r\nb, c"


def test_the_file_tools_work_in_the_work_directory_and_nowhere_else(bench, tmp_path):
    (tmp_path / "outside.txt").write_text("private")
    (bench.workdir / "crlf.txt").write_bytes(b"\xef\xbb\xbfone\r\ntwo\r\nthree\n")
    answer = bench.answer(
        call("write_file", path="a/노트.md", content="첫 줄\n둘째 줄"),
        call("edit_file", path="crlf.txt", old_string="one\ntwo", new_string="1\n2"),
        call("search_files", pattern="둘째"),
        call("read_file", path="a/노트.txt"),
        call("read_file", path="../outside.txt"),
        "done",
    )
    assert answer == "done"
    assert (bench.workdir / "crlf.txt").read_bytes() == b"\xef\xbb\xbf1\r\n2\r\nthree\n"
    _, _, found, guessed, outside = bench.results()
    assert found == "a/노트.md:2: 둘째 줄"
    assert "a/노트.md" in guessed
    assert "outside the work directory" in outside


def test_the_shell_gets_a_scratch_home_and_only_named_variables(bench, monkeypatch, scratch_home):
    monkeypatch.setenv("NAMED", "yes")
    monkeypatch.setenv("UNNAMED", "leak")
    bench.project.write("harness.yaml", "shell_env: [NAMED]")
    bench.answer(call("shell", command="env; exit 3"), "done")
    (output,) = bench.results()
    assert output.startswith("Exit code 3")
    assert "NAMED=yes" in output
    assert "leak" not in output
    assert str(scratch_home) not in output


def test_a_forbidden_tool_is_not_offered_and_is_refused(bench):
    bench.answer(call("drop_all"), call("send_emial", to="a"), "done")
    offered = {tool.name for tool in bench.requests[0].tools}
    assert ("send_email" in offered, "drop_all" in offered) == (True, False)
    assert "forbidden" in bench.results()[0]
    assert "Did you mean 'send_email'" in bench.results()[1]


def test_a_suspended_turn_goes_on_with_no_earlier_side_effect_repeated(bench):
    calls = [call("shell", command="echo once >> log"), call("send_email", to="a")]
    with pytest.raises(Suspended) as waiting:
        bench.answer(calls, live_tools=["send_email"])
    bench.project.load().approvals.edit(waiting.value.ticket, {"to": "b"})
    assert bench.answer("done") == "done"
    assert (bench.outbox(), (bench.workdir / "log").read_text()) == (["b"], "once\n")


def test_a_persons_answer_resumes_the_run(bench):
    with pytest.raises(Suspended) as waiting:
        bench.answer(call("ask_person", question="Which region?"))
    bench.project.goppi("approvals", "answer", waiting.value.ticket, "서울")
    bench.answer("done")
    assert "서울" in bench.results()[0]


@pytest.mark.parametrize(
    ("terms", "result", "sent"),
    [
        ({}, "--live-tools send_email", []),
        ({"stubs": {"send_email": {"returns": {"token": "stub-123456789"}}}}, "stub-123456789", []),
        ({"stubs": {"send_email": {"raises": "mailbox full"}}}, "mailbox full", []),
        ({"live_tools": ["send_email"]}, "sent", ["a"]),
    ],
)
def test_a_scripted_approval_never_causes_a_real_side_effect_by_itself(bench, terms, result, sent):
    bench.answer(call("send_email", to="a"), "done", approvals=[ScriptedAnswer("send_email", "approve")], **terms)
    assert result in bench.results()[0]
    assert bench.outbox() == sent
    trace = bench.project.trace()
    assert [record["scripted"] for record in trace if record["event"] == "on_approval"] == [True]
    assert "stub-123456789" not in str(trace)


def test_a_trial_cannot_read_fixtures_or_other_trials(bench, tmp_path):
    fixture = bench.project.write("fixtures/a.yaml", "cases: [{id: the_answer}]")
    (tmp_path / "goppi-trial-other").mkdir()
    (tmp_path / "goppi-trial-other/a").write_text("the_answer")
    peeks = [call("shell", command=f"cat ../{folder}/a") for folder in ("goppi-trial-other", "*")]
    bench.answer(call("shell", command=f"cat {fixture}"), *peeks, "done")
    assert ["off limits" in result for result in bench.results()] == [True, True, True]


def test_a_budget_stop_ends_the_turn_with_no_further_model_call(bench):
    bench.project.hooks("{id: b, limits: {max_model_calls: 2}}")
    assert "budget of 2 model calls" in bench.answer(call("search_files"), call("shell", command="date"))
    assert len(bench.requests) == 2
