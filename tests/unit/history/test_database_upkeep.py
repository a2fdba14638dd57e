"""Opening, migrating and pruning the history's database."""

import socket
import uuid

import pytest
from history_records import junit
from in_process import run_command

from pytest_teardown_sentinel.history import schema
from pytest_teardown_sentinel.history.databases import connect
from pytest_teardown_sentinel.history.store import open_store
from pytest_teardown_sentinel.history.test_sets import pack

pytest_plugins = ["history_fixtures"]


def test_a_migration_keeps_the_data_and_an_older_release_then_refuses_it(history, monkeypatch):
    later_migrations = (*schema.MIGRATIONS, "ALTER TABLE sentinel_runs ADD COLUMN extra TEXT")
    history.add_junit("F.F")
    before = history.ask("flaky")

    with monkeypatch.context() as later_release:
        later_release.setattr(schema, "MIGRATIONS", later_migrations)
        assert history.ask("flaky") == before

    refused = history.run("ingest", history.write(junit("b", "F")))
    assert refused.status == 2
    assert "upgrade" in refused.err

    monkeypatch.setattr(schema, "MIGRATIONS", later_migrations)
    assert history.ask("flaky") == before


def test_prune_deletes_only_old_runs(history):
    history.add_junit("FF")  # in 2023
    history.ask("ingest", history.write(junit("recent", "F")))
    assert history.ask("prune", "--keep-days=30") == {"deleted": 2}
    assert [test["nodeid"] for test in history.flaky_tests()] == ["m::recent"]


@pytest.fixture
def closed_port():
    """Return a port of ours that refuses connections, since it is bound but does not listen."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:hunter2@127.0.0.1:{port}/x",
        "postgresql://me:hunter2%zz@127.0.0.1:{port}/x",
        "postgresql://127.0.0.1:{port}/x?password=hunter2",
        "mysql://me:hunter2@127.0.0.1:{port}/x",
    ],
)
def test_a_password_is_never_printed(tmp_path, closed_port, url):
    result = run_command(tmp_path, "history", "flaky", "--db", url.format(port=closed_port))
    assert result.status == 2
    assert "hunter2" not in result.out
    assert "hunter2" not in result.err


def test_a_file_that_is_no_database_is_left_alone(tmp_path):
    notes = tmp_path / "notes"
    notes.write_text("my notes " * 50)
    result = run_command(tmp_path, "history", "ingest", tmp_path, "--db", notes)
    assert result.status == 2
    assert "not a database" in result.err
    assert notes.read_text() == "my notes " * 50


@pytest.fixture
def ascii_database(postgres_server):
    """Return a connection to a new PostgreSQL database whose encoding is not UTF-8."""
    name = f"test_{uuid.uuid4().hex}"
    options = "ENCODING 'SQL_ASCII' LOCALE 'C' TEMPLATE template0"
    postgres_server.connection.execute(f"CREATE DATABASE {name} {options}")
    client = connect(postgres_server.url_with(f"dbname={name}"), create=False)
    yield client
    client.close()
    postgres_server.connection.execute(f"DROP DATABASE {name}")


def test_postgresql_keeps_text_and_is_left_nothing_that_a_pooler_would_hand_on(ascii_database):
    ascii_database.execute_many("SELECT ?::text", [["größe"]] * 10)
    assert list(ascii_database.execute("SELECT ?::text", ["größe"])) == [("größe",)]
    assert list(ascii_database.execute("SELECT name FROM pg_prepared_statements")) == []


def test_a_test_set_outlives_the_run_that_it_was_based_on(history):
    def add(count, time):
        cases = [f'<testcase classname="m" name="t{number}"/>' for number in range(count)]
        cases.append('<testcase classname="m" name="bad"><failure/></testcase>')
        path = history.write(f"<testsuite>{''.join(cases)}</testsuite>")
        history.ask("ingest", path, "--time", time)

    add(100, "2020-01-01")
    add(101, "2099-01-01")
    assert history.ask("prune", "--keep-days=30") == {"deleted": 1}
    with open_store(history.database) as store, store.transaction():
        (run,) = store.runs()
        assert store.test_sets([run])[run.test_set].changes == pack(["m.t100"])
        assert store.ran(run, "m.t0")
        assert store.ran(run, "m.t100")
