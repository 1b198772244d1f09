import time
from datetime import UTC, datetime, timedelta

import msgspec
from support.projects import shell
from support.waiting import wait_until

from goppi.api.pruning import prune_runs
from goppi.calibration.queue import queue_sample
from goppi.hosts.opencode.codec import SessionInfo


def stored(record):
    return sorted(run.run_id for run in record.harness.store.runs())


def test_old_runs_go_and_pending_ones_stay(project, record):
    record.now = datetime.now(UTC) - timedelta(days=60)
    record.shell("ls", "old")
    expired = record.call("send_email", "expired", to="long-gone@example.com")
    record.event("on_run_end", "suspended", status="pending")
    record.now = datetime.now(UTC) - timedelta(minutes=5)
    record.shell("ls", "new")
    waiting = record.call("send_email", "waiting", to="a")
    record.harness.approvals.approve(record.call("send_email", "approved", to="b").ticket)

    assert sorted(project.json("prune", "--dry-run")["removed"]) == ["expired", "old"]
    assert len(stored(record)) == 6
    project.goppi("prune")
    assert stored(record) == ["approved", "new", "suspended", "waiting"]
    assert record.harness.engine.tickets.get(expired.ticket) is None
    report = project.json("prune", "--older-than", "0s")
    assert (report["removed"], sorted(report["kept_pending"])) == (["new"], ["approved", "suspended", "waiting"])
    project.goppi("approvals", "approve", waiting.ticket)


def test_keeping_the_newest(project, record):
    for run_id in "abc":
        record.shell("ls", run_id)
    project.goppi("prune", "--keep", "2")
    assert stored(record) == ["b", "c"]


def test_a_suite_goes_with_its_last_trial(project):
    project.write("fixtures/f.yaml", "cases: [{id: a, input: hi, repeat: 2, expected: {contains: hi}}]")
    suite_id = project.json("run", "--runtime", "command:echo hi")["suite_id"]
    assert project.json("prune", "--keep", "1")["removed_suites"] == []
    assert project.json("prune", "--keep", "0", "--dry-run")["removed_suites"] == [suite_id]
    project.goppi("report", suite_id)
    assert project.json("prune", "--keep", "0")["removed_suites"] == [suite_id]
    project.goppi("report", suite_id, exit_code=2)


def test_unmasked_data_does_not_outlive_its_run(project, record):
    record.now = datetime.now(UTC) - timedelta(days=60)
    record.shell("ls", "old")
    orphan = record.call("send_email", "deleted", to="a").ticket
    record.event("on_run_end", "waits", status="pending")
    store = record.harness.store
    store.remove_run("deleted")
    for key in ("old", "old-step", "waits", "waits-first-step"):
        store.documents.put("checkpoint", key, b"{}")
    project.goppi("prune")
    assert sorted(store.documents.all("checkpoint")) == ["waits", "waits-first-step"]
    assert record.harness.engine.tickets.get(orphan) is None


def test_the_setting_prunes_when_a_run_starts_and_takes_what_hosts_kept(project, record):
    record.shell("ls", "recent")
    record.now = datetime.now(UTC) - timedelta(days=10)
    record.shell("ls", "old")
    store = record.harness.store
    for parent in ("old", "recent"):
        journal = store.journal("opencode-subagents", f"child-of-{parent}")
        with journal.locked():
            journal.append(msgspec.json.encode(SessionInfo(f"child-of-{parent}", parent, "helper")))
    project.write("harness.yaml", "runs: {keep_days: 7}")
    project.load().decide(shell("ls", "today"))
    wait_until(lambda: store.journal_names("opencode-subagents") == ["child-of-recent"])
    assert stored(record) == ["recent", "today"]


def test_what_a_baseline_or_a_label_needs_stays(project):
    project.write("fixtures/f.yaml", "cases: [{id: a, input: hi, repeat: 1, expected: {contains: hi}}]")
    project.write("evaluators/e.yaml", "{id: tone, type: rule, rules: [{contains: hi}]}")
    run = ("run", "--runtime", "command:echo hi")
    baseline, labelled = (project.json(*run)["suite_id"] for _ in range(2))
    engine = project.load().engine
    assert queue_sample(engine, "tone", 1, labelled)
    latest = project.json(*run, "--baseline", baseline, exit_code=None)["suite_id"]
    assert prune_runs(engine, time.time() + 1, spares_latest=True).removed == []
    report = project.json("prune", "--keep", "0")
    assert (report["removed_suites"], len(report["kept_needed"])) == ([latest], 2)
