RUN = ("run", "--runtime", "command:echo ok", "--repeat", 1)


def test_a_refused_suite_still_prints_json(project):
    project.write("fixtures/f.yaml", "cases: [{id: a, input: x, expected: {contains: ok}}]")
    project.write("hooks/h.yaml", "{id: frozen, event: before_suite, decision: block, reason: Not today.}")
    assert "Not today." in project.json(*RUN, exit_code=1)["error"]


def test_a_misspelt_skill_is_named_before_the_trials(project):
    project.write("skills/refunds/SKILL.md", "# refunds")
    project.write("fixtures/f.yaml", "{skill_id: refund, cases: [{id: a, input: x, expected: {contains: ok}}]}")
    assert "Did you mean 'refunds'?" in project.goppi(*RUN).stderr
