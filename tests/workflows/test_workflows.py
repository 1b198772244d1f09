import json
import re
import signal
import subprocess
import sys

import pytest
from support.projects import GOPPI
from support.waiting import wait_for_end, wait_until

from goppi.core.errors import UsageError
from goppi.workflows.loading import workflow_problems
from goppi.workflows.running import resume_workflow, run_workflow

SCHEMA = {"type": "object", "required": ["width"], "properties": {"width": {"type": "integer"}}}
GOOD, DRIFTED = '{"version": 2, "width": 4}', '{"version": 2, "bit_width": 4}'


def define(project, *steps):
    project.write("../contract.json", json.dumps(SCHEMA))
    project.write("workflows/w.yaml", json.dumps({"id": "w", "steps": steps}, indent=1, ensure_ascii=False))
    return project.load().engine


def step(name, command="true", **keys):
    return {"id": name, "run": f"echo {name} >> ../ran; {command}", **keys}


def producer(command="cp source.txt spec.json", **keys):
    outputs = [{"path": "spec.json", "schema": "contract.json", "version": 2}]
    return step("make", command, outputs=outputs, **keys)


CONSUMER = step("use", inputs=["spec.json"], needs=["make"])


def ran(project):
    path = project.root.parent / "ran"
    names = path.read_text().split() if path.exists() else []
    path.unlink(missing_ok=True)
    return names


def test_steps_run_in_dependency_order_and_leave_receipts(project):
    project.write("../source.txt", GOOD)
    define(project, step("last", needs=["use"]), step("use", inputs=["spec.json"]), producer())
    status = project.json("workflow", "run", "w")
    assert (status["status"], ran(project)) == ("passed", ["make", "use", "last"])
    assert status["steps"][0]["checks"][0]["evidence"]["exit_code"] == 0


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (DRIFTED, "'width' is required and missing. Was it renamed to 'bit_width'?"),
        ('{"version": 2, "width": "4"}', "'width'"),
        ('{"version": 1, "width": 4}', "'version' is 1; it must be 2"),
        ('{"width": 4}', "'version' is missing"),
        ('{"version": 2,', "not valid JSON"),
        ("", "empty"),
    ],
)
def test_drift_stops_the_workflow_before_the_next_step(project, content, said):
    project.write("../source.txt", content)
    status = run_workflow(define(project, producer(), CONSUMER), "w")
    assert (status.exit_code, status.code, ran(project)) == (1, "schema_drift", ["make"])
    assert [each.status for each in status.steps] == ["failed", "not_run"]
    assert said in status.reason


def test_a_leftover_output_does_not_count(project):
    project.write("../spec.json", GOOD)
    status = run_workflow(define(project, producer("true"), CONSUMER), "w")
    assert (status.status, ran(project)) == ("failed", ["make"])
    assert "left over" in status.reason


def test_a_missing_input_of_a_late_step_is_found_before_anything_runs(project):
    project.write("../data/vectors.txt", "")
    engine = define(project, step("first"), step("second", needs=["first"], inputs=["vectors.txt"]))
    status = run_workflow(engine, "w")
    assert (status.code, status.stop_report.condition, ran(project)) == ("missing_input", "missing_input", [])
    assert "data/vectors.txt" in status.reason
    project.write("../vectors.txt", "")
    assert (resume_workflow(engine, status.run_id).status, ran(project)) == ("passed", ["first", "second"])


def test_a_retry_gets_the_error_and_is_bounded(project):
    project.write("../source.txt", DRIFTED)
    mending = f"""cp source.txt spec.json; case "$GOPPI_FEEDBACK" in *bit_width*) echo '{GOOD}' > spec.json;; esac"""
    assert run_workflow(define(project, producer(mending, on_failure="retry"), CONSUMER), "w").status == "passed"
    assert ran(project) == ["make", "make", "use"]
    assert run_workflow(define(project, producer(on_failure="retry", max_attempts=3), CONSUMER), "w").status == "failed"
    assert ran(project) == ["make"] * 3


def test_restore_brings_back_the_last_good_outputs_even_after_a_kill(project):
    engine = define(project, producer("cp source.txt spec.json; . ./then.txt", on_failure="restore"), CONSUMER)
    spec = project.root / "spec.json"
    project.write("../then.txt", "")
    project.write("../source.txt", DRIFTED)
    assert (run_workflow(engine, "w").status, spec.exists()) == ("failed", False)
    project.write("../source.txt", GOOD)
    assert run_workflow(engine, "w").status == "passed"

    project.write("../source.txt", '{"version": 2, "width": 999}')
    project.write("../then.txt", "kill -9 $(ps -o ppid= $PPID); sleep 600")  # The parent is a keeper.
    project.goppi("workflow", "run", "w", exit_code=-signal.SIGKILL)
    project.write("../then.txt", "false")
    status = run_workflow(engine, "w")
    assert (status.code, spec.read_text()) == ("step_failed", GOOD)
    assert "999" in (project.root / status.reason.rpartition(" in ")[2] / "spec.json").read_text()


