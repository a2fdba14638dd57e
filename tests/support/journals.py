"""Builds the facts of an attempt from a few lines, so that the analysis needs no real crash.

A `Journal` applies the events that the probe and the supervisor would have written. For example,
this is a thread that one test leaks and that blocks the exit::

    journal = Journal()
    with journal.test("test_a"):
        journal.leak("poller", by=origin_in("test_a"), joined_at_exit=True)
    journal.finish_session()
    journal.enter_phase("thread-join")
    journal.hang()
    journal.finding("hang")

Tests are named by their functions, and are all in one file. `add` takes any other event.
"""

import contextlib

from pytest_teardown_sentinel.analysis.assemble import analyse
from pytest_teardown_sentinel.journal import events
from pytest_teardown_sentinel.journal.facts import Facts
from pytest_teardown_sentinel.model.attempt import AttemptInfo, Settings
from pytest_teardown_sentinel.model.layout import JOURNAL_VERSION, MAIN
from pytest_teardown_sentinel.model.sources import Frame

ROOTDIR = "/project"
TEST_FILE = f"{ROOTDIR}/test_it.py"
STANDARD_LIBRARY = "/python/lib/python3.12"
#: The main thread has this as its kernel's id and its ident. Survivors take the next numbers.
PID = 100


def nodeid(test):
    """Return the id of the test with this function."""
    return f"test_it.py::{test}"


def frame(function, file=TEST_FILE):
    """Return a Python frame, by default in the tests' file."""
    return Frame(function, file, line=1)


def origin_in(test, *inner_frames, **fields):
    """Return the origin of something that a test did, itself or through these inner frames."""
    frames = [*inner_frames, frame(test)]
    return events.Origin("test", frames, test=nodeid(test), file=TEST_FILE, line=1, **fields)


def thread(*frames, of=None, **fields):
    """Return the dump of the main thread, or `of` a survivor, with these Python frames."""
    os_id = of.os_id if of else PID
    return events.ThreadDump(os_id=os_id, python=list(frames), **fields)


class Journal:
    """A serial attempt under a supervisor, which has collected its tests and is about to run them.

    The keywords are those of `Settings`.
    """

    def __init__(self, **settings):
        info = AttemptInfo(
            journal_version=JOURNAL_VERSION,
            run_id="20260101-000000-0",
            started=0.0,
            clock=0.0,
            folder=f"{ROOTDIR}/sentinel-reports",
            rootdir=ROOTDIR,
            cwd=ROOTDIR,
            args=[],
            settings=Settings(**settings),
        )
        self.facts = Facts(info)
        self.add(events.Start(pid=PID, ident=PID, libraries=[STANDARD_LIBRARY]))
        for phase in ("startup", "collection", "tests"):
            self.enter_phase(phase)

    def add(self, *new_events):
        """Apply events, as if they were the next lines of the main process's journal."""
        for event in new_events:
            self.facts.apply(self.facts.main, event)

    def enter_phase(self, phase):
        """Move the process on to a phase."""
        self.add(events.PhaseEntered(phase, time=0.0))

    def begin_test(self, test):
        """Enter the call of a test, and stay there."""
        self.add(events.Test(nodeid(test)), events.Call())

    @contextlib.contextmanager
    def test(self, test):
        """Run a test that passes. What the block adds happens in its call."""
        self.begin_test(test)
        yield
        self.add(events.Pass(us=1), events.End())

    def pass_test(self, test):
        """Run a test that passes and does nothing else."""
        with self.test(test):
            pass

    def leak(self, name, *, by, kind="thread", **fields):
        """Leave a thread or process alive beyond its owner, and return its `Survivor`."""
        key = len(self.facts.main.survivors) + 1
        survivor = events.Survivor(
            key=key, kind=kind, name=name, origin=by, ident=PID + key, os_id=PID + key, **fields
        )
        self.add(survivor, events.Judgement(key))
        return survivor

    def finish_session(self, status=0):
        """Let pytest finish its session and return."""
        self.add(events.Closing(), events.TestsStatus(status))
        self.enter_phase("session-finish")
        self.enter_phase("unconfigure")
        self.add(events.Done(status))

    def dump(self, *threads, **fields):
        """Record the stacks of these threads."""
        fields.setdefault("bound_to_crash", [])
        self.add(events.Dump(MAIN, list(threads), **fields))

    def crash(self, faulting, *other_threads, signal="SIGSEGV", **dump_fields):
        """End the process by a fault in the first of these threads."""
        self.add(events.Fault(MAIN, signal, os_id=faulting.os_id))
        self.dump(faulting, *other_threads, **dump_fields)
        self.add(events.Exit(signal=signal))

    def hang(self, *threads, seconds=60.0, **fields):
        """Let the supervisor end the process where it is, with its threads at these stacks."""
        process = self.facts.main
        hang = events.Hang(
            process=MAIN,
            seconds=seconds,
            alive=[],
            ended=True,
            phase=process.phase,
            steps=list(process.steps),
            mid_run=process.closing is None,
            test=process.running.nodeid if process.running else None,
            **fields,
        )
        self.add(hang)
        self.dump(*threads)
        self.add(events.Exit(signal="SIGKILL"))

    def findings(self, kind):
        """Analyse the attempt, and return its findings of one kind."""
        return [finding for finding in analyse(self.facts).findings if finding.kind == kind]

    def finding(self, kind):
        """Analyse the attempt, and return its only finding of one kind."""
        (finding,) = self.findings(kind)
        return finding
