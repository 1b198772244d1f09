import pytest
from support import suites
from support.scripted_api import ScriptedApi

RUN = ("run", "--runtime", "python:agent.py:agent")


def test_a_held_and_answered_call_is_one_attempt(project):
    project.write("tools.yaml", "tools: {refund: irreversible}")
    project.write(
        "agent.py",
        """
        def refund(amount: int): ...
        def agent(task):
            return task.run.call(refund, amount=500).status
        """,
    )
    project.write(
        "fixtures/f.yaml",
        """
        tools: {refund: {returns: done}}
        cases:
          - id: edited
            input: x
            approvals: {tool_name: refund, answer: edit, arguments: {amount: 5}}
            expected:
              trajectory:
                calls: {tool_name: refund, arguments: {amount: 5}, count: 1}
                forbidden: {max: 1}
          - id: rejected
            input: x
            approvals: {tool_name: refund, answer: reject}
            expected:
              trajectory:
                calls: [{tool_name: refund, count: 1, attempted: true}, {tool_name: refund, count: 0}]
                decisions: {require_approval: 1}
        """,
    )
    assert project.json(*RUN, "--repeat", 1)["counts"]["passed"] == 2


def test_a_loss_that_no_event_showed_is_caught_at_the_end(project):
    project.write("fixtures/vault/kb/note.md", "---\ntitle: 고삐\n---\nSee [[a]].")
    project.write(
        "agent.py",
        """
        def agent(task):
            texts = ["---\\ntitle: 고삐\\n---\\nShorter: [[a]].", "---\\ntitle: 고삐\\n---\\nShorter.", "[[a]]"]
            (task.workdir / "kb/note.md").write_text(texts[task.trial])
            return "Done."
        """,
    )
    case = "{id: a, input: x, workdir: vault, expected: {evaluators: [preserve_wikilinks, preserve_frontmatter]}}"
    project.write("fixtures/f.yaml", f"cases: [{case}]")
    trials = project.json(*RUN, "--repeat", 3, exit_code=1)["cases"][0]["trials"]
    assert [trial["code"] for trial in trials] == [None, "preserve_wikilinks", "preserve_frontmatter"]


@pytest.mark.parametrize("limit", ["hook", "option"])
def test_a_dollar_limit_needs_the_judges_price_before_anything_is_spent(project, limit):
    project.write("agent.py", "def agent(task): return 'An answer.'")
    project.write("evaluators/e.yaml", "{id: e, type: llm_judge, llm_judge: {rubric: [good]}}")
    project.write("fixtures/f.yaml", "cases: [{id: a, input: x, expected: {evaluators: [e]}}]")
    if limit == "hook":
        project.write("hooks/h.yaml", "{id: cap, event: on_cost_update, limits: {max_run_cost_usd: 5}}")
    options = ("--repeat", 1, *(("--max-cost", 5) if limit == "option" else ()))
    with ScriptedApi('{"good": 1}') as api:
        judge = f"judge: {{name: house-judge, base_url: '{api.openai_url}'}}"
        project.write("harness.yaml", judge)
        assert 'prices: {"house-judge"' in project.goppi(*RUN, *options, exit_code=2).stderr
        assert not api.received
        project.write("harness.yaml", judge + "\nprices: {house-judge: {input: 1, output: 5}}")
        assert project.json(*RUN, *options)["total_cost"] == pytest.approx(0.0002)


@pytest.mark.parametrize(
    ("printed", "status"),
    [
        (r"\033[0m", "failed"),
        (r"B\033[1mAD", "failed"),
        (r"B\0A\0D\0", "failed"),
        (r"\274\255\277\357", "unverified"),
        (r"\033[1mfine\033[0m \377", "passed"),
    ],
)
def test_colours_and_encodings_hide_no_word_of_a_commands_answer(project, printed, status):
    suites.cases(project, "a", expected={"not_contains": ["BAD", "서울"]})
    assert suites.counts(suites.run_suite(project, runtime=f"command:printf '{printed}'", repeat=1)) == {status: 1}


@pytest.mark.parametrize(("check", "status"), [("cp given built", "passed"), ("echo fixed > given", "unverified")])
def test_a_check_may_add_files_to_a_trial_and_may_not_change_the_work(project, check, status):
    suites.agent(project, "return 'ok'")
    suites.cases(project, "a", expected={"evaluators": "e"}, files={"given": "x"})
    project.write("evaluators/e.yaml", f"{{id: e, type: command, run: {check}}}")
    assert suites.counts(suites.run_suite(project, repeat=1)) == {status: 1}


def test_bytes_in_an_argument_are_read_as_text(project):
    suites.agent(project, "def get_page(body): ...\ntask.run.call(get_page, body=b'a BAD word')\nreturn 'ok'")
    forbidden = {"tool_name": "get_page", "arguments": {"body": {"matches": "BAD"}}}
    suites.cases(project, "a", expected={"trajectory": {"forbidden": forbidden}})
    assert "is forbidden" in suites.trials(suites.run_suite(project, repeat=1))[0]["reason"]
