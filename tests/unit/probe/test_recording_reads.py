"""What a retry is seen to read."""

import contextlib
import sqlite3
import time
from types import SimpleNamespace

from pytest_teardown_sentinel.journal.events import Read
from pytest_teardown_sentinel.model.sources import Sources
from pytest_teardown_sentinel.probe.patches import Patches
from pytest_teardown_sentinel.probe.reads import ReadRecorder


def test_a_database_that_is_opened_by_its_uri(tmp_path):
    database = tmp_path / "my shop.db"
    database.touch()
    uri = f"{database.as_uri()}?mode=ro"
    written = []
    context = SimpleNamespace(
        sources=Sources(str(tmp_path), libraries=[]),
        journal=SimpleNamespace(write=written.append),
        patches=Patches(),
        shield=contextlib.nullcontext(),
    )
    ReadRecorder(context, started=time.time() + 60)
    try:
        sqlite3.connect(uri, uri=True).close()
    finally:
        context.patches.undo()
    assert written == [Read(str(database))]
