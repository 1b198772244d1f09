"""Who wrote sources.json decides what it proves. The calls go through the engine, which works out their effects."""

import json
import subprocess
import sys
from datetime import date

import pytest
from support.suites import agent as python_agent
from support.suites import cases, run_suite, trials

OURS, FOUND, INVENTED = "https://ours.org/a", "https://found.org/b", "https://invented.org/c"
TODAY = date.today().isoformat()


@pytest.fixture
def agent(project):
    harness = project.hooks("{id: h, event: pre_response, evaluators: [citation_check, source_freshness_check]}")

    class Agent:
        def call(self, tool, result="ok", leaves=None, runs=None, status="ok", **arguments):
            event = {"run_id": "r", "tool_name": tool, "arguments": arguments, "cwd": str(project.root)}
            assert harness.decide({"event": "pre_tool_use", **event}).proceeds
            for name, text in (leaves or {}).items():
                project.write(f"../{name}", text)
            if runs:
                subprocess.run([sys.executable, "-c", runs], cwd=project.root, check=True)
            harness.decide({"event": "post_tool_use", **event, "status": status, "result": result})

        def hear(self, prompt):
            harness.decide({"event": "on_user_prompt", "run_id": "r", "prompt": prompt})

        def write(self, name, data):
            self.call("write_file", leaves={name: json.dumps(data)}, path=name, content=json.dumps(data))

        def verdicts(self, response):
            harness.decide({"event": "pre_response", "run_id": "r", "response": response})
            return project.trace()[-1]["facts"]["verdicts"]["h"]

        def origins(self, response):
            return list(self.verdicts(response)[0]["evidence"]["sources"].values())

    return Agent()


@pytest.mark.parametrize("name", ["sources.json", "out/sources.json"])
def test_a_list_that_the_agent_wrote_vouches_for_nothing(agent, name):
    agent.call("web_fetch", "A page.", url=FOUND)
    agent.write(name, [{"id": "S1", "url": FOUND}, {"id": "S2", "url": INVENTED}, {"title": "An Invented Book"}])
    assert agent.origins("A [S1], B [S2].\n\nSources:\n- An Invented Book") == ["unknown", "retrieved", "unknown"]
    assert agent.verdicts("A [S1].")[0]["verdict"] == "pass"
    assert agent.verdicts("B [S2].")[0]["verdict"] == "major_fail"


@pytest.mark.parametrize("tool", ["edit_file", "shell"])
def test_the_projects_entries_still_count_after_the_agent_has_added_one(project, agent, tool):
    project.write("../sources.json", json.dumps([OURS]))
    leaves = {"sources.json": json.dumps([OURS, INVENTED])}
    if tool == "shell":
        agent.call(tool, leaves=leaves, command=f'python3 -c \'add("sources.json", "{INVENTED}")\'')
    else:
        agent.call(tool, leaves=leaves, path="sources.json", old_text="]", new_text=f', "{INVENTED}"]')
    assert agent.origins(f"{OURS} {INVENTED}") == ["listed", "unknown"]
    agent.call("read_file", leaves["sources.json"], path="sources.json")
    assert agent.origins(f"{OURS} {INVENTED}") == ["listed", "unknown"]


def test_looking_an_address_up_in_the_list_is_no_edit(project, agent):
    project.write("../sources.json", json.dumps([OURS]))
    agent.call("shell", OURS, command=f"grep -o {OURS} sources.json")
    assert agent.origins(OURS) == ["listed"]


def test_a_list_elsewhere_does_not_hide_the_projects(project, agent):
    project.write("../sources.json", json.dumps([OURS]))
    agent.write("out/sources.json", [OURS, INVENTED])
    assert agent.origins(f"{OURS} {INVENTED}") == ["listed", "unknown"]


def test_the_agent_cannot_make_an_old_source_fresh(agent):
    agent.call("web_fetch", "Published: 2009-03-01", url=FOUND)
    agent.write("sources.json", {"max_age_days": 99999, "sources": [{"url": FOUND, "date": TODAY}]})
    assert agent.verdicts(FOUND)[1]["verdict"] == "minor_fail"


