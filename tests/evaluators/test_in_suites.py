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
