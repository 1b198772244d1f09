import pytest
from support.store_contract import StoreContract, add

from goppi.store.local import LocalStore
from goppi.store.memory import MemoryStore


class TestMemoryStore(StoreContract):
    @pytest.fixture
    def store(self):
        return MemoryStore()


class TestLocalStore(StoreContract):
    @pytest.fixture
    def store(self, tmp_path):
        return LocalStore(tmp_path / "runs")

    def test_a_torn_last_line_is_never_read_and_is_cut_before_the_next(self, store):
        add(store.trace("r"), b"whole")
        trace = store.folder / "r" / "trace.jsonl"
        trace.write_bytes(trace.read_bytes() + b"torn" * 50_000)
        assert list(store.trace("r").unseen()) == [b"whole"]
        add(store.trace("r"), b"next")
        assert trace.read_bytes() == b"whole\nnext\n"

    def test_what_is_stored_is_private_and_ignored_by_git(self, store):
        add(store.trace("r"), b"1")
        store.documents.put("ticket", "a", b"1")
        assert (store.folder / ".gitignore").read_text() == "*\n"
        for path in (store.folder, store.folder / "r" / "trace.jsonl", store.folder / ".goppi" / "state.db"):
            assert path.stat().st_mode & 0o077 == 0

    def test_an_erased_document_leaves_no_bytes_behind(self, store):
        store.documents.put("ticket", "a", b"hunter2-secret" * 900)
        store.documents.erase("ticket", "a")
        assert not [path for path in store.folder.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]
