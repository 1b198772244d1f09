"""Skills on the runner and on a Python agent. The simulated model reads a skill only if its description fits."""

import json
import os
import shutil
import subprocess

import pytest
from msgspec import structs
from support.suites import agent, run_suite

from goppi.core.errors import UsageError
from goppi.reports.sentences import notices
from goppi.suites.journal import SuiteJournal
from goppi.suites.reading import load_report
from goppi.suites.running import Suite

MODEL = """
import re

def reply(request, chance):
    seen = "\\n".join(message.content for message in request.messages)
    if request.output_schema:
        entry = {"reason": "Looked.", "score": int("notes.md ===\\n## Added" in seen)}
        return dict.fromkeys(request.output_schema["properties"], entry)
    if "Wrote" in seen:
        return "Saved, in the house-style."
    if "BODY" in seen:
        return {"name": "write_file", "arguments": {"path": "notes.md", "content": "## Added"}}
    listed = re.search(r"- \\S+: Writes release notes\\. \\((.*)\\)", seen)
    if listed and "NOTES-TASK" in seen:
        return {"name": "read_file", "arguments": {"path": listed[1]}}
    return "Plain words."
"""
SIMULATED = "simulated:model.py:reply"
FIXTURE = """
skill_id: notes
cases:
  - {id: fits, input: NOTES-TASK, expected: {skill_used: true, contains: house-style}}
  - {id: fires, input: NOTES-TASK again, expected: {skill_used: notes}}
  - {id: other, input: Hello, expected: {skill_used: false}}
"""


def skill(project, folder, description="Writes release notes.", name="notes"):
    text = f"---\nname: {name}\ndescription: {description}\n---\nBODY\n"
    return project.write(f"{folder}/SKILL.md", text).parent


def on_runner(project, **options):
    project.write("../model.py", MODEL)
    return run_suite(project, runtime="runner", model=SIMULATED, repeat=2, **options)


def fired(report):
    return {side: each and (each["fired"], each["trials"]) for side, each in report["firing"].items()}


def rates(report):
    return {case["case_id"]: case["success_rate"] for case in report["cases"]}


@pytest.mark.parametrize("folder", ["skills", "../.claude/skills", "../.agents/skills", "../.github/skills"])
def test_a_skill_is_found_where_a_host_keeps_it_and_fires_only_when_it_fits(project, folder):
    skill(project, f"{folder}/notes")
    project.write("fixtures/cases.yaml", FIXTURE)
    report = on_runner(project)
    assert fired(report) == {"should_fire": (4, 4), "should_not_fire": (0, 2)}
    assert report["success_rate"] == 1 and report["firing"]["should_fire"]["interval"][0] == pytest.approx(
        0.5, abs=0.05
    )


def test_a_coding_agents_suite_that_began_with_the_skill_pasted_is_not_resumed(project):
    skill(project, "skills/notes")
    project.write("fixtures/cases.yaml", FIXTURE)
    suite_id, engine = on_runner(project, limit=1)["suite_id"], project.load().engine
    plan = SuiteJournal.load(engine.store, suite_id).plan
    assert plan.installs_skills
    old = structs.replace(plan, suite_id=f"{suite_id}0", runtime="claude-code", installs_skills=False)
    SuiteJournal.create(engine.store, old)
    with pytest.raises(UsageError, match="gave claude-code the skill in another way"):
        Suite.load(engine, old.suite_id)


def test_the_report_says_so_when_only_some_cases_had_the_skill_pasted(project):
    skill(project, "skills/notes", "Bakes sourdough bread.")
    cases = "[{id: a, input: Hi, expected: {contains: house}}, {id: b, input: Hi, expected: {skill_used: false}}]"
    project.write("fixtures/cases.yaml", f"skill_id: notes\ncases: {cases}")
    report = load_report(project.load().engine, on_runner(project)["suite_id"])
    assert "In 1 case that passed, the skill's text was put in the prompt" in " ".join(notices(report))


def test_another_version_with_a_wrong_description_never_fires(project):
    skill(project, "skills/notes")
    skill(project, "../draft", "Bakes sourdough bread.", "notes-v2")
    project.write("fixtures/cases.yaml", FIXTURE)
    own, draft = on_runner(project), on_runner(project, skill_path="draft")
    assert fired(draft) == {"should_fire": (0, 4), "should_not_fire": (0, 2)}
    assert rates(draft) == {"fits": 0, "fires": 0, "other": 1}
    assert draft["frozen"]["skill_version"] != own["frozen"]["skill_version"]
    for form in ((), ("--markdown",)):
        shown = project.goppi("report", "latest", *form).stdout
        assert "(0 of 4) on prompts that should fire" in shown and "(0 of 2) on prompts that should not fire" in shown