def test_asking_waits_for_a_person_whose_approval_passes_only_mended_outputs(project):
    project.write("../source.txt", DRIFTED)
    engine = define(project, producer(on_failure="ask"), CONSUMER)
    first = run_workflow(engine, "w")
    assert (first.status, first.exit_code) == ("pending", 3)
    assert resume_workflow(engine, first.run_id).ticket == first.ticket
    project.load().approvals.approve(first.ticket)
    second = resume_workflow(engine, first.run_id)
    assert (second.status, ran(project)) == ("pending", ["make", "make"])
    project.write("../spec.json", GOOD)
    project.load().approvals.approve(second.ticket)
    assert (resume_workflow(engine, first.run_id).status, ran(project)) == ("passed", ["use"])

    third = run_workflow(engine, "w")
    project.load().approvals.reject(third.ticket, reason="give up")
    assert resume_workflow(engine, third.run_id).code == "rejected"


@pytest.mark.parametrize(("event", "before"), [("pre_step", []), ("post_step", ["only"])])
def test_a_hook_can_hold_a_step_which_then_runs_once(project, event, before):
    project.hooks(f"id: review\nevent: {event}\ndecision: require_approval")
    engine = define(project, step("only"))
    held = run_workflow(engine, "w")
    assert (held.status, ran(project)) == ("pending", before)
    project.load().approvals.approve(held.ticket)
    assert (resume_workflow(engine, held.run_id).status, before + ran(project)) == ("passed", ["only"])


def test_a_resume_redoes_only_steps_whose_inputs_changed(project):
    project.write("../source.txt", GOOD)
    project.write("../notes.txt", "")
    steps = [producer(inputs=["source.txt", "notes.txt"]), CONSUMER, step("sign", "test -f signed", needs=["use"])]
    engine = define(project, *steps)
    run_id = run_workflow(engine, "w").run_id
    for change, redone in [
        (lambda: None, ["make", "use", "sign", "sign"]),  # The first run, and then the resume.
        (lambda: project.write("../signed", ""), ["sign"]),
        (lambda: project.write("../source.txt", GOOD), []),
        (lambda: project.write("../notes.txt", "the output stays the same"), ["make"]),
        (lambda: project.write("../source.txt", GOOD.replace("4", "8")), ["make", "use", "sign"]),
        (lambda: project.write("../spec.json", GOOD), ["use", "sign"]),
        (lambda: project.write("../spec.json", DRIFTED), ["make", "use", "sign"]),
    ]:
        change()
        status = resume_workflow(engine, run_id)
        assert ran(project) == redone
    assert project.json("resume", run_id)["status"] == status.status == "passed"
    assert all(each["reused"] for each in project.json("workflow", "status", run_id)["steps"])


def test_a_step_with_no_result_is_unverified_until_it_passes(project):
    slow, following = step("slow", "test -f quick || sleep 30"), step("next", needs=["slow"])
    status = run_workflow(define(project, slow | {"timeout": 0.1}, following), "w")
    assert (status.status, status.exit_code, "next" in ran(project)) == ("unverified", 3, False)
    project.write("../quick", "")
    assert resume_workflow(define(project, slow, following), status.run_id).status == "passed"


def test_a_replay_does_not_take_a_failed_step_for_one_that_is_now_allowed(project):
    run_workflow(define(project, step("broken", "false")), "w")
    replayed = project.json("replay")
    assert (replayed["runs"][0]["looser"], replayed["hooks"]) == (0, {})


def test_a_steps_evaluators_judge_its_outputs(project):
    project.write("../source.txt", GOOD)
    project.write("evaluators/e.yaml", "{id: wide, type: rule, rules: [{contains: '64'}]}")
    status = run_workflow(define(project, producer(evaluators=["wide"]), CONSUMER), "w")
    assert (status.status, ran(project)) == ("failed", ["make"])
    assert "wide" in status.reason


def test_one_workflow_does_not_run_twice_at_once(project):
    engine = define(project, step("wait", "touch started; until test -f go; do sleep 0.02; done", timeout=30))
    with subprocess.Popen([*GOPPI, "workflow", "run", "w"], cwd=project.root, stdout=subprocess.DEVNULL) as first:
        wait_until((project.root / "started").exists)
        with pytest.raises(UsageError, match="running already"):
            run_workflow(engine, "w")
        project.write("../go", "")
    assert first.returncode == 0


