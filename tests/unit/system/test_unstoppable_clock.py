"""Our waits end whatever a test has done to time. tests/e2e/test_clocks.py fakes it for real."""

from pathlib import Path

import pytest

import pytest_teardown_sentinel
from pytest_teardown_sentinel.system.real import real, wait_while

PACKAGE = Path(pytest_teardown_sentinel.__file__).parent


def test_a_wait_ends_even_if_our_own_clock_stands_still(monkeypatch):
    monkeypatch.setattr(real, "clock", lambda: 0.0)
    pauses = []
    wait_while(lambda: len(pauses) < 1000, 0.4, sleep=pauses.append)
    assert sum(pauses) == pytest.approx(0.4)


@pytest.mark.parametrize("folder", ["journal", "plugin", "probe", "supervisor"])
def test_what_runs_in_the_tested_process_reads_no_other_clock(folder):
    modules = list((PACKAGE / folder).rglob("*.py"))
    assert modules != []
    for module in modules:
        source = module.read_text("utf-8")
        assert "time.monotonic(" not in source, module
        assert "time.sleep(" not in source, module
