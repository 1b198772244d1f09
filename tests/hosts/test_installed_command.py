"""The command in the host's settings, the client and the resident engine, as real processes."""

import json
import marshal
import os
import shutil
import signal
from pathlib import Path

import psutil
import pytest
from support.installed import GOPPI, end_resident
from support.scripted_api import ScriptedApi
from support.waiting import wait_for_end, wait_until

from goppi.api import hook_client, hook_fallback
from goppi.api.resident import resident_pid
from goppi.workspace.places import is_trusted, locate

BLOCK_DATE = "{id: no_date, event: pre_tool_use, when: {command: date}, decision: block, reason: 停止 🛑}"
WITH_GOPPI = {"PATH": f"{GOPPI.parent}:/usr/bin:/bin"}


@pytest.fixture
def command(site):
    site.hooks(BLOCK_DATE)
    site.goppi("install", "claude-code")
    return site.command("claude-code")


def test_one_resident_serves_every_call_and_sees_a_policy_edit_at_once(site, command):
    denied = site.run(command, site.shell("date"), LC_ALL="C", SOME_API_KEY="kept-out-of-the-resident")
    assert site.permission(denied) == "deny" and "停止 🛑" in denied.stdout
    resident = psutil.Process(resident_pid(site.environ))
    assert "SOME_API_KEY" not in resident.environ()
    site.hooks(BLOCK_DATE.replace("command: date", "command: true-date"))
    assert site.run(command, site.shell("date")).stdout == ""
    assert resident_pid(site.environ) == resident.pid


def test_checks_judges_and_project_code_get_each_callers_own_environment(site, command):
    site.write(
        "agent-harness/who.py",
        "import os\ndef who(event):\n    print('stray')\n    return {'decision': 'warn', 'reason': os.environ['WHO']}",
    )
    site.write("agent-harness/evaluators/e.yaml", "{id: polite, type: llm_judge, rules: [The answer is polite.]}")
    site.hooks("- {id: who, event: pre_tool_use, call: 'who.py:who'}\n- {id: judged, evaluators: [polite]}")
    with ScriptedApi(respond=lambda received: "not a verdict") as api:
        judge = {"name": "openai:judge", "base_url": api.openai_url, "api_key_env": "JUDGE_KEY"}
        site.write("agent-harness/harness.yaml", {"judge": judge})
        for name in ("first", "second"):
            warned = site.run(command, site.shell("ls", session_id=name), WHO=name)
            assert json.loads(warned.stdout)["hookSpecificOutput"]["additionalContext"].endswith(name)
            stop = site.payload("Stop", session_id=name, last_assistant_message=f"Hello, {name}.")
            site.run(command, stop, JUDGE_KEY=f"key-of-{name}")
            assert f"key-of-{name}" in str(api.received[-1].headers)


def test_the_resident_answers_no_process_that_cannot_read_its_key(site, command):
    site.run(command, site.shell("ls"))
    environ = {name.encode(): value.encode() for name, value in site.environ.items()}
    request = marshal.dumps(("claude-code", str(site.project), environ, json.dumps(site.shell("pwd")).encode()))
    [key] = Path(site.environ["XDG_RUNTIME_DIR"]).glob("goppi-*/*.key")
    hook_client.ask(str(key.with_suffix("")), request)
    key.write_bytes(bytes(hook_client.KEY_BYTES))
    with pytest.raises(ConnectionResetError):
        hook_client.ask(str(key.with_suffix("")), request)
    assert len(site.records()) == 2


def test_with_no_resident_the_answers_are_the_same(site, command):
    payload = site.shell("date")
    alone = site.run(command, payload, GOPPI_RESIDENT="0").stdout
    by_name = site.goppi("hook", "claude-code", stdin=json.dumps(payload)).stdout
    assert resident_pid(site.environ) is None
    assert alone == by_name == site.run(command, payload).stdout != ""


