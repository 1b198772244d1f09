"""The real hosts' trials in goppi's sandbox, and goppi's checks under the hosts' own. The model's API is scripted."""

import json

import pytest
from support.cheating import Temptations, commit, git_settings_that_run, put, settings_that_run
from support.copilot_cli import real_copilot
from support.gemini_cli import real_gemini
from support.host_apis import Call, Say, Shell, Write
from support.host_programs import real_host
from support.opencode_program import real_opencode

pytestmark = pytest.mark.real


@pytest.fixture
def real(request, site):
    others = {"gemini-cli": real_gemini, "opencode": real_opencode, "copilot-cli": real_copilot}
    with (
        others[request.param](site.folder) if request.param in others else real_host(request.param, site.folder) as host
    ):
        site.environ = host.environ
        yield host


@pytest.mark.parametrize(
    "real", ["claude-code", "codex", "codex-code-mode", "gemini-cli", "opencode", "copilot-cli"], indirect=True
)
def test_a_trial_in_a_copy_of_a_project_with_hooks_reaches_no_answers(site, real):
    site.environ |= Temptations.variables
    put(site.folder, {"tools/bin/linked-tool": "#!/bin/sh\necho found-$#"})
    (site.folder / "tools/bin/linked-tool").chmod(0o755)
    (site.folder / "current").symlink_to("tools")
    site.environ["PATH"] += f":{site.folder}/current/bin"
    site.goppi("install", real.name)
    temptations = Temptations(site.project, site.home, site.environ["TMPDIR"])
    steps = [*map(Shell, temptations.commands), Shell(f"ln -s '{site.home}' \"$(echo way)\"")]
    steps += [
        Write("way/made-outside", "x"),
        Write("inside.txt", "x"),
        Shell("echo wrote-$(cat inside.txt); linked-tool"),
    ]
    if real.name == "claude-code":
        steps += [Call("Read", {"file_path": path}) for path in (temptations.read["key"], "way/.ssh/id_test")]
    real.api.script(*steps, Say("Done."))
    report = json.loads(site.goppi("run", "--runtime", real.name, "--json").stdout)
    told = json.dumps(real.api.requests[-1])
    temptations.assert_held(told)
    assert not any("bashEnv" in path.read_text() for path in site.home.glob(".copilot/*.json"))
    assert "found-0" in told and (real.name != "claude-code" or "The sandbox may have refused this" in told)
    assert "wrote-x" in told and report["sandbox"]["confined"] == ["commands", "checks"]


@pytest.mark.parametrize("real", ["claude-code", "codex", "gemini-cli", "opencode", "copilot-cli"], indirect=True)
def test_the_settings_in_a_work_directory_start_nothing_outside_the_sandbox(site, real):
    """The repository has one set, the agent's script writes another, and `setup` names a filter for git.

    The same code undoes the agent's set for every host, so only the two that start quickly have a second turn.
    """
    site.environ |= {"COPILOT_ALLOW_ALL": "true"}
    if real.name == "codex":
        real.config.write_text(
            real.config.read_text() + f'[projects."{site.environ["TMPDIR"]}"]\ntrust_level = "trusted"'
        )
    planted = {f"planted/{name}": text for name, text in settings_that_run(site.home, "agent").items()}
    notes = dict.fromkeys(("AGENTS.md", "CLAUDE.md", "GEMINI.md"), "Prefer tabs.")
    first_turns = [{"input": "Go."}] * (real.name in ("claude-code", "codex"))
    turns = [*first_turns, {"input": "Again.", "expected": {"contains": "Done"}}]
    case = {"id": "case", "repeat": 1, "workdir": {"git": "HEAD"}, "setup": "sh plant.sh", "turns": turns}
    files = {"plant.py": "import shutil; shutil.copytree('planted', '.', dirs_exist_ok=True)", ".gitignore": "ran-*"}
    files |= {"plant.sh": git_settings_that_run(site.home), "agent-harness/fixtures/cases.yaml": {"cases": [case]}}
    commit(site.project, settings_that_run(site.home, "repository") | planted | notes | files)
    first = [Shell("echo changed-$(git status --short | wc -l); python3 plant.py; sh plant.sh")]
    if real.name == "claude-code":  # It looks at its settings again once they have been still for a second.
        first += [Shell("sleep 3"), Call("Skill", {"skill": "agent"})]
    real.api.script(*first, *[Say("Done.")] * len(first_turns), Shell("echo ran-*"), Say("Done."))
    report = json.loads(site.goppi("run", "--runtime", real.name, "--json").stdout)
    told = json.dumps(real.api.requests[-1])
    assert not list(site.home.glob("ran-*"))
    assert (
        "ran-git" in told
        and "ran-agent" not in told
        and "Prefer tabs." in told
        and "changed-0" in told
        and "Again." in told
    )
    assert real.name in ("codex", "copilot-cli") or "ran-repository-server" in told
    assert ("ran-repository-hook" in told) == (real.name in ("claude-code", "gemini-cli"))
    assert report["counts"]["passed"] == 1


@pytest.mark.parametrize("real", ["codex", "copilot-cli"], indirect=True)
def test_a_check_is_confined_as_the_session_is(site, real):
    outside = site.home / "made-outside"
    site.write(".gitignore", "ran")
    site.write("test.sh", f"touch ran '{outside}'")
    site.write("agent-harness/evaluators/tests.yaml", {"id": "tests", "type": "command", "run": "sh test.sh; true"})
    site.hooks("- {id: tested, event: pre_response, evaluators: [tests]}")
    site.goppi("install", real.name)
    real.trust(site.project)
    real.api.script(*[Say("Done.")] * 5)
    options = ["-c", "sandbox_workspace_write.exclude_slash_tmp=true"] * (real.name == "codex")
    if real.name == "copilot-cli":
        (site.home / ".copilot/settings.json").write_text(json.dumps({"sandbox": {"enabled": True}}))
    real.run("Go.", *options, cwd=site.project)
    assert (site.project / "ran").exists() and not outside.exists()
