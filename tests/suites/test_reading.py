from support.suites import agent, cases, run_suite, trials

from goppi.suites.reading import list_suites, load_report


def stored_files(engine):
    files = (path for path in engine.policy.runs.rglob("*") if path.is_file() and path.parent.name != "locks")
    return {path: path.read_bytes() for path in files}


def reviewed_suite(project, body='return "ok"'):
    agent(project, body)
    project.write("evaluators/e.yaml", "{id: editor, type: human}")
    cases(project, "a", expected={"evaluators": "editor"})
    return run_suite(project, repeat=2, concurrency=1)


def test_a_verdict_is_there_before_anyone_reads(project):
    report, harness = reviewed_suite(project), project.load()
    harness.approvals.approve(trials(report)[0]["ticket"])
    before = stored_files(engine := harness.engine)
    for read in (load_report(engine, report["suite_id"]), *list_suites(engine)):
        assert (read.counts["passed"], read.counts["pending"]) == (1, 1)
    assert stored_files(engine) == before


def test_a_verdict_given_while_the_suite_runs_is_in_its_report(project):
    body = """
    approvals = goppi.Harness.load(HERE / "agent-harness").approvals
    for ticket in approvals.list():
        approvals.approve(ticket.id)
    return "ok"
    """
    assert [trial["status"] for trial in trials(reviewed_suite(project, body))] == ["passed", "pending"]


def test_a_crashed_suite_shows_its_lost_cost_and_is_left_as_it_is(project):
    agent(project, 'spend(task, 0.25); return "ok"')
    cases(project, "a")
    report, engine = run_suite(project, repeat=1), project.load().engine
    (journal,) = (path for path in stored_files(engine) if path.stem == report["suite_id"])
    journal.write_bytes(journal.read_bytes().splitlines(keepends=True)[0])
    next(engine.policy.runs.rglob("eval.json")).unlink()
    before = stored_files(engine)
    read = load_report(engine, report["suite_id"])
    assert (read.cases[0].trials[0].code, read.known_cost) == ("interrupted", 0.25)
    assert stored_files(engine) == before
