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