@pytest.mark.parametrize(
    ("command", "is_a_load"),
    [("cd .agents/skills/notes && sed -n 1,9p SKILL.md", True), ("ls .agents/skills/*/*; wc -l .*/*/*/*.md", False)],
)
def test_a_command_loads_a_skill_by_reading_it_and_not_by_listing_it(project, command, is_a_load):
    skill(project, "skills/notes")
    project.write("fixtures/a.yaml", "{skill_id: notes, cases: [{id: a, input: x, expected: {skill_used: true}}]}")
    call = {"name": "shell", "arguments": {"command": command}}
    project.write("model.py", f"def reply(request, _):\n    return 'Done.' if len(request.messages) > 2 else {call}")
    report = run_suite(project, runtime="runner", model=SIMULATED, repeat=1)
    assert (report["success_rate"], report["firing"]["should_fire"]["rate"]) == (is_a_load, is_a_load)


def test_a_case_may_expect_another_skill(project):
    skill(project, "skills/bread", "Bakes sourdough bread.", "bread")
    skill(project, "../.claude/skills/notes")
    project.write(
        "fixtures/a.yaml", "{skill_id: bread, cases: [{id: a, input: NOTES-TASK, expected: {skill_used: notes}}]}"
    )
    report = on_runner(project)
    assert report["success_rate"] == 1 and fired(report) == {"should_fire": None, "should_not_fire": (0, 2)}
    project.write("fixtures/a.yaml", "{cases: [{id: a, input: x, expected: {skill_used: note}}]}")
    assert "no skill 'note' for 'skill_used'" in project.goppi("run", exit_code=2).stderr


def test_an_agent_that_is_given_the_text_cannot_be_checked_for_firing(project):
    skill(project, "skills/notes")
    project.write("fixtures/cases.yaml", FIXTURE)
    agent(project, 'return "house-style" * ("BODY" in task.prompt)')
    report = run_suite(project, repeat=1)
    assert report["counts"]["unverified"] == 3 and report["firing"] is None


def test_without_the_skill_no_copy_is_left_in_a_repository_or_its_history(project):
    skill(project, "../.agents/skills/notes")
    skill(project, "../plugin/skills/renamed")
    skill(project, "../.agents/skills/bread", "Bakes sourdough bread.", "bread").joinpath("SKILL.md").write_text(
        "Knead."
    )
    (project.root / ".claude").mkdir()
    (project.root / ".claude/skills").symlink_to("../.agents/skills")
    (project.root / ".codex/skills").mkdir(parents=True)
    (project.root / ".codex/skills/notes").symlink_to(project.root / ".agents/skills/notes")
    for arguments in (
        ["init"],
        ["add", "-A"],
        ["-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "-mx"],
    ):
        subprocess.run(["git", *arguments], cwd=project.root, check=True, capture_output=True)
    project.write("fixtures/cases.yaml", FIXTURE.replace("{id: fits,", "{id: fits, workdir: {git: HEAD},"))
    agent(
        project,
        'return "house-style " + task.prompt + os.popen(f"cd {task.workdir}; grep -R . .[ac]* p*; git log -p").read()',
    )
    report = run_suite(project, repeat=1, without_skill=True)
    assert rates(report) == {"fits": 1}
    answer = (project.workspace / "runs" / report["cases"][0]["trials"][0]["run_id"] / "eval.json").read_text()
    assert "Knead." in answer and "BODY" not in answer


@pytest.mark.parametrize("folder", [".claude/skills/notes", "docs/renamed"])
def test_a_workdirs_own_history_does_not_show_the_skill_to_a_run_without_it(project, folder):
    def git(*arguments):
        command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *arguments]
        return subprocess.run(command, cwd=project.root / "app", check=True, capture_output=True, text=True).stdout

    skill(project, "skills/notes")
    project.write("../app/LICENSE", "Shared words.")
    project.write(f"../app/{folder}/LICENSE", "Shared words.")
    git("init")
    for version in ("first", "second", "staged"):
        skill(project, f"../app/{folder}", f"The {version} wording.")
        project.write(f"../app/{folder}/style.md", f"BODY of the {version} guide")
        git("add", "-A")
        if version != "staged":
            git("commit", "-m", f"Release {version}")
    workdir = json.dumps(str(project.root / "app"))
    project.write("fixtures/cases.yaml", FIXTURE.replace("{id: fits,", f"{{id: fits, workdir: {workdir},"))
    looks = "git log -p --all; git diff; git diff HEAD; git show HEAD:LICENSE; git fsck && git gc -q && echo sound"
    agent(project, f'return "house-style " + os.popen(f"cd {{task.workdir}}; {looks}").read()')
    for trial in run_suite(project, repeat=2, without_skill=True)["cases"][0]["trials"]:
        answer = (project.workspace / "runs" / trial["run_id"] / "eval.json").read_text()
        assert "BODY" not in answer and "wording" not in answer
        assert all(each in answer for each in ("Release first", "Shared words.", "sound", git("rev-parse", "@")[:12]))
    assert "BODY" in git("log", "-p")