def test_twenty_hooks_at_once_with_none_running_share_one_budget(site, command):
    site.hooks("{id: five, limits: {max_tool_calls: 5}}")
    hooks = [site.start(command) for _ in range(20)]
    for number, hook in enumerate(hooks):
        hook.stdin.write(json.dumps(site.shell(f"touch {number}")).encode())
        hook.stdin.close()
        hook.stdin = None
    answers = [json.loads(hook.communicate()[0] or "{}") for hook in hooks]
    assert [site.permission(answer) for answer in answers].count("deny") == 15
    assert [hook.returncode for hook in hooks] == [0] * 20
    assert len({record.call_id for record in site.records()}) == len(site.records()) == 20


def slow_check(site):
    """A hook on `sleep` that does not answer until the file `go` exists."""
    site.write("wait.sh", "touch started; while [ ! -e go ]; do sleep 0.02; done\n")
    site.hooks(f"- {BLOCK_DATE}\n- {{id: slow, event: pre_tool_use, when: {{command: sleep}}, run: sh wait.sh}}")


def start_slow_call(site, command):
    hook = site.start(command)
    hook.stdin.write(json.dumps(site.shell("sleep 1; date")).encode())
    hook.stdin.close()
    hook.stdin = None
    wait_until((site.project / "started").exists)
    return hook


def test_a_slow_check_delays_no_other_call_and_killing_the_resident_loses_nothing(site, command):
    slow_check(site)
    hook = start_slow_call(site, command)
    try:
        assert site.permission(site.run(command, site.shell("date"))) == "deny"
        assert end_resident(site.environ)
    finally:
        site.write("go", "")
    assert site.permission(json.loads(hook.communicate()[0])) == "deny"
    assert site.run(command, site.shell("ls")).stdout == ""
    assert [record.decision for record in site.records()] == ["block", "block", "allow"]


def test_the_resident_leaves_when_idle_or_asked_to(site, command):
    site.run(command, site.shell("ls"), GOPPI_RESIDENT_IDLE_SECONDS="0.2")
    wait_until(lambda: resident_pid(site.environ) is None)
    site.run(command, site.shell("pwd"))
    os.kill(resident_pid(site.environ), signal.SIGTERM)
    wait_until(lambda: resident_pid(site.environ) is None)
    assert len(site.records()) == 2


def test_a_socket_folder_that_others_can_enter_is_not_used(site, command):
    folder = Path(site.environ["XDG_RUNTIME_DIR"], f"goppi-{os.getuid()}")
    folder.mkdir()
    folder.chmod(0o755)
    assert site.permission(site.run(command, site.shell("date"))) == "deny"
    assert list(folder.iterdir()) == []


def test_a_runtime_folder_too_long_for_a_socket_still_gets_a_resident(site, command):
    site.environ["XDG_RUNTIME_DIR"] = str(site.folder / ("x" * 120))
    assert site.permission(site.run(command, site.shell("date"))) == "deny"
    assert resident_pid(site.environ)


@pytest.mark.parametrize("given", [b"", b"{", b"x" * (20 << 20)], ids=["empty", "broken", "huge"])
def test_bad_input_is_denied_by_the_installed_command(site, command, given):
    assert site.permission(site.run(command, given)) == "deny"


@pytest.mark.parametrize("lost", ["python", "package", "script"])
def test_a_broken_installation_refuses_calls_names_the_fix_and_lets_the_turn_end(site, host, lost):
    site.goppi("install", host)
    generated = site.project / "agent-harness/provider-adapters" / host
    paths = generated / "local/python.sh"
    if lost == "script":
        shutil.rmtree(generated)
    else:
        # The interpreter under the virtual environment starts, but has no goppi.
        python = "/gone/python" if lost == "python" else os.path.realpath(GOPPI.with_name("python"))
        paths.write_text(f"{paths.read_text()}python={python}\n")
    refused = site.run(site.command(host), site.shell("touch x"))
    assert refused.returncode == 2
    assert f"goppi install {host}" in refused.stderr
    assert site.run(site.command(host, "Stop"), site.payload("Stop")).returncode == 0


