from datetime import UTC, datetime, timedelta

import pytest
from support.databases import new_database
from support.projects import recorded
from support.real_systems import postgres_server

pytestmark = pytest.mark.real


def test_every_command_works_on_a_team_store(project, record):
    with postgres_server() as cluster, new_database(cluster) as url:
        project.write("harness.yaml", f"store: {url}")
        project.goppi("trust")
        record.reload()
        record.now = datetime.now(UTC) - timedelta(minutes=5)
        for run_id in "abcd":
            record.shell("make docs", run_id, status="error", result="No rule to make target")
            for number in range(3):
                record.call("lookup", run_id, agent="finder", result=str(number) * 9000, number=number)
        record.call("list_orders", "a", agent="finder", result="none")
        record.call("send_email", "waiting", to="a")

        for status in ("imported", "unchanged"):
            runs = project.json("import", "claude-code", recorded("claude-code/transcript.jsonl"))["runs"]
            assert [run["status"] for run in runs] == [status]
        assert project.json("stats")["total"]["total_tokens"] == runs[0]["usage"]["total_tokens"] > 0
        assert project.json("replay")["decisions"]["require_approval"] == 1
        (hook,) = (draft for draft in project.json("promote")["drafts"] if draft["kind"] == "hook")
        assert sorted(hook["replay"]["caught"]) == list("abcd")
        assert project.json("export", "-o", "spans.jsonl")["runs"] == 6
        assert "split_agent" in [finding["code"] for finding in project.json("audit")["findings"]]
        report = project.json("prune", "--keep", "0")
        assert (len(report["removed"]), report["kept_pending"]) == (5, ["waiting"])
        assert project.json("stats")["runs"] == 1
        assert not list(project.workspace.rglob("trace.jsonl"))
        record.harness.store.close()
