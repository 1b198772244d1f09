"""A teammate without goppi, a branch from before goppi, and what an installation leaves to commit."""

import json
import os
import shutil
from importlib import metadata

import pytest

import goppi
from goppi.api.explaining import explain
from goppi.api.hosts import diagnose_hosts, plan_installing
from goppi.core.errors import UsageError
from goppi.hosts.registry import HOSTS
from goppi.workspace.places import locate

SOURCE = "git+https://git.example.com/goppi.git"
BLOCK_DATE = "{id: no_date, event: pre_tool_use, when: {command: date}, decision: block}"


@pytest.fixture
def install(site, monkeypatch):
    """Gives the command for each event."""
    monkeypatch.setattr(os, "environ", site.environ)

    def install(host, **options):
        plan = plan_installing(host, "project", site.project / "agent-harness", **options)
        plan.apply()
        return {hook.event: hook.command for hook in plan.setup.installed()}

    return install


def commit(site):
    site.git("add", "-A")
    site.git("commit", "--allow-empty", "-m", "Work")


@pytest.mark.parametrize("mode", ["enforce", "observe", "optional"])
@pytest.mark.parametrize("name", HOSTS)
def test_a_teammate_without_goppi_is_refused_only_when_enforcing(site, install, name, mode):
    commands, session = install(name, source=SOURCE, **{} if mode == "enforce" else {mode: True}), HOSTS[name].session
    commit(site)
    site.git("clone", site.project, clone := site.folder / "clone")
    (deep := clone / "src").mkdir()
    start = next(event for event, step in session.handlers.items() if step == "session_start")
    fix = f"pip install {SOURCE} && goppi install {name}" + ("" if mode == "enforce" else f" --{mode}")

    def send(event, cwd):
        given = {"hook_event_name": event, "hook": event, "tool_input": {"command": f'echo "{start}"'}}
        return site.run(commands[event], given, cwd=cwd, HOME=str(site.folder / "teammate"))

    for cwd in (clone, deep):
        call = send(session.codec.gates[0], cwd)
        if mode == "enforce":
            sentence = f"goppi cannot start, so this project refuses tool calls until a person runs: {fix}"
            assert (call.returncode, call.stderr) == (2, f"{sentence}\n")
            assert sentence in str(json.loads(call.stdout))
        else:
            assert (call.returncode, call.stdout, call.stderr) == (0, "{}\n", "")
            notice = send(start, cwd)
            assert notice.returncode == 0 and fix in str(json.loads(notice.stdout))


@pytest.fixture
def came_from(site, monkeypatch):
    """Sets what pip has recorded of this goppi."""

    def came_from(record):
        (folder := site.folder / "goppi-0.dist-info").mkdir(exist_ok=True)
        (folder / "direct_url.json").write_text(json.dumps(record) if record else "")
        monkeypatch.setattr(metadata, "distribution", lambda name: metadata.PathDistribution(folder))

    return came_from


def refusal(site):
    return (site.project / "agent-harness/provider-adapters/codex/hook.sh").read_text()


@pytest.mark.parametrize(
    ("record", "source"),
    [
        ({"url": "https://me:hunter2@git.example.com/goppi.git", "vcs_info": {"vcs": "git"}}, SOURCE),
        (
            {
                "url": "https://hunter2@git.example.com/goppi.git",
                "vcs_info": {"vcs": "git", "requested_revision": "v2"},
            },
            f"{SOURCE}@v2",
        ),
        ({"url": "https://example.com/goppi.whl", "archive_info": {}}, "https://example.com/goppi.whl"),
        ({"url": "https://example.com/goppi.whl?token=hunter2", "archive_info": {}}, None),
        ({"url": "file://CLONE", "dir_info": {}}, "git+ssh://git@git.example.com/team/goppi.git"),
        ({"url": "file://CLONE/dist/goppi.whl", "archive_info": {}}, None),
        (None, None),
    ],
)
def test_a_teammate_is_sent_to_where_goppi_came_from(site, install, came_from, record, source):
    site.git("init", clone := site.folder / "goppi")
    site.git("remote", "add", "origin", "git@git.example.com:team/goppi.git", cwd=clone)
    came_from(record and record | {"url": record["url"].replace("CLONE", str(clone))})
    install("codex")
    words = f"runs: pip install {source} && goppi install codex" if source else "from where the team gets it"
    assert words in refusal(site) and "hunter2" not in refusal(site)
    assert ("pip install" in refusal(site)) == bool(source)


