"""What a frame's source says about whether an earlier test could be to blame."""

import pytest

from pytest_teardown_sentinel.journal.events import ThreadDump
from pytest_teardown_sentinel.model.sources import Frame
from pytest_teardown_sentinel.supervisor.deliberate import bound_to_crash, mark_lock_takers


@pytest.fixture
def thread_in(tmp_path):
    """Return a function that makes a thread which is at the end of a test with this body."""

    def make(body):
        path = tmp_path / "test_it.py"
        path.write_text(f"def test_a():\n    {body}\n")
        last_line = len(path.read_text().splitlines())
        return ThreadDump(current=True, python=[Frame("test_a", str(path), last_line)])

    return make


@pytest.mark.parametrize("body", ["ctypes.string_at(0)", "x = 1\n    return os.abort()"])
def test_a_faulting_call_with_literals_is_bound_to_crash(thread_in, body):
    assert bound_to_crash([thread_in(body)], None) == ["test_a"]


@pytest.mark.parametrize(
    "body",
    [
        "ctypes.string_at(address)",
        "if closed: os.abort()",
        "if fine: return\n    os.abort()",
        "library.call(0)",
        "not python at all",
    ],
)
def test_any_other_crash_may_depend_on_earlier_tests(thread_in, body):
    assert bound_to_crash([thread_in(body)], None) == []


@pytest.mark.parametrize(
    ("body", "takes_lock"),
    [
        ("with self.lock: pass", True),
        ("LOCK.acquire()", True),
        ("with open(path): pass", False),
        ("event.wait()", False),
    ],
)
def test_a_line_that_takes_a_lock(thread_in, body, takes_lock):
    thread = thread_in(body)
    mark_lock_takers([thread])
    assert thread.takes_lock == takes_lock
