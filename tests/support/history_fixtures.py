"""The `history` fixture: an empty history, on SQLite and then on PostgreSQL.

A test module gets it with `pytest_plugins = ["history_fixtures"]`.
"""

import itertools
import json
import os
import uuid

import pytest
from history_records import START, junit
from in_process import check_command, run_command

from pytest_teardown_sentinel.history.databases import connect


class History:
    """Runs the `history` commands on one database."""

    def __init__(self, database, folder):
        self.database = database
        self.folder = folder
        self._file_numbers = itertools.count(1)

    def run(self, *args):
        """Run a command, which may fail."""
        return run_command(self.folder, "history", *args, "--db", self.database)

    def text(self, *args):
        """Return what a command prints. It must succeed."""
        return check_command(self.folder, "history", *args, "--db", self.database).out

    def ask(self, *args):
        """Return a command's answer in JSON. It must succeed."""
        return json.loads(self.text(*args, "--json"))

    def write(self, text):
        """Save `text` in a new file, and return its path."""
        path = self.folder / f"{next(self._file_numbers)}.json"
        path.write_text(text)
        return path

    def add(self, *records):
        """Ingest job records and reports."""
        self.ask("ingest", self.write(json.dumps(records)))

    def add_junit(self, outcomes, *, name="test_a", job="unit", commit=None):
        """Ingest a run of one test for each outcome: on commits 0, 1, ... or all on `commit`."""
        for number, outcome in enumerate(outcomes):
            path = self.write(junit(name, outcome))
            run_commit = commit or f"c{number}"
            time = START + number * 100
            self.ask("ingest", path, "--commit", run_commit, "--time", time, "--job", job)

    def flaky_tests(self):
        """Return the records of the tests that have ever failed."""
        return self.ask("flaky")["tests"]

    def triage(self, commit):
        """Return the job and the category of each failure of a commit."""
        failures = self.ask("triage", "--commit", commit)["failures"]
        return sorted((failure["job"], failure["category"]) for failure in failures)


class PostgresServer:
    """A connection to the server that SENTINEL_POSTGRES names."""

    def __init__(self, url):
        self.url = url
        self.connection = connect(url, create=False)

    def url_with(self, parameter):
        separator = "&" if "?" in self.url else "?"
        return f"{self.url}{separator}{parameter}"


@pytest.fixture
def postgres_server():
    url = os.environ.get("SENTINEL_POSTGRES")
    if not url:
        pytest.skip("no PostgreSQL: set SENTINEL_POSTGRES to the URL of a server")
    server = PostgresServer(url)
    yield server
    server.connection.close()


@pytest.fixture
def postgres_schema(postgres_server):
    """Return a URL that leads to an empty schema."""
    name = f"test_{uuid.uuid4().hex}"
    postgres_server.connection.execute(f"CREATE SCHEMA {name}")
    yield postgres_server.url_with(f"options=-csearch_path%3D{name}")
    postgres_server.connection.execute(f"DROP SCHEMA {name} CASCADE")


@pytest.fixture(params=["sqlite", "postgres"])
def history(request, tmp_path):
    if request.param == "postgres":
        return History(request.getfixturevalue("postgres_schema"), tmp_path)
    return History(str(tmp_path / "history.db"), tmp_path)