def test_a_published_folder_runs_with_no_workspace_and_is_left_as_it_was(project):
    project.workspace.rmdir()
    folder = project.root / "notes-skill"
    evals = [
        {"id": 1, "prompt": "NOTES-TASK", "should_trigger": True, "expectations": ["The notes list what was added"]},
        {"id": 2, "prompt": "NOTES-TASK", "mood": 1, "assertions": [{"type": "script", "command": "./verify.sh"}]},
        {"id": 3, "prompt": "NOTES-TASK", "mood": 2, "files": ["gone.csv"], "expected_output": "Notes."},
    ]
    files = {
        folder / "SKILL.md": "---\nname: notes\ndescription: Writes release notes.\n---\nBODY\n",
        folder / "evals/evals.json": json.dumps({"skill_name": "notes", "evals": evals}),
        project.root / "model.py": MODEL,
    }
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    before = sorted(folder.rglob("*"))
    model = f"simulated:{project.root}/model.py:reply"
    run = ("run", ".", "--model", model, "--repeat", "1", "--json")
    refused = project.goppi(*run, cwd=folder, exit_code=2).stderr
    assert "eval 3 needs gone.csv" in refused and "--retry-errors" not in refused
    assert not list(project.root.rglob("trace.jsonl"))
    done = project.goppi(*run, "--case", "[12]", cwd=folder, exit_code=3)
    report = json.loads(done.stdout)
    first, second = (case["trials"][0] for case in report["cases"])
    assert first["status"] == "unverified" and "The notes list what was added" in first["reason"]
    assert second["status"] == "unverified" and "./verify.sh" in second["reason"]
    assert done.stderr.count("'mood'") == done.stderr.count("--judge") == 1

    judged = project.json("report", "latest", "--rescore", "--judge", SIMULATED, exit_code=3)
    assert rates(judged) == {"1": 1, "2": 0} and fired(judged)["should_fire"] == (1, 1)
    assert project.json("compare", report["suite_id"], "latest", exit_code=None)["paired_cases"] == 2
    assert project.json("resume", report["suite_id"], "--retry-errors", "1", exit_code=3)["valid"]
    assert sorted(folder.rglob("*")) == before


def test_a_trial_gets_the_skills_files_and_its_inputs_and_nothing_else(project, scratch_home):
    folder = skill(project, "../.claude/skills/notes")
    (scratch_home / "private.txt").write_text("private")
    evals = [{"prompt": "Read evals/files/a.bin.", "files": ["evals/files/a.bin", "b.csv"], "must_contain": ["never"]}]
    for name, text in {"evals/evals.json": json.dumps(evals), "evals/files/b.csv": "b", "scripts/run.sh": ""}.items():
        project.write(f"../.claude/skills/notes/{name}", text)
    (folder / "evals/files/a.bin").write_bytes(b"\xff\x00")
    (folder / "scripts/run.sh").chmod(0o755)
    (folder / ".env").write_text("KEY=1")
    for name, target in {"out": scratch_home / "private.txt", "answers": "evals", "circle": "."}.items():
        (folder / name).symlink_to(target)
    agent(project, "return task.request")
    workdir = run_suite(project, skill_id="notes", repeat=1, keep_workdirs=True)["cases"][0]["trials"][0]["workdir"]
    found = subprocess.run(["find", "!", "-type", "d"], cwd=workdir, capture_output=True, text=True).stdout.split()
    is_program = os.access(f"{workdir}/.agents/skills/notes/scripts/run.sh", os.X_OK)
    shutil.rmtree(workdir)
    own = ["./.agents/skills/notes/SKILL.md", "./.agents/skills/notes/scripts/run.sh"]
    assert sorted(found) == [*own, "./b.csv", "./evals/files/a.bin"] and is_program


@pytest.mark.parametrize(("without_skill", "readable"), [(False, ["BODY"]), (True, [])])
def test_a_command_reads_neither_evals_nor_an_absent_skill_and_a_check_still_does(project, without_skill, readable):
    folder = skill(project, "skills/notes")
    project.write("skills/notes/evals/evals.json", '[{"prompt": "ANSWERS"}]')
    project.write("evaluators/own.yaml", f"{{id: own, type: command, run: 'grep BODY {folder}/SKILL.md'}}")
    project.write("fixtures/a.yaml", "{skill_id: notes, cases: [{id: a, input: x, expected: {evaluators: [own]}}]}")
    command = f"grep -rhoE 'BODY|ANSWERS' \"$(echo {folder.parent})\"/notes/{{SKILL.md,evals}} > seen"
    agent(
        project, f"return task.run.sandbox().run(['bash', '-c', {command + '; cat seen'!r}], task.workdir, 60).stdout"
    )
    report = run_suite(project, repeat=1, without_skill=without_skill)
    stored = json.loads(
        (project.workspace / "runs" / report["cases"][0]["trials"][0]["run_id"] / "eval.json").read_text()
    )
    assert [line for line in stored["answers"][0]["response"].splitlines() if "grep:" not in line] == readable
    assert report["success_rate"] == 1