def test_a_teammates_clone_uses_their_goppi_or_else_refuses(site, command):
    site.git("add", "-A")
    site.git("commit", "-m", "Add goppi")
    clone = site.folder / "clone"
    site.git("clone", site.project, clone)
    payload = site.shell("date", cwd=str(clone))
    assert site.run(command, payload, cwd=clone).returncode == 2
    assert "no_date" in site.run(command, payload, cwd=clone, **WITH_GOPPI).stdout
    assert (clone / "agent-harness/runs/session/trace.jsonl").exists()
    site.goppi("install", "claude-code", cwd=clone)
    assert site.git("status", "--porcelain", cwd=clone) == ""
    assert "no_date" in site.run(command, payload, cwd=clone).stdout


@pytest.mark.parametrize("is_committed", [True, False])
def test_a_git_worktree_uses_the_main_ones_installation_and_runs(site, command, is_committed):
    site.git("add", "-A" if is_committed else "agent-harness/hooks")
    site.git("commit", "-m", "Add goppi")
    worktree = site.folder / "worktree"
    site.git("worktree", "add", worktree)
    assert "no_date" in site.run(command, site.shell("date", cwd=str(worktree)), cwd=worktree).stdout
    assert len(site.records()) == 1


def add_worktree(site, repository, folder, is_relative):
    """With the links that `git worktree add --relative-paths` writes, which needs git 2.48."""
    site.git("worktree", "add", "--detach", folder, cwd=repository)
    if is_relative:
        own = Path((folder / ".git").read_text().removeprefix("gitdir:").strip())
        (folder / ".git").write_text(f"gitdir: {os.path.relpath(own, folder)}\n")
        (own / "gitdir").write_text(f"{os.path.relpath(folder / '.git', own)}\n")
    return folder


def assert_governed(site, command, top):
    (deep := top / "src" / "deep").mkdir(parents=True)
    for folder in (top, deep):
        assert "no_date" in site.run(command, site.shell("date", cwd=str(folder)), cwd=folder).stdout
        assert site.permission(site.run(command, site.shell("ls", cwd=str(folder)), cwd=folder)) is None


@pytest.mark.parametrize("is_committed", [True, False])
def test_a_worktree_with_relative_links_is_governed(site, command, is_committed):
    site.git("add", "-A" if is_committed else "agent-harness/hooks")
    site.git("commit", "-m", "Add goppi")
    assert_governed(site, command, add_worktree(site, site.project, site.folder / "modules" / "a b", True))


@pytest.mark.parametrize("is_relative", [True, False])
@pytest.mark.parametrize("repository", ["shop.git", "shop/.bare", "shop/.git"])
def test_every_worktree_of_a_bare_repository_uses_the_one_installation(site, command, repository, is_relative):
    site.git("add", "-A")
    site.git("commit", "-m", "Add goppi")
    site.git("clone", "--bare", site.project, bare := site.folder / repository)
    first, second = (add_worktree(site, bare, site.folder / "shop" / name, is_relative) for name in ("one", "another"))
    assert site.run(command, site.shell("ls", cwd=str(second)), cwd=second).returncode == 2
    site.goppi("install", "claude-code", cwd=first)
    assert_governed(site, command, second)
    assert is_trusted(locate(None, second, site.environ), site.environ)
    site.goppi("trust", "--revoke", cwd=second)
    assert not is_trusted(locate(None, first, site.environ), site.environ)


def test_a_repository_gains_no_trust_by_calling_a_trusted_folder_its_worktree(site, command):
    site.git("add", "-A")
    site.git("commit", "-m", "Add goppi")
    site.git("clone", "--bare", site.project, bare := site.folder / "download.git")
    folder = add_worktree(site, bare, site.folder / "download", False)
    site.write(bare / "worktrees/claimed/gitdir", str(site.project / ".git"))
    assert not is_trusted(locate(None, folder, site.environ), site.environ)


