"""What every `Store` must do. A test class inherits this and supplies a `store` fixture."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from goppi.core.storage import JournalReplaced


def record_of(run_id):
    import json

    return json.dumps({"event": "on_run_start", "run_id": run_id}, ensure_ascii=False).encode()


def add(journal, *lines):
    with journal.locked():
        journal.append(*lines)


class StoreContract:
    def test_a_journal_gives_each_reader_only_what_it_has_not_seen(self, store):
        ours, theirs = store.trace("r"), store.trace("r")
        add(ours, b"1", b"2")
        add(theirs, b"3")
        assert list(ours.unseen()) == [b"3"]
        assert list(theirs.unseen()) == [b"1", b"2"]
        assert list(ours.unseen()) == list(theirs.unseen()) == []
        assert list(store.trace("r").lines()) == [b"1", b"2", b"3"]

    def test_reading_does_not_start_a_run(self, store):
        assert list(store.trace("r").lines()) == list(store.trace("r").unseen()) == []
        assert not store.has_run("r")
        assert list(store.runs()) == []

    def test_the_lock_makes_read_then_append_atomic(self, store):
        def count(_):
            journal = store.trace("r")
            with journal.locked():
                journal.append(b"%d" % len(list(journal.unseen())))

        with ThreadPoolExecutor(8) as threads:
            list(threads.map(count, range(40)))
        assert list(store.trace("r").lines()) == [b"%d" % number for number in range(40)]

    def test_a_reader_is_told_when_its_run_was_removed_and_begun_again(self, store):
        reader = store.trace("r")
        add(store.trace("r"), b"old")
        assert list(reader.unseen()) == [b"old"]
        store.remove_run("r")
        add(store.trace("r"), b"new", b"newer")
        with pytest.raises(JournalReplaced):
            list(reader.unseen())
        assert list(reader.unseen()) == [b"new", b"newer"]

    @pytest.mark.parametrize("run_id", ["plain", "../../escape", "a/b", "세션 1", ".goppi", "x" * 400])
    def test_any_run_id_is_listed_as_it_was_given(self, store, run_id):
        add(store.trace(run_id), record_of(run_id))
        store.write_file(run_id, "result.md", "결과".encode())
        assert [run.run_id for run in store.runs()] == [run_id]
        assert store.read_file(run_id, "result.md") == "결과".encode()
        store.remove_run(run_id)
        assert not store.has_run(run_id)
        assert store.read_file(run_id, "result.md") is None

    def test_a_runs_size_grows_with_each_record(self, store):
        add(store.trace("r"), record_of("r"))
        (before,) = store.runs()
        add(store.trace("r"), record_of("r"))
        (after,) = store.runs()
        assert after.size > before.size

    def test_other_journals_are_listed_by_kind_and_are_no_runs(self, store):
        add(store.journal("suites", "가/b"), b"1")
        add(store.journal("audit", "log"), b"2")
        assert store.journal_names("suites") == ["가/b"]
        assert list(store.runs()) == []
        store.remove_journal("suites", "가/b")
        assert store.journal_names("suites") == []

    def test_documents_are_replaced_and_erased_by_kind_and_key(self, store):
        store.documents.put("ticket", "a", b"1")
        store.documents.put("ticket", "b", b"\x00\xff")
        store.documents.put("receipt", "a", b"other")
        store.documents.put("ticket", "a", b"2")
        assert store.documents.all("ticket") == {"a": b"2", "b": b"\x00\xff"}
        store.documents.erase("ticket", *map(str, range(600)), "a")
        assert store.documents.get("ticket", "a") is None
        assert store.documents.get("receipt", "a") == b"other"

    def test_an_exclusive_lock_has_one_holder(self, store):
        with store.exclusive("job") as first, store.exclusive("job", wait=False) as second:
            assert (first, second) == (True, False)
        with store.exclusive("job", wait=False) as third:
            assert third
