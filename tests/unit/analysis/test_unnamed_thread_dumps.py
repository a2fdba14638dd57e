"""Without the GIL, faulthandler dumps only the thread that crashed, and does not say which."""

import pytest

from pytest_teardown_sentinel.analysis import threads
from pytest_teardown_sentinel.journal.events import Start
from pytest_teardown_sentinel.journal.process_facts import ProcessFacts
from pytest_teardown_sentinel.supervisor.dumps import parse_faulthandler

IN_A_DESTRUCTOR = 'Stack (most recent call first):\n  File "a.py", line 1 in __del__\n'
CALLED_BY_PYTEST = '  File "/lib/_pytest/main.py", line 2 in _main\n'


@pytest.fixture
def process():
    return ProcessFacts("main", start=Start(7, 1, True))


def test_any_thread_may_have_crashed(process):
    (thread,) = threads.merge_dumps(process, parse_faulthandler(IN_A_DESTRUCTOR))
    assert not threads.is_main(process, thread)


def test_pytests_own_frames_show_that_it_is_the_main_thread(process):
    (thread,) = threads.merge_dumps(process, parse_faulthandler(IN_A_DESTRUCTOR + CALLED_BY_PYTEST))
    assert threads.is_main(process, thread)
    assert thread.collecting
