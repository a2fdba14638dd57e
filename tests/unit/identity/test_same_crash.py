"""Two crashes with Python stacks are the same only if the same code of the project's began them."""

import pytest

from pytest_teardown_sentinel.identity.fault import same_fault
from pytest_teardown_sentinel.model.report import Finding, Stack
from pytest_teardown_sentinel.model.sources import Frame

THREADING_FILES = [
    "/usr/lib/python3.12/threading.py",
    r"C:\Python312\Lib\threading.py",
    r"\\server\tools\Python312\Lib\threading.py",
]


def crash(signature, function, threading_file):
    frames = [
        Frame(function, "workers.py", whose="user"),
        Frame("run", threading_file, whose="library"),
    ]
    stack = Stack("Thread-1", "python", frames, focus=True)
    return Finding("crash", "error", "", signature=signature, signal="SIGSEGV", stacks=[stack])


@pytest.mark.parametrize("threading_file", THREADING_FILES)
def test_a_frame_of_the_standard_library_does_not_make_two_crashes_one(threading_file):
    polling = crash("a", "poll", threading_file)
    assert not same_fault(polling, crash("b", "upload", threading_file), "stack")
    assert same_fault(polling, crash("c", "poll", threading_file), "stack")
