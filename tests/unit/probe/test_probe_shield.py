"""The shield swallows our own faults, and only those."""

import sys
import types

import pytest

from pytest_teardown_sentinel.journal import events
from pytest_teardown_sentinel.probe.shield import Shield


@pytest.fixture
def written():
    return []


@pytest.fixture
def shield(written):
    return Shield(types.SimpleNamespace(write=written.append))


def test_only_the_first_fault_is_journalled(shield, written):
    for text in ("first", "second"):
        with shield:
            raise ValueError(text)
    assert written == [events.Note("ValueError('first')", fault=True)]


def test_ctrl_c_passes_through(shield):
    with pytest.raises(KeyboardInterrupt), shield:
        raise KeyboardInterrupt


def test_what_a_signal_handler_raises_passes_through(shield):
    def on_alarm(number, frame):
        raise TimeoutError

    with pytest.raises(TimeoutError), shield:
        on_alarm(14, sys._getframe())