def test_the_source_stays_when_a_teammate_installs_and_holds_no_password(site, install, came_from):
    install("codex", source=SOURCE)
    before = refusal(site)
    came_from({"url": "https://example.com/goppi.whl", "archive_info": {}})
    install("codex")
    assert refusal(site) == before
    with pytest.raises(UsageError, match="no password"):
        install("codex", source="git+https://me:hunter2@git.example.com/goppi.git")


@pytest.mark.parametrize(("mode", "exit_code"), [("observe", 0), ("optional", 2)])
def test_a_goppi_that_crashes_is_not_one_that_is_absent(site, install, mode, exit_code):
    command = install("codex", **{mode: True})["PreToolUse"]
    [diagnosis] = diagnose_hosts(locate(site.project), "codex")
    assert [each.status for each in diagnosis.findings if each.check == "installed"] == ["ok"]
    site.write("agent-harness/provider-adapters/codex/local/python.sh", "python=/bin/false client=/bin/sh\n")
    assert site.run(command, site.shell("ls")).returncode == exit_code


def test_explain_gives_the_decision_of_the_hooks_as_they_are_installed(site, install):
    def explained():
        found = explain(goppi.Harness.load(site.project / "agent-harness").policy, "shell", {"command": "date"}, "/")
        return found.decision, found.observing_hosts, [vote.observed for vote in found.votes]

    site.hooks(BLOCK_DATE)
    install("codex", observe=True)
    assert explained() == ("allow", ["codex"], [True])
    install("claude-code")
    assert explained() == ("block", ["codex"], [False])


@pytest.fixture
def adopted(site, install):
    """On main, with the branch `old` from before goppi."""
    site.git("checkout", "-b", "main")
    site.write("a.py", "")
    commit(site)
    site.git("branch", "old")
    site.hooks(BLOCK_DATE)
    commands = install("claude-code")
    install("codex")
    commit(site)
    return commands


def test_an_agent_needs_approval_to_switch_to_a_branch_from_before_the_policy(site, adopted):
    site.git("update-ref", "refs/remotes/origin/theirs", "old")
    site.git("branch", "new")
    site.git("init", site.folder / "other")
    held = [
        "git switch old",
        "git checkout -b x old",
        "git checkout HEAD~1",
        "git switch theirs",
        "git -C . switch old",
        "git -C ../other status; git switch old",
        "git reset --keep old",
        "git switch --orphan x",
        "git checkout --orphan x old",
        "(git switch old)",
        "cd agent-harness && git switch old",
        "(cd ../other && git status); git switch old",
        "cd ../other; cd -; git switch old",
        "git -C ../other switch main; git switch old",
        "bash -c 'git switch old'",
    ]
    free = ["git switch new", "git switch -c old2", "git checkout -b old3", "git checkout old -- a.py", "git reset old"]
    free += [
        "git checkout a.py",
        "git -C ../other switch old",
        "git worktree add ../w old",
        "cd ../other && git switch old",
        "git checkout --orphan x",
    ]
    for command in held + free:
        answer = site.send("claude-code", site.shell(command, session_id=str(len(command))))
        assert ("this project's policy, so its rules would stop" in str(answer)) == (command in held), command


