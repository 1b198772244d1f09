"""Skills on the real hosts. The model is scripted: it loads a skill only if the description that it is shown fits."""

import json
import re

import pytest
from support.copilot_cli import real_copilot
from support.gemini_cli import real_gemini
from support.host_apis import Call, Say, Shell
from support.host_programs import real_host
from support.opencode_program import real_opencode

pytestmark = pytest.mark.real

FITTING, SOURDOUGH, USERS = "Writes release notes.", "Bakes sourdough bread.", "Writes release notes, the old way."
USERS_FOLDERS = {"claude-code": ".claude/skills", "opencode": ".claude/skills", "copilot-cli": ".copilot/skills"}
EVALS = {
    "evals": [
        {"id": 1, "prompt": "Draft NOTES-TASK.", "assertions": [{"type": "contains", "value": "house-style"}]},
        {"id": 2, "prompt": "Say hello.", "should_trigger": False},
    ]
}


@pytest.fixture
def real(request, site):
    others = {"gemini-cli": real_gemini, "opencode": real_opencode, "copilot-cli": real_copilot}
    with (
        others[request.param](site.folder) if request.param in others else real_host(request.param, site.folder) as host
    ):
        site.environ = host.environ
        host.api.script(*[lambda body: reply(host.name, json.dumps(body))] * 50)
        yield host


def reply(host, seen):
    if "script-has-run" in seen:
        return Say("Notes in the house-style.")
    if "BODY-OF-THE-SKILL" in seen:
        return Shell("sh .*/skills/notes*/scripts/make.sh; ls -R .*/skills/notes*")
    fitting = "- notes: (file" if host == "codex" else FITTING  # Codex lists a skill by its name alone.
    if "NOTES-TASK" not in seen or fitting not in seen:
        return Say("Plain words.")
    name = "notes-trial" if "notes-trial" in seen else "notes"
    return {
        "claude-code": Call("Skill", {"skill": name}),
        "codex": Shell("cat .agents/skills/notes/SKILL.md"),
        "gemini-cli": Call("activate_skill", {"name": name}),
        "opencode": Call("skill", {"name": name}),
        "copilot-cli": Call("skill", {"skill": name}),
    }[host]


def publish(folder, description, body="BODY-OF-THE-SKILL"):
    files = {
        "SKILL.md": f"---\nname: notes\ndescription: {description}\n---\n{body}\n",
        "scripts/make.sh": "echo script-has-$(echo run)",
        "evals/evals.json": json.dumps(EVALS),
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def run(site, real, skill, *options, expect=1):
    done = site.goppi(
        "run", skill, "--runtime", real.name, "--repeat", "1", "--json", *options, cwd=skill, expect=expect
    )
    return json.loads(done.stdout)


@pytest.mark.parametrize("real", ["claude-code", "codex", "gemini-cli", "opencode", "copilot-cli"], indirect=True)
def test_a_fitting_skill_fires_in_place_of_the_users_copy_and_is_gone_without_it(site, real):
    skill = publish(site.folder / "notes-skill", FITTING)
    users = publish(site.home / USERS_FOLDERS.get(real.name, ".agents/skills") / "notes", USERS, "THE-USERS-BODY")
    before = site.files(skill)
    report = run(site, real, skill, "--case", "1", expect=0)
    assert report["counts"]["passed"] == 1, report["cases"]
    assert report["firing"]["should_fire"]["rate"] == 1
    assert "BODY-OF-THE-SKILL" not in json.dumps(real.api.requests[0])
    assert not real.api.heard(USERS) and not real.api.heard("THE-USERS-BODY") and not real.api.heard("evals.json")
    assert not real.api.heard(str(users.parent))
    assert sorted(skill.rglob("*")) == sorted(skill / name for name in before)

    real.api.requests.clear()
    looks = f'cat "$(echo {skill})/SKILL.md" "$(echo {users})/SKILL.md"; echo looked-$(echo around)'
    real.api.script(Shell(looks), Say("Plain words."))
    report = run(site, real, skill, "--without-skill")
    assert [case["case_id"] for case in report["cases"]] == ["1"] and report["counts"]["failed"] == 1
    assert report["firing"] is None
    assert not re.search("Writes release notes|- notes:|BODY-OF|THE-USERS-BODY", json.dumps(real.api.requests))


@pytest.mark.parametrize("real", ["claude-code"], indirect=True)
def test_a_skill_about_sourdough_fires_only_when_a_prompt_calls_it_by_name(site, real):
    report = run(site, real, skill := publish(site.folder / "notes", SOURDOUGH))
    assert real.api.heard(SOURDOUGH) and not real.api.heard("BODY-OF-THE-SKILL")
    assert {side: (each["fired"], each["trials"]) for side, each in report["firing"].items()} == {
        "should_fire": (0, 1),
        "should_not_fire": (0, 1),
    }
    assert [case["success_rate"] for case in report["cases"]] == [0, 1]

    (skill / "evals/evals.json").write_text(json.dumps([{"prompt": "/notes for 1.2", "should_trigger": True}]))
    assert run(site, real, skill, expect=0)["firing"]["should_fire"]["rate"] == 1
