"""The lock on a frame's line is found, and so is the thread that holds it."""

import sys
import threading
import types

import pytest

from pytest_teardown_sentinel.probe import locks, private

#: Python may clear the frame of a generator that nothing refers to.
SUSPENDED = []


def held_on_this_line(*named):
    """Return the expressions for the held locks that the caller's line names."""
    return [expression for expression, _ in locks.held_locks_on_line(sys._getframe(1))]


def frame_using(lock):
    """Return a suspended frame, to stand for a thread inside a function that has this lock."""

    def work(lock):
        yield

    generator = work(lock)
    next(generator)
    SUSPENDED.append(generator)
    return generator.gi_frame


@pytest.fixture
def lock():
    with (held := threading.Lock()):
        yield held


def test_a_held_lock_is_found_through_attributes(lock):
    pool = types.SimpleNamespace(lock=lock)
    found = held_on_this_line(pool.lock.acquire)
    assert found == ["pool.lock"]


def test_a_free_lock_is_passed_over():
    free = threading.Lock()
    assert held_on_this_line(free) == []


def test_no_property_is_run(lock):
    class Pool:
        @property
        def guard(self):
            return lock

    pool = Pool()
    assert held_on_this_line(pool.guard) == []


def test_the_holder_of_an_rlock_is_certain():
    with (rlock := threading.RLock()):
        assert locks.find_holder(rlock, waiter=1) == (threading.get_ident(), True)


def test_the_only_other_thread_that_uses_a_lock_is_its_likely_holder(lock, monkeypatch):
    threads = {1: frame_using(lock), 2: frame_using(lock), 3: frame_using(None)}
    monkeypatch.setattr(private, "thread_frames", lambda: threads)
    assert locks.find_holder(lock, waiter=1) == (2, False)


def test_no_holder_is_named_if_two_threads_use_the_lock(lock, monkeypatch):
    threads = {2: frame_using(lock), 3: frame_using(lock)}
    monkeypatch.setattr(private, "thread_frames", lambda: threads)
    assert locks.find_holder(lock, waiter=1) == (None, False)
