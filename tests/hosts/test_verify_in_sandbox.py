"""`goppi verify`, run by the real Codex in a sandbox that cannot write to the project's runs."""

import pytest
from support.host_apis import Say, Shell
from support.host_programs import real_host
from support.installed import GOPPI

pytestmark = pytest.mark.real


@pytest.mark.parametrize("where", ["subfolder", "worktree"])
def test_its_receipt_satisfies_the_gate(site, where):
    with real_host("codex", site.folder) as codex:
        site.environ = codex.environ
        site.write("agent-harness/evaluators/a.yaml", "{id: tests, type: command, run: 'true', inline: false}")
        site.hooks("{id: gate, event: pre_response, evaluators: [tests]}")
        folder = site.write("packages/api/a.txt", "").parent
        site.goppi("install", "codex")
        codex.trust(site.project)
        site.git("add", "-A")
        site.git("commit", "-m", "Add goppi")
        if where == "worktree":
            site.git("worktree", "add", folder := site.folder / "worktree")
        codex.api.script(Shell(f"{GOPPI} verify tests"), Say("Done."))
        codex.run("Go.", "-c", "sandbox_workspace_write.exclude_slash_tmp=true", cwd=folder)
        assert [each.decision for each in site.records("pre_response", codex.session_id)] == ["allow"]
        assert not (site.project / "agent-harness/runs/.goppi/receipts").exists()
        assert site.git("status", "--porcelain", cwd=folder) == ""
