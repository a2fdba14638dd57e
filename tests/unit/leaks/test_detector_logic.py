"""The parts of the detectors that need no threads or processes."""

from __future__ import annotations

import signal

import pytest

from pytest_teardown_sentinel.probe.leaks.native_threads import code_files_at
from pytest_teardown_sentinel.probe.leaks.new_ids import is_given_between
from pytest_teardown_sentinel.probe.leaks.serving import takes_work
from pytest_teardown_sentinel.probe.leaks.state_items import (
    CLOSED,
    RecursionLimit,
    ResourceLimit,
    SignalHandler,
    StandardStream,
    StateReader,
)
from pytest_teardown_sentinel.system.procfs import Mapping

UNLIMITED = -1


@pytest.mark.parametrize(
    ("previous", "latest", "given"),
    [(3, 6, [4, 5, 6]), (7, 2, [1, 2, 8, 9])],
    ids=["rising", "wrapped"],
)
def test_the_ids_that_were_given_out(previous, latest, given):
    assert [pid for pid in range(1, 10) if is_given_between(pid, previous, latest)] == given


@pytest.mark.parametrize(
    ("address", "paths"),
    [(99, set()), (100, {"/a.so"}), (200, set()), (399, {"/b.so"}), (400, set())],
)
def test_the_library_that_an_address_points_into(address, paths):
    mappings = [
        Mapping(100, 200, is_code_file=True, path="/a.so"),
        Mapping(200, 300, is_code_file=False, path="[heap]"),
        Mapping(300, 400, is_code_file=True, path="/b.so"),
    ]
    assert code_files_at({address}, mappings) == paths


def next_job(jobs):
    return jobs.get()


def serve_through_helper(jobs):
    next_job(jobs)()


def wait_for(event):
    event.wait()


class Server:
    def run(self):
        self.step()

    def step(self):
        self.socket.accept()


@pytest.mark.parametrize("target", [next_job, serve_through_helper, Server().run])
def test_code_that_takes_work(target):
    assert takes_work(target)


@pytest.mark.parametrize("target", [wait_for, print, None])
def test_code_that_takes_no_work(target):
    assert not takes_work(target)


@pytest.mark.parametrize(
    ("item", "old", "new", "risky"),
    [
        (RecursionLimit("recursion limit"), 1000, 100, True),
        (RecursionLimit("recursion limit"), 1000, 5000, False),
        (ResourceLimit("RLIMIT_AS"), (UNLIMITED, UNLIMITED), (10, UNLIMITED), True),
        (ResourceLimit("RLIMIT_AS"), (10, UNLIMITED), (UNLIMITED, UNLIMITED), False),
        (ResourceLimit("RLIMIT_AS"), (10, 99), (20, 99), False),
        (SignalHandler("SIGPIPE"), int(signal.SIG_IGN), int(signal.SIG_DFL), True),
        (SignalHandler("SIGCHLD"), int(signal.SIG_DFL), int(signal.SIG_IGN), True),
        (SignalHandler("SIGTERM"), int(signal.SIG_DFL), print, False),
        (StandardStream("stdout", 1), object(), CLOSED, True),
        (StandardStream("stdout", 1), object(), object(), False),
    ],
)
def test_which_changes_of_state_are_risky(item, old, new, risky):
    assert item.is_risky(old, new) == risky


def test_each_value_is_read_in_the_place_of_its_item(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    reader = StateReader()
    pairs = zip(reader.items, reader.read(), strict=True)
    shown = {item.name: item.show(value) for item, value in pairs}
    assert shown["cwd"].endswith(tmp_path.name)
    assert shown["recursion limit"].isdigit()
    assert shown["sys.stderr"].startswith("a ")
