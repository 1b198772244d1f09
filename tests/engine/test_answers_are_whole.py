"""Whichever operation of the store fails, an answer is given wholly or not at all."""

import itertools
import os
import random
import resource

import pytest
from support.databases import new_database
from support.failing_store import WAYS, FailingStore, Killed
from support.projects import call

from goppi.core.errors import StoreError
from goppi.runs.pruning import prune
from goppi.store.local import LocalStore

EDITED = {"to": "b@example.com"}
ANSWERS = {
    "approve": lambda approvals, ticket, run: approvals.approve(ticket),
    "reject": lambda approvals, ticket, run: approvals.reject(ticket, reason="no"),
    "edit": lambda approvals, ticket, run: approvals.edit(ticket, EDITED),
    "grant": lambda approvals, ticket, run: approvals.edit(ticket, {"max_tool_calls": 1}),
    "lift": lambda approvals, ticket, run: approvals.lift(run, add={"max_tool_calls": 1}),
}
BUDGET = "{id: b, when: {tool_name: search}, limits: {max_tool_calls: 1}, thresholds: {warn_at: 9}}"


@pytest.fixture(params=["local", pytest.param("postgres", marks=pytest.mark.real)])
def new_store(request, tmp_path):
    if request.param == "local":
        numbers = itertools.count()
        yield lambda: LocalStore(tmp_path / f"runs-{next(numbers)}")
        return
    from goppi.store.postgres import PostgresStore

    with new_database(request.getfixturevalue("cluster")) as url:
        store = PostgresStore(url)
        yield lambda: store
        store.close()


def hold(harness, answer, run):
    """The call that waits, and its ticket."""
    if answer in ("grant", "lift"):
        harness.decide(call("search", run, query="first"))
    event = call("search", run, query="second") if answer in ("grant", "lift") else call("send_email", run, to="a@b.c")
    return event, harness.decide(event).ticket


def logged(harness, run):
    return sorted(entry.event for entry in harness.approvals.audit_log() if entry.run_id == run)


@pytest.mark.parametrize("answer", ANSWERS)
def test_no_answer_is_half_given(project, new_store, answer):
    project.write("hooks/budget.yaml", BUDGET)
    project.write("tools.yaml", "tools: {search: read}")
    whole = ["on_approval", "on_stop_lifted"] if answer in ("grant", "lift") else ["on_approval"]
    chance, outcomes = random.Random(7), set()
    for number in itertools.count():
        for way in WAYS:
            store, run = FailingStore(new_store()), f"run {number} {way}"
            harness = project.load(store=store)
            event, ticket = hold(harness, answer, run)
            store.fail_at(number, way)
            try:
                ANSWERS[answer](harness.approvals, ticket, run)
                told = True
            except StoreError as error:
                told = None if "Whether the answer was recorded" in str(error) else False
            except Killed:
                told = None
            has_failed = store.has_failed
            store.mend()
            if way == "killed" or chance.random() < 0.5:
                harness = project.load(store=store)
            is_given = harness.approvals.get(ticket).status != "pending"
            assert told in (None, is_given), run
            assert logged(harness, run) == (whole if is_given else []), run
            outcomes.add(is_given)
            if not is_given:
                assert not harness.decide(event).proceeds, run
                ANSWERS[answer](harness.approvals, ticket, run)
            first, second = harness.decide(event), harness.decide(event)
            assert (first.proceeds, second.proceeds) == (answer != "reject", False), run
            assert first.arguments == (EDITED if answer == "edit" else None)
            harness.approvals.reject(harness.decide(call("send_email", f"after {run}")).ticket)
            store.remove_run(run)
            assert logged(harness, run) == whole, run
        if not has_failed:
            break
    assert outcomes == {True, False}


@pytest.mark.parametrize("way", WAYS[:3])
def test_a_store_that_fails_while_an_approval_is_used_never_lets_the_call_run_twice(project, new_store, way):
    for number in itertools.count():
        harness = project.load(store=(store := FailingStore(new_store())))
        event, ticket = hold(harness, "approve", f"run {number}")
        harness.approvals.approve(ticket)
        store.fail_at(number, way)
        decisions, has_failed = [harness.decide(event)], store.has_failed
        store.mend()
        decisions += [harness.decide(event), project.load(store=store).decide(event)]
        assert sum(decision.proceeds for decision in decisions) <= 1
        if not has_failed:
            assert decisions[0].proceeds
            break


def test_an_audit_log_with_no_room_loses_no_answer_even_to_pruning(project):
    harness = project.load()
    for number in range(30):
        harness.approvals.reject(harness.decide(call("send_email", f"old-{number}", body="x" * 3000)).ticket)
    event, ticket = hold(harness, "approve", "r")
    size = os.path.getsize(project.workspace / "runs/.goppi/audit/log.jsonl")

    def with_room(room):
        return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))}

    project.goppi("approvals", "approve", ticket, exit_code=2, **with_room(0))
    assert (harness.decide(event).proceeds, logged(harness, "r")) == (False, [])
    assert "audit log" in project.goppi("approvals", "approve", ticket, **with_room(size)).stderr
    assert project.json("approvals", "log", **with_room(0))["entries"][-1]["ticket"] == ticket
    assert harness.decide(event).proceeds
    assert "r" in prune(harness.engine, before=2**40, keep=0, dry_run=False, needed=()).removed
    assert logged(harness, "r") == ["on_approval"]
