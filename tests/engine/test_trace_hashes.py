import hashlib
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

from support.projects import Project, call

from goppi.core.trace_hashes import TraceHashes, key_of
from goppi.store.local import LocalStore

LOGIN = call("login", passcode="4821")
REFUSED = LOGIN | {"event": "post_tool_use", "status": "error", "result": "wrong passcode"}
LOOPS = "{id: loops, loop: {tools: {login: {fruitless: 9}}}}"


def hashes_in(project):
    found = set()
    for record in project.trace():
        facts = record["facts"]
        found |= {record["arguments_hash"], facts["call_key"], facts.get("result_hash"), *facts.get("secret_marks", ())}
        found |= {part for note in facts.get("notes", {}).values() for part in note if len(str(part)) == 12}
    return found - {None}


def test_the_right_guess_at_a_masked_value_gives_none_of_the_hashes_in_a_trace(project, tmp_path):
    guesser = Project(tmp_path / "guesser")
    for each in (project, guesser):
        harness = each.hooks(LOOPS)
        for event in (LOGIN, REFUSED, call("login", password="summer2024")):
            harness.decide(event | {"cwd": "/srv"})
    assert len(hashes_in(project)) >= 8
    assert not hashes_in(project) & hashes_in(guesser)


def test_the_key_is_private_and_in_no_file_of_the_run(project):
    project.load().decide(LOGIN)
    kept = project.workspace / "runs/.goppi/keys/hashes.jsonl"
    assert kept.stat().st_mode & 0o077 == 0
    assert kept.read_text().strip('"\n') not in str(project.trace())


def test_processes_that_start_at_once_agree_on_the_key(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(lambda _: key_of(LocalStore(tmp_path / "runs")), range(8)))) == 1


def test_a_long_lived_process_follows_the_key_of_a_store_that_was_made_anew(project):
    harness = project.load()
    harness.decide(LOGIN)
    shutil.rmtree(project.workspace / "runs")
    project.decide(LOGIN, LOGIN)
    harness.decide(LOGIN)
    assert len({record["arguments_hash"] for record in project.trace()}) == 1


def test_a_loop_that_began_with_plain_hashes_is_stopped_on_time_and_new_calls_are_keyed(project, monkeypatch):
    def fail(run_id):
        project.load().decide(LOGIN | {"run_id": run_id})
        return project.load().decide(REFUSED | {"run_id": run_id}).decision

    expected = [fail("keyed") for _ in range(4)]
    with monkeypatch.context() as patch:
        patch.setattr(TraceHashes, "keyed", lambda self, digest: digest)
        decisions = [fail("r"), fail("r")]
    assert "stop_and_report" in expected[2:]
    assert [*decisions, fail("r"), fail("r")] == expected
    project.load().decide(call("login", passcode="7777"))
    assert [project.trace()[index]["arguments_hash"][0] == "k" for index in (0, -1)] == [False, True]


def test_a_loop_is_replayed_alike_on_a_machine_with_another_key(project, tmp_path):
    harness, elsewhere = project.load(), Project(tmp_path / "elsewhere")
    for _ in range(5):
        if harness.decide(LOGIN).proceeds:
            harness.decide(REFUSED)
    elsewhere.load().decide(call("login", "other"))
    shutil.copytree(project.workspace / "runs/r", elsewhere.workspace / "runs/r")
    here, there = (each.json("replay", "r", exit_code=None)["runs"][0] for each in (project, elsewhere))
    assert here == there
    assert there["stopped_by"] == "stuck_loop"


def test_an_echo_is_known_by_the_plain_mark_of_an_older_trace(project):
    mark = f"10:{hashlib.blake2s(b'summer2024', digest_size=4).hexdigest()}"
    first = {"event": "on_run_start", "run_id": "r", "facts": {"secret_marks": [mark]}}
    project.write("runs/r/trace.jsonl", json.dumps(first) + "\n")
    project.load().decide({"event": "pre_response", "run_id": "r", "response": "I used summer2024."})
    assert project.trace()[1]["response"] == "I used [masked]."
