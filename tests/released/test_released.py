"""What a release stored opens whole, resumes and enforces with today's code. write_sample.py says what that is."""

import json
import sys
import tarfile
from pathlib import Path

import pytest
from support import real_systems
from support.installed import GOPPI
from support.released import HOOK_SETTINGS, PLACE, PROJECT, Sample, empty_place

import goppi

SAMPLES = [
    pytest.param(path, id=path.name.removesuffix(".tar.xz"), marks=[pytest.mark.real] * ("postgres" in path.name))
    for path in sorted(Path(__file__).parent.glob("*.tar.xz"))
]


@pytest.fixture(params=SAMPLES)
def sample(request):
    with empty_place():
        with tarfile.open(request.param) as packed:
            packed.extractall(PLACE, filter="tar")
        sample = Sample(GOPPI)
        sample.said = json.loads((PLACE / "said.json").read_text())
        sample.run("git", "init", "--quiet")
        for path in PROJECT.rglob("python.sh"):
            package = str(Path(goppi.__file__).parent)
            path.write_text(path.read_text().replace("<python>", sys.executable).replace("<goppi>", package))
        if (dump := PLACE / "database.sql").exists():
            database = request.getfixturevalue("database")
            sample.run(real_systems.program("psql"), "--set", "ON_ERROR_STOP=1", "--file", dump, database)
            sample.environ["GOPPI_STORE"] = database
        yield sample


def within(today, released):
    """Today's data without the keys that the release did not have."""
    if isinstance(today, dict) and isinstance(released, dict):
        return {key: within(today[key], value) for key, value in released.items() if key in today}
    if isinstance(today, list) and isinstance(released, list) and len(today) == len(released):
        return list(map(within, today, released))
    return today


def tickets_of(sample, run_prefix):
    return [ticket["id"] for ticket in sample.said["tickets"] if ticket["run_id"].startswith(run_prefix)]


def test_suites_and_tickets_read_as_they_did(sample):
    for suite in sample.said["suites"]:
        assert within(sample.json("report", suite["suite_id"]), suite) == suite
    assert within(sample.json("approvals", "list")["tickets"], sample.said["tickets"]) == sample.said["tickets"]
    assert "No idea." in sample.goppi("trace", f"{sample.said['suites'][0]['suite_id']}-unknown-0")


def test_a_suite_is_graded_again_from_its_files(sample):
    suite = sample.said["suites"][0]
    again = sample.json("report", suite["suite_id"], "--rescore", exit_code=1)
    assert (again["counts"]["passed"], again["counts"]["failed"]) == (2, 2)


@pytest.mark.parametrize(("index", "passed", "exit_code"), [(0, 4, 1), (1, 1, 0)], ids=["runner", "python"])
def test_a_suite_that_waits_goes_on_after_approval(sample, index, passed, exit_code):
    suite_id = sample.said["suites"][index]["suite_id"]
    for ticket in tickets_of(sample, suite_id):
        sample.goppi("approvals", "approve", ticket, "--by", "tester")
    report = sample.json("resume", suite_id, exit_code=exit_code)
    assert (report["counts"]["passed"], report["counts"]["pending"], report["valid"]) == (passed, 0, True)


def test_a_run_resumes_from_its_checkpoint_and_repeats_no_call(sample):
    ticket = sample.said["tickets"][-1]
    sample.goppi("approvals", "approve", ticket["id"], "--by", "tester")
    assert "Refund: refunded" in sample.goppi("resume", ticket["checkpoint"])
    assert (PLACE / "effects.log").read_text().splitlines() == ["note A1", "refund A1"]


def test_a_hosts_ticket_permits_its_call_once(sample):
    [ticket] = tickets_of(sample, "codex-session")
    assert ticket in sample.hook("codex", "npm publish", "again")["permissionDecisionReason"]
    sample.goppi("approvals", "approve", ticket, "--by", "tester")
    assert "permissionDecision" not in sample.hook("codex", "npm publish", "approved")
    assert sample.hook("codex", "npm publish", "once-more")["permissionDecision"] == "deny"


def test_a_receipt_holds_until_its_file_changes(sample):
    sample.goppi("verify", "--status")
    (PROJECT / "shop.py").write_text("price = 4\n")
    sample.goppi("verify", "--status", exit_code=3)


def test_labels_and_their_calibration_are_kept(sample):
    [corrected] = sample.json("run", "--case", "shipped", "--case", "unknown", exit_code=1)["corrected"]
    assert (corrected["labels"], corrected["refused"]) == (20, None)
    assert sample.json("calibrate", "helpful")["confusion"] == sample.said["labelled"]["confusion"]


@pytest.mark.parametrize("host", HOOK_SETTINGS)
def test_an_installed_hook_enforces_and_can_be_taken_out(sample, host):
    assert sample.hook(host, "ls", "harmless") == {}
    refusal = sample.hook(host, "make deploy", "refused")
    assert (refusal["permissionDecision"], "no_deploys" in refusal["permissionDecisionReason"]) == ("deny", True)
    sample.goppi("install", host)
    assert (PROJECT / HOOK_SETTINGS[host]).read_text().count('"PreToolUse"') == 1
    assert sample.hook(host, "make deploy", "refused-again")["permissionDecision"] == "deny"
    sample.goppi("uninstall", host)
    assert not (PROJECT / HOOK_SETTINGS[host]).exists()
