"""Which open files keep a pytest from being forked for trials."""

import sys
import tempfile

import psutil
import pytest

from pytest_teardown_sentinel.experiments.open_files import files_being_updated


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells how a file is open")
def test_a_database_counts_and_a_log_an_input_or_a_nameless_file_does_not(tmp_path):
    with (
        (tmp_path / "database").open("w+"),
        (tmp_path / "log").open("a"),
        (tmp_path / "log").open(),
        tempfile.TemporaryFile(dir=tmp_path),
    ):
        paths = files_being_updated(psutil.Process())
    assert [path.name for path in paths if path.is_relative_to(tmp_path)] == ["database"]