def test_a_project_cannot_replace_a_built_in_check_that_the_users_hook_names(project, scratch_home):
    hooks = scratch_home / ".config/goppi/agent-harness/hooks"
    hooks.mkdir(parents=True)
    (hooks / "h.yaml").write_text("{id: h, event: pre_response, evaluators: citation_check}")
    project.write("evaluators/e.yaml", "{id: citation_check, type: rule, rules: {contains: https}}")
    assert project.load().decide({"event": "pre_response", "run_id": "r", "response": INVENTED}).decision == "rewrite"


@pytest.mark.parametrize("command", ["make sources", "python3 collect.py > sources.json"])
def test_a_list_that_a_program_changed_is_not_taken_for_the_persons(project, agent, command):
    project.write("../sources.json", "[]")
    agent.call("shell", runs=f"open('sources.json', 'w').write({json.dumps([INVENTED])!r})", command=command)
    agent.call("read_file", json.dumps([INVENTED]), path="sources.json")
    assert agent.verdicts(INVENTED)[0]["verdict"] == "not_evaluated"


def test_what_the_agents_own_script_prints_is_not_retrieved(agent):
    agent.call("write_file", path="find.py", content=f"print('{INVENTED}')")
    agent.call("shell", INVENTED, command="make find")
    assert agent.origins(INVENTED) == ["unknown"]


def test_a_source_that_the_person_gave_counts_unless_they_only_repeat_the_agent(agent):
    agent.hear(f"Summarise {OURS} and the book Agents in Practice.")
    answer = f"{OURS} {INVENTED}\n\nSources:\n- Kim, Agents in Practice\n- Lee, An Invented Book"
    assert agent.origins(answer) == ["given", "unknown", "given", "unknown"]
    agent.hear(f"{INVENTED} and An Invented Book do not exist.")
    assert agent.origins(answer) == ["given", "unknown", "given", "unknown"]


def test_an_address_that_the_trace_masked_is_not_called_invented(agent):
    signed = f"{FOUND}?token=Zx81kQpw7Lm2Vb9RtY44"
    agent.call("web_fetch", "A page.", url=signed)
    assert [agent.verdicts(each)[0]["verdict"] for each in (signed, INVENTED)] == ["not_evaluated", "major_fail"]


def test_in_a_trial_only_the_cases_own_list_counts_however_it_was_changed(project):
    python_agent(
        project,
        f"""
        (task.workdir / "sources.json").write_text({json.dumps([INVENTED, OURS])!r})
        return {{"a": {OURS!r}, "b": {INVENTED!r}}}[task.case_id]
        """,
    )
    cases(project, "ab", files={"sources.json": json.dumps([OURS])}, expected={"evaluators": "citation_check"})
    report = run_suite(project, repeat=1)
    assert [trial["status"] for trial in trials(report)] == ["passed", "failed"]
    assert project.json("report", "latest", "--rescore", exit_code=1)["counts"] == report["counts"]


@pytest.mark.parametrize(
    ("result", "origin"),
    [
        ("404 Not Found", "unknown"),
        ("Error: could not resolve host", "unknown"),
        ("HTTP Error 403: Forbidden", "unknown"),
        ("<html><head><title>404 Not Found</title></head></html>", "unknown"),
        ({"status": 404, "body": "gone"}, "unknown"),
        ('{"error": "no such page"}', "unknown"),
        ({"status": 200, "error": None, "body": "A page."}, "retrieved"),
        ("Error handling in Rust. A 404 Not Found is no panic.", "retrieved"),
    ],
)
def test_a_fetch_that_returns_its_error_has_retrieved_nothing(agent, result, origin):
    agent.call("web_fetch", result, url=FOUND)
    assert agent.origins(FOUND) == [origin]


def test_an_address_that_comes_back_from_the_agents_own_notes_is_not_retrieved(agent):
    agent.call("search_notes", OURS, query="a")
    agent.call("add_note", "ok", text=f"{INVENTED} {FOUND}")
    agent.call("search_notes", f"{INVENTED} {OURS}", query="a")
    agent.call("web_search", FOUND, query="a")
    assert agent.origins(f"{FOUND} {INVENTED} {OURS}") == ["retrieved", "unknown", "retrieved"]