def test_on_such_a_branch_the_person_is_told_and_nothing_local_is_committed(site, adopted):
    def told(event, payload):
        return json.loads(site.run(adopted[event], payload, CLAUDE_PROJECT_DIR=str(site.project)).stdout or "{}")

    assert "systemMessage" not in told("SessionStart", site.payload("SessionStart"))
    site.git("switch", "old")
    assert not (site.project / ".claude/settings.json").exists()
    assert site.git("status", "--porcelain", "--untracked-files=all") == ""
    after_call = told("PostToolUse", site.shell("gh pr checkout 7", "PostToolUse"))
    assert "lacks the policy that main has in agent-harness/hooks/test.yaml" in after_call["systemMessage"]
    assert told("UserPromptSubmit", site.payload("UserPromptSubmit", prompt="Go on")) == {}
    assert "lacks the policy" in told("SessionStart", site.payload("SessionStart", session_id="next"))["systemMessage"]
    assert site.permission(told("PreToolUse", site.shell("ls"))) is None
    assert site.permission(told("PreToolUse", site.shell("goppi trust"))) == "deny"


@pytest.mark.parametrize("host", ["claude-code", "codex"])
@pytest.mark.parametrize(
    ("really", "words"),
    [
        (["switch old"], "lacks the policy that main has"),
        (["switch --orphan x"], "lacks the policy that main has"),
        (["checkout --orphan x", "rm -rf agent-harness/hooks", "commit -m x"], "lacks the policy that main has"),
        (["rm agent-harness/hooks/test.yaml"], "no longer has agent-harness/hooks/test.yaml"),
    ],
)
def test_rules_that_any_program_takes_away_are_told_once_after_the_call(site, adopted, host, really, words):
    def told(payload):
        return (site.send(host, payload) or {}).get("systemMessage", "")

    assert not told(site.payload("SessionStart")) and not told(site.shell("./release", "PostToolUse"))
    for command in really:
        site.git(*command.split())
    assert words in told(site.shell("./release 2", "PostToolUse"))
    assert not told(site.shell("./release 3", "PostToolUse"))
    assert (words in told(site.payload("SessionStart", session_id="next"))) == ("main" in words)


def test_a_hook_file_that_is_renamed_is_not_gone(site, adopted):
    site.send("codex", site.payload("SessionStart"))
    site.git("mv", "agent-harness/hooks/test.yaml", "agent-harness/hooks/dates.yaml")
    assert "systemMessage" not in site.send("codex", site.shell("./tidy", "PostToolUse"))


def test_a_branch_that_lacks_a_newer_rule_is_named_and_a_rule_deleted_on_purpose_is_not(site, adopted):
    site.git("branch", "feature")
    site.write("agent-harness/hooks/newer.yaml", BLOCK_DATE.replace("no_date", "newer"))
    commit(site)
    site.git("switch", "-c", "relaxed")
    site.git("rm", "agent-harness/hooks/newer.yaml")
    commit(site)
    assert "systemMessage" not in site.send("codex", site.payload("SessionStart"))
    site.git("switch", "feature")
    assert "hooks/newer.yaml" in site.send("codex", site.payload("SessionStart", session_id="next"))["systemMessage"]


def test_the_settings_are_short_and_few_files_are_new(site, install):
    install("claude-code")
    settings = (site.project / ".claude/settings.json").read_text()
    assert len(settings.splitlines()) < 25 and "while" not in settings
    assert len(site.git("status", "--porcelain", "--untracked-files=all").splitlines()) == 3


def test_an_installation_in_a_worktree_keeps_its_local_settings_out_of_git(site):
    site.hooks(BLOCK_DATE)
    commit(site)
    site.git("worktree", "add", other := site.folder / "other")
    site.goppi("install", "claude-code", cwd=other)
    assert "local" not in site.git("status", "--porcelain", "--untracked-files=all", cwd=other)


def test_a_subfolder_is_governed_after_the_state_folder_is_lost(site, adopted):
    shutil.rmtree(site.home / ".local")
    deep = site.write("src/b.py", "").parent
    assert "no_date" in site.run(adopted["PreToolUse"], site.shell("date", cwd=str(deep)), cwd=deep).stdout
