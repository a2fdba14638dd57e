"""Writing a journal, with and without its mapped window."""

from __future__ import annotations

import ctypes  # noqa: F401 - the journal maps itself only where this is loaded
import threading

import pytest

from pytest_teardown_sentinel.journal import mapped
from pytest_teardown_sentinel.journal.writer import Journal

#: This many of our lines fill several windows.
MANY = 5_000


def journal_at(path, on_failure=lambda: None):
    return Journal(str(path), clock=0, on_failure=on_failure)


def numbered_lines(name):
    return [f"{name} {number:0200}\n".encode() for number in range(MANY)]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "main.jsonl"


@pytest.fixture(params=[True, False], ids=["gil", "free-threaded"])
def mapping_journal(request, path, monkeypatch):
    path.touch()
    if mapped.find_mapper(str(path)) is None:
        pytest.skip("a journal is not mapped here")
    if not request.param:
        monkeypatch.setattr(mapped, "_HAS_GIL", False)
    journal = journal_at(path)
    journal.allow_mapping()
    return journal


def append_all(journal, lines):
    for line in lines:
        journal.append(line)


def test_mapped_lines_are_in_the_file_at_once(mapping_journal, path):
    lines = numbered_lines("a")
    append_all(mapping_journal, lines)
    content = path.read_bytes()
    assert content.endswith(b"\0")
    assert content.rstrip(b"\0") == b"".join(lines)


def test_the_padding_is_cut_off_when_mapping_stops(mapping_journal, path):
    lines = numbered_lines("a")
    append_all(mapping_journal, lines)
    mapping_journal.stop_mapping()
    mapping_journal.append(b"last\n")
    assert path.read_bytes() == b"".join(lines) + b"last\n"


def test_a_line_that_is_larger_than_a_window(mapping_journal, path):
    lines = [*numbered_lines("a"), b"x" * 2**21 + b"\n", b"last\n"]
    append_all(mapping_journal, lines)
    assert path.read_bytes().rstrip(b"\0") == b"".join(lines)


def test_threads_lose_no_line_when_the_window_moves(mapping_journal, path):
    batches = [numbered_lines(name) for name in "abc"]
    threads = [
        threading.Thread(target=append_all, args=(mapping_journal, batch)) for batch in batches
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    mapping_journal.stop_mapping()
    written = path.read_bytes().splitlines(keepends=True)
    assert sorted(written) == [line for batch in batches for line in batch]


def test_another_process_writes_nothing(mapping_journal, path):
    append_all(mapping_journal, numbered_lines("a"))
    mapping_journal.pid += 1  # as it looks from a forked child
    mapping_journal.append(b"child\n")
    assert b"child" not in path.read_bytes()


def test_a_missing_folder_is_made_again(tmp_path):
    path = tmp_path / "runs" / "one" / "main.jsonl"
    journal_at(path).append(b"line\n")
    assert path.read_bytes() == b"line\n"


def test_lines_that_could_not_be_written_go_out_with_the_next(path):
    failures = []
    journal = journal_at(path, on_failure=lambda: failures.append("behind"))
    path.mkdir()
    append_all(journal, [b"one\n", b"two\n"])
    assert failures == ["behind"]
    assert isinstance(journal.failure, OSError)

    path.rmdir()
    journal.append(b"three\n")
    assert path.read_bytes() == b"one\ntwo\nthree\n"
    assert journal.failure is None


def test_without_a_path_lines_are_kept_until_they_are_taken():
    journal = Journal(None, clock=0, on_failure=lambda: None)
    append_all(journal, [b"one\n", b"two\n"])
    assert journal.take() == b"one\ntwo\n"
    assert journal.take() == b""