@pytest.mark.parametrize(
    ("steps", "said"),
    [
        ([step("a", needs=["b"]), step("b", needs=["a"])], "cycle: . needs . needs ."),
        ([step("make"), step("b", needs=["mkae"])], "no step 'mkae'. Did you mean 'make'"),
        ([step("a"), step("a")], "duplicate step"),
        ([step("a", inputs=[{"path": "x", "schema": "https://example.com/s.json"}])], "remote"),
        ([step("a", inputs=[{"path": "x", "schema": {"$ref": "https://example.com/s.json"}}])], "never fetched"),
        ([step("a", inputs=[{"path": "x", "schema": {"type": "text"}}])], "not valid"),
        ([step("a", outputs=["../elsewhere"])], "inside the project"),
        ([step("a"), {"id": "b", "skill": "absent"}], "no skill 'absent'"),
        ([step("a"), {"id": "b", "prompt": "Go."}], "No model is set"),
    ],
)
def test_a_workflow_that_cannot_work_is_refused_before_any_step(project, steps, said):
    with pytest.raises(UsageError, match=said):
        run_workflow(define(project, *steps), "w")
    assert ran(project) == []


def optional(schema):
    return {"anyOf": [schema, {"type": "null"}]}


def fields(**properties):
    return {"type": "object", "required": list(properties), "properties": properties}


@pytest.mark.parametrize(
    ("given", "wanted", "severity", "said"),
    [
        (fields(bit_width={}), fields(width={}), "error", "Was it renamed to 'bit_width'?"),
        ({"type": "object", "properties": {"width": {}}}, fields(width={}), "error", "may leave out"),
        (
            fields(a={"items": fields(b={"type": "number"})}),
            fields(a={"items": fields(b={"type": "integer"})}),
            "error",
            "'a[].b' is number",
        ),
        (
            fields(a={"$ref": "#/$defs/m"}) | {"$defs": {"m": {"enum": ["x", "y"]}}},
            fields(a={"enum": ["x"]}),
            "error",
            "may be y",
        ),
        (fields(version={"const": 1}), fields(version={"const": 2}), "error", "'version'"),
        (
            fields(a={"type": "integer"}),
            fields(a={"type": "number", "minimum": 1}),
            "note",
            "not checked until it runs: minimum of 'a'",
        ),
        (fields(a={"$ref": "#"}, b={}), fields(a={"$ref": "#"}), None, ""),
        (fields(a=optional({"type": "string"})), fields(a={"type": "string"}), "error", "string or null"),
        (fields(a={"enum": ["x", None]}), fields(a=optional({"enum": ["x", "y"]})), None, ""),
        (fields(a=fields(b={})), fields(a=optional(fields(c={}) | {"type": "object"})), "error", "requires 'a.c'"),
        (fields(a={}), {"allOf": [fields(a={}), fields(b={})]}, "error", "requires 'b'"),
        ({"allOf": [fields(a={}), fields(b={})]}, fields(a={}, b={}), None, ""),
        (fields(a={}), {"anyOf": [fields(a={}), fields(b={})]}, "note", "anyOf of the document"),
        ({"allOf": [{"$ref": "#/$defs/a"}], "$defs": {"a": fields(a={"allOf": [{"$ref": "#"}]})}}, {}, None, ""),
    ],
)
def test_contracts_are_compared_before_anything_runs(project, given, wanted, severity, said):
    steps = (
        step("a", outputs=[{"path": "x.json", "schema": given}]),
        step("b", inputs=[{"path": "x.json", "schema": wanted}]),
    )
    problems = workflow_problems(define(project, *steps))
    assert [problem.severity for problem in problems] == [severity] * bool(severity)
    assert all(said in problem.message for problem in problems)


def test_goppi_check_reports_a_version_mismatch_at_its_line(project):
    define(project, producer(), step("use", inputs=[{"path": "spec.json", "version": 3}]))
    assert "w.yaml:19: error: schema_drift: spec.json" in project.goppi("check", exit_code=2).stderr


def test_validate_is_the_same_gate_for_scripts(project):
    project.write("../contract.json", json.dumps(SCHEMA))
    project.write("../good.yaml", "").write_bytes("\ufeffversion: 2\r\nwidth: 4\r\n이름: 값\r\n".encode())
    project.write("../rows.jsonl", f"{GOOD}\n\n{DRIFTED}\n{{broken\n")
    gate = ("validate", "--schema", "contract.json", "--version", "2")
    assert project.json(*gate, "good.yaml")["valid"]
    errors = project.json(*gate, "rows.jsonl", exit_code=1)["errors"]
    assert [(each["line"], each["renamed_to"]) for each in errors] == [(3, "bit_width"), (4, None)]
    assert project.json(*gate, "absent.json", exit_code=1)["code"] == "missing_input"
    project.goppi("validate", "--schema", "absent.json", "good.yaml", exit_code=2)


