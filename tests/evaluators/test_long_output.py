"""All of a long output counts."""

import sys

import pytest
from support.suites import agent, cases, counts, run_suite

from goppi.core.expectations import CommandExpectations
from goppi.core.patterns import Pattern
from goppi.evaluators import command_run

FILLER = "head -c 9000000 /dev/zero | tr '\\0' . | fold -w 9000; echo"


def execute(root, command, **expect):
    options = {"root": str(root), "cwd": str(root), "environ": {}, "timeout": 60, "path": None}
    return command_run.execute(command, CommandExpectations(**expect), **options)


@pytest.mark.parametrize("command", [f"echo UVM_ERROR; {FILLER}; {FILLER}", f"{FILLER}; echo UVM_ERROR; {FILLER}"])
def test_a_pattern_is_found_anywhere_in_a_long_log(tmp_path, command):
    assert execute(tmp_path, command, output_not_matches=[Pattern("UVM_ERROR")]).verdict == "major_fail"


def test_a_summary_of_failed_tests_counts_however_much_follows_it(tmp_path):
    assert "tests failed" in execute(tmp_path, f"echo '2 failed in 0.1s'; {FILLER}; echo '3 passed in 0.1s'").finding


def test_output_past_the_limit_is_no_pass(tmp_path, monkeypatch):
    monkeypatch.setattr(command_run, "MAX_JUDGED_BYTES", 1000)
    assert execute(tmp_path, "seq 2000", output_not_matches=[Pattern("1000")]).verdict == "not_evaluated"
    assert execute(tmp_path, "seq 2000; exit 1").verdict == "major_fail"


def test_a_hook_checks_a_note_that_is_too_large_to_store(project):
    agent(project, "(task.workdir / 'note.md').write_text('Nothing. ' * 120_000)\nreturn 'ok'")
    cases(project, "a", files={"note.md": "See [[a]]."})
    project.hooks("{id: h, event: pre_file_write, evaluators: preserve_wikilinks}")
    assert counts(run_suite(project, repeat=1)) == {"failed": 1}
    assert counts(project.json("report", "latest", "--rescore", exit_code=3)) == {"unverified": 1}


def test_an_answer_that_was_cut_for_storing_is_not_passed_on_what_is_left(project):
    agent(project, "return 'https://a.org ' + 'word ' * 200_000 + 'https://invented.org ' + 'word ' * 200_000")
    cases(project, "a", input="Read https://a.org", expected={"evaluators": "citation_check"})
    assert counts(run_suite(project, repeat=1)) == {"failed": 1}
    assert counts(project.json("report", "latest", "--rescore", exit_code=3)) == {"unverified": 1}


def test_the_start_of_a_long_answer_is_graded(project):
    project.write("../agent.py", "print('UVM_ERROR', ('.' * 999 + '\\n') * 17_000)")
    cases(project, "a", expected={"not_contains": "UVM_ERROR"})
    report = run_suite(project, runtime=f"command:{sys.executable} agent.py", repeat=1)
    assert (counts(report), report["cases"][0]["trials"][0]["code"]) == ({"failed": 1}, "not_contains")
