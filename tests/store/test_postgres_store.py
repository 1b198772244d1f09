import contextlib
import subprocess
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from support.real_systems import free_port
from support.store_contract import StoreContract, add

from goppi.core.errors import StoreError
from goppi.core.trace_hashes import key_of
from goppi.store.postgres import PostgresStore, migrations


def run_sql(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


def drop_connections(url):
    ours = "datname = current_database() AND application_name = 'goppi'"
    assert run_sql(url, f"SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE {ours}")


@pytest.mark.real
class TestPostgresStore(StoreContract):
    @pytest.fixture
    def store(self, database):
        with contextlib.closing(PostgresStore(database)) as store:
            yield store

    def test_machines_that_share_the_database_hash_with_one_key(self, database):
        def key(_):
            with contextlib.closing(PostgresStore(database)) as store:
                return key_of(store)

        with ThreadPoolExecutor(4) as pool:
            assert len(set(pool.map(key, range(4)))) == 1

    def test_a_long_journal_is_read_whole_and_in_order(self, store):
        lines = [b"%d" % number for number in range(4000)]
        add(store.trace("r"), *lines)
        assert list(store.trace("r").lines()) == lines

    def test_a_name_that_no_column_of_text_could_hold_is_kept(self, store):
        name = "a\0b" + "".join(map(str, range(5000)))
        add(store.trace(name), b"1")
        assert [run.run_id for run in store.runs()] == [name]

    def test_more_threads_than_connections_may_read_documents_under_nested_locks(self, store):
        def work(number):
            outer = store.journal("suites", "s")
            with outer.locked():
                store.documents.put("ticket", str(number), b"1")
                add(store.trace(str(number)), b"1")
                outer.append(b"1")

        with ThreadPoolExecutor(40) as threads:
            list(threads.map(work, range(40)))
        assert len(store.documents.all("ticket")) == len(list(store.runs())) == 40

    def test_a_dropped_connection_is_replaced_unnoticed(self, store, database):
        add(store.trace("r"), b"1")
        store.documents.put("ticket", "a", b"1")
        drop_connections(database)
        add(store.trace("r"), b"2")
        assert store.documents.get("ticket", "a") == b"1"

    def test_nothing_is_appended_after_the_lock_was_lost(self, store, database):
        journal = store.trace("r")
        with pytest.raises(StoreError), journal.locked():
            drop_connections(database)
            journal.append(b"late")
        assert list(store.trace("r").lines()) == []

    def test_a_killed_holder_frees_its_locks_and_keeps_its_lines(self, store, database):
        holder = f"""if True:
            from goppi.store.postgres import PostgresStore
            store = PostgresStore({database!r})
            with store.exclusive("job"), (journal := store.trace("r")).locked():
                journal.append(b"kept")
                print(flush=True)
                input()"""
        with subprocess.Popen([sys.executable, "-c", holder], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
            child.stdout.readline()
            with store.exclusive("job", wait=False) as is_ours:
                assert not is_ours
            child.kill()
        with store.exclusive("job"):
            add(store.trace("r"), b"next")
        assert list(store.trace("r").lines()) == [b"kept", b"next"]

    def test_first_users_migrate_once_between_them(self, database):
        with ThreadPoolExecutor(6) as threads:
            assert not any(threads.map(lambda _: PostgresStore(database).has_run("r"), range(6)))
        assert run_sql(database, "SELECT count(*) FROM goppi_migrations") == [(len(migrations.MIGRATIONS),)]

    def test_a_newer_goppi_migrates_and_an_older_one_then_refuses(self, store, database, monkeypatch):
        add(store.trace("r"), b"kept")
        with monkeypatch.context() as newer:
            newer.setattr(migrations, "MIGRATIONS", [*migrations.MIGRATIONS, "ALTER TABLE goppi_lines ADD note text"])
            assert list(PostgresStore(database).trace("r").lines()) == [b"kept"]
        with pytest.raises(StoreError, match="Upgrade goppi"):
            PostgresStore(database).has_run("r")

    def test_a_failed_migration_leaves_nothing_behind(self, database, monkeypatch):
        monkeypatch.setattr(migrations, "MIGRATIONS", [*migrations.MIGRATIONS, "no such statement"])
        with pytest.raises(StoreError):
            PostgresStore(database).has_run("r")
        assert run_sql(database, "SELECT tablename FROM pg_tables WHERE tablename LIKE 'goppi%'") == []


@pytest.mark.parametrize(
    "address",
    [
        "goppi:hunter2@127.0.0.1:{port}/db",
        "goppi@127.0.0.1:{port}/db?password=hunter2",
        "goppi:p@hunter2@127.0.0.1:{port}/db",
        "goppi:hunter2/x@127.0.0.1:{port}/db",
        "goppi:hunter2%zz@127.0.0.1:{port}/db",
    ],
)
@pytest.mark.parametrize("use", [lambda store: add(store.trace("r"), b"1"), lambda store: store.documents.all("a")])
def test_an_unusable_store_is_an_error_that_hides_the_password(address, use):
    url = "postgresql://" + address.format(port=free_port())
    with pytest.raises(StoreError) as raised:
        use(PostgresStore(url))
    assert "hunter2" not in "".join(traceback.format_exception(raised.value))