def test_result_md_lists_the_steps_that_never_ran(project):
    engine = define(project, step("lint", "false"), step("simulate", needs=["lint"]))
    status = run_workflow(engine, "w")
    assert b"simulate (workflow): **never ran**" in engine.store.read_file(status.run_id, "result.md")


@pytest.mark.parametrize(
    ("document", "renamed_to"),
    [({"frequency": 1}, "frequency"), ({"note": "", "clockFreq": 1}, "clockFreq"), ({"note": "", "by": ""}, None)],
)
def test_a_rename_is_suggested_without_similar_spelling(project, document, renamed_to):
    project.write("../schema.json", json.dumps({"required": ["clock_mhz"]}))
    project.write("../spec.json", json.dumps(document))
    (error,) = project.json("validate", "--schema", "schema.json", "spec.json", exit_code=1)["errors"]
    assert error["renamed_to"] == renamed_to


def test_a_resume_keeps_no_pass_that_a_changed_schema_or_evaluator_has_voided(project):
    project.write("../source.txt", GOOD)
    project.write("../wanted.json", "{}")
    project.write("evaluators/e.yaml", "{id: e, type: rule, rules: [contains: width]}")
    steps = producer(evaluators=["e"]), step("use", inputs=[{"path": "spec.json", "schema": "wanted.json"}])
    run_id = run_workflow(define(project, *steps), "w").run_id
    project.write("../wanted.json", '{"required": ["depth"]}')
    assert resume_workflow(define(project, *steps), run_id).code == "schema_drift"
    project.write("../wanted.json", "{}")
    project.write("evaluators/e.yaml", "{id: e, type: rule, rules: [contains: depth]}")
    assert resume_workflow(define(project, *steps), run_id).code == "check_failed"


def test_an_interrupted_workflow_ends_its_step_and_says_how_to_go_on(project):
    define(project, step("first"), step("wait", "test -f go || { echo $$ > new; mv new pid; exec sleep 60; }"))
    command = [*GOPPI, "workflow", "run", "w"]
    with subprocess.Popen(command, cwd=project.root, stdout=subprocess.PIPE, text=True) as workflow:
        wait_until((project.root / "pid").exists)
        workflow.terminate()
        said = workflow.stdout.read()
    assert workflow.returncode == 3
    wait_for_end(int((project.root / "pid").read_text()))
    project.write("../go", "")
    project.goppi("resume", re.search(r"goppi resume ([\w-]+)", said)[1])
    assert ran(project) == ["first", "wait", "wait"]


def test_a_resume_does_not_keep_an_output_that_another_run_has_replaced(project):
    engine = define(project, step("copy", "cp in out", inputs=["in"], outputs=["out"]))
    project.write("../in", "first")
    run_id = run_workflow(engine, "w").run_id
    project.write("../in", "second")
    run_workflow(engine, "w")
    project.write("../in", "first")
    assert resume_workflow(engine, run_id).status == "passed"
    assert (project.root / "out").read_text() == "first"


def test_steps_that_write_one_file_are_redone_in_their_order(project):
    first, second = step("a", "cp in f", inputs=["in"], outputs=["f"]), step("b", "echo b >> f", outputs=["f"])
    engine = define(project, first, second, step("c", "grep b f", inputs=["f"]))
    project.write("../in", "1\n")
    run_id = run_workflow(engine, "w").run_id
    project.write("../in", "2\n")
    assert resume_workflow(engine, run_id).status == "passed"
    assert ran(project) == [*"abc", *"abc"]


def test_a_resume_runs_the_tests_again_after_a_change_to_a_file_that_no_step_declares(project):
    project.write("../app.py", "WIDTH = 4")
    project.write(
        "../test_app.py", "import unittest, app\nclass T(unittest.TestCase):\n  def test(self): assert app.WIDTH == 4"
    )
    tests = step("test", f"{sys.executable} -B -m unittest")
    deploy = step("deploy", "date > deployed.txt", needs=["test"])
    engine = define(project, tests, deploy, step("sign", "test -f ../signed", needs=["deploy"]))
    run_id = run_workflow(engine, "w").run_id
    assert ran(project) == ["test", "deploy", "sign"]
    for change, redone, status in [
        (lambda: None, ["sign"], "failed"),
        (lambda: project.write("../app.py", "WIDTH = 2 + 2"), ["test", "sign"], "failed"),
        (lambda: (project.root.parent / "signed").touch(), ["sign"], "passed"),
        (lambda: project.write("../app.py", "WIDTH = 5"), ["test"], "failed"),
        (lambda: None, ["test"], "failed"),
    ]:
        change()
        assert (resume_workflow(engine, run_id).status, ran(project)) == (status, redone)
