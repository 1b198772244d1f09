"""Who wrote sources.json decides what it proves. The calls go through the engine, which works out their effects."""

import json
from datetime import date

import pytest

OURS, FOUND, INVENTED = "https://ours.org/a", "https://found.org/b", "https://invented.org/c"
BY_RUN = "listed by the run"
TODAY = date.today().isoformat()


@pytest.fixture
def agent(project):
    harness = project.hooks("{id: h, event: pre_response, evaluators: [citation_check, source_freshness_check]}")

    class Agent:
        def call(self, tool, result="ok", leaves=None, status="ok", **arguments):
            event = {"run_id": "r", "tool_name": tool, "arguments": arguments, "cwd": str(project.root)}
            assert harness.decide({"event": "pre_tool_use", **event}).decision == "allow"
            for name, text in (leaves or {}).items():
                project.write(f"../{name}", text)
            harness.decide({"event": "post_tool_use", **event, "status": status, "result": result})

        def write(self, name, data):
            self.call("write_file", leaves={name: json.dumps(data)}, path=name, content=json.dumps(data))

        def verdicts(self, response):
            harness.decide({"event": "pre_response", "run_id": "r", "response": response})
            return project.trace()[-1]["facts"]["verdicts"]["h"]

        def origins(self, response):
            return list(self.verdicts(response)[0]["evidence"]["sources"].values())

    return Agent()


@pytest.mark.parametrize("name", ["sources.json", "out/sources.json"])
def test_a_list_that_the_agent_wrote_is_marked_and_does_not_outweigh_a_failed_fetch(agent, name):
    agent.call("web_fetch", "A page.", url=FOUND)
    agent.write(name, [{"id": "S1", "url": FOUND}, {"id": "S2", "url": INVENTED}, {"title": "An Invented Book"}])
    assert agent.origins("A [S1], B [S2].\n\nSources:\n- An Invented Book") == [BY_RUN, "retrieved", BY_RUN]
    assert agent.verdicts("B [S2].")[0]["verdict"] == "pass"
    agent.call("web_fetch", "404", status="error", url=INVENTED)
    assert agent.verdicts("B [S2].")[0]["verdict"] == "major_fail"


@pytest.mark.parametrize("tool", ["edit_file", "shell"])
def test_the_projects_entries_still_count_after_the_agent_has_added_one(project, agent, tool):
    project.write("../sources.json", json.dumps([OURS]))
    leaves = {"sources.json": json.dumps([OURS, INVENTED])}
    if tool == "shell":
        agent.call(tool, leaves=leaves, command=f'python3 -c \'add("sources.json", "{INVENTED}")\'')
    else:
        agent.call(tool, leaves=leaves, path="sources.json", old_text="]", new_text=f', "{INVENTED}"]')
    assert agent.origins(f"{OURS} {INVENTED}") == ["listed", BY_RUN]
    agent.call("read_file", leaves["sources.json"], path="sources.json")
    assert agent.origins(f"{OURS} {INVENTED}") == ["retrieved", BY_RUN]


def test_looking_an_address_up_in_the_list_is_no_edit(project, agent):
    project.write("../sources.json", json.dumps([OURS]))
    agent.call("shell", OURS, command=f"grep -o {OURS} sources.json")
    assert agent.origins(OURS) == ["listed"]


def test_a_list_elsewhere_does_not_hide_the_projects(project, agent):
    project.write("../sources.json", json.dumps([OURS]))
    agent.write("out/sources.json", [OURS, INVENTED])
    assert agent.origins(f"{OURS} {INVENTED}") == ["listed", BY_RUN]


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