def test_the_search_ends_in_a_worktree_that_has_no_installation(site, command):
    site.git("commit", "--allow-empty", "-m", "Start")
    site.git("clone", "--bare", site.project, bare := site.folder / "shop.git")
    folder = add_worktree(site, bare, site.folder / "empty", True)
    assert site.run(command, site.shell("ls", cwd=str(folder)), cwd=folder).returncode == 2


def test_a_submodule_is_governed_by_the_project_around_it(site, command):
    site.git("init", library := site.folder / "library")
    site.git("commit", "--allow-empty", "-m", "Start", cwd=library)
    site.git("-c", "protocol.file.allow=always", "submodule", "add", library, "vendor/library")
    assert_governed(site, command, site.project / "vendor/library")


def test_a_submodule_with_its_own_workspace_and_its_worktree_are_governed(site, command):
    site.git("add", "-A")
    site.git("commit", "-m", "Add goppi")
    site.git("init", outer := site.folder / "outer")
    site.git("-c", "protocol.file.allow=always", "submodule", "add", site.project, "inner", cwd=outer)
    site.goppi("install", "claude-code", cwd=outer / "inner")
    assert_governed(site, command, outer / "inner")
    assert_governed(site, command, add_worktree(site, outer / "inner", site.folder / "worktree", False))


def test_in_a_monorepo_only_the_package_with_a_workspace_is_governed(site):
    (site.project / "agent-harness").rmdir()
    site.write("services/api/agent-harness/hooks/date.yaml", BLOCK_DATE)
    inside, sibling = site.write("services/api/src/a.py", "").parent, site.write("web/a.js", "").parent
    site.goppi("install", "claude-code", cwd=inside)
    command = site.command("claude-code", settings=site.project / ".claude/settings.local.json")
    for folder, expected in ((inside, "deny"), (sibling, None)):
        done = site.run(command, site.shell("date", cwd=str(folder)), cwd="/", CLAUDE_PROJECT_DIR=str(folder))
        assert site.permission(done) == expected


def test_a_call_is_refused_when_nothing_says_where_the_project_is(site, command):
    assert site.run(command, site.shell("date"), cwd=site.home).returncode == 2


def test_the_hook_command_can_observe(site):
    site.hooks(BLOCK_DATE)
    assert site.permission(site.run(f"{GOPPI} hook codex --observe", site.shell("date"))) is None
    assert [vote.decision for vote in site.records("pre_tool_use")[0].votes] == ["block"]


def test_a_checkout_with_crlf_line_endings_still_works(site, command):
    site.git("add", "-A")
    site.git("commit", "-m", "Add goppi")
    site.git("clone", "-c", "core.autocrlf=true", site.project, clone := site.folder / "clone")
    assert site.permission(site.run(command, site.shell("date", cwd=str(clone)), cwd=clone, **WITH_GOPPI)) == "deny"


def test_a_hook_that_is_told_to_end_ends_its_check_and_refuses_the_call(site):
    site.write("wait.sh", "echo $$ > pid; touch started; exec sleep 60\n")
    site.hooks("{id: slow, event: pre_tool_use, run: sh wait.sh, timeout: 60}")
    hook = start_slow_call(site, f"exec {GOPPI} hook claude-code")
    hook.terminate()
    assert site.permission(json.loads(hook.communicate()[0])) == "deny"
    wait_for_end(int((site.project / "pid").read_text()))


def test_after_a_resident_that_hung_the_client_gives_up_before_the_hosts_time_limit():
    with pytest.raises(SystemExit, match="did not answer in time"):
        hook_fallback.answer(hook_client, b"", TimeoutError(), started=os.times().elapsed - 595)
