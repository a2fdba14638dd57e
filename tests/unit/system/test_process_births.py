"""A process keeps its identity, on the systems where we have it from psutil."""

import os

import psutil
import pytest

from pytest_teardown_sentinel.system import processes, procfs


@pytest.mark.skipif(psutil.version_info < (7, 2), reason="only later ones add the step, on macOS")
def test_a_step_of_the_clock_does_not_change_it(monkeypatch):
    monkeypatch.setattr(procfs, "PRESENT", False)
    before = processes.look(os.getpid()).birth
    create_time = psutil.Process.create_time
    monkeypatch.setattr(psutil.Process, "create_time", lambda self: create_time(self) + 2)
    assert processes.look(os.getpid()).birth == before
