"""What all the journals of one attempt say. `process_facts` has the part for each process."""

from __future__ import annotations

import sys

from ..model.attempt import AttemptInfo
from ..model.layout import MAIN
from ..model.paths import relative
from ..model.sources import Sources
from ..model.structs import Struct, field
from . import events
from .process_facts import ProcessFacts

#: What still counts of a process that we have interrupted. Else it stays as it was when it hung.
_KEPT_WHILE_UNWINDING = (
    events.Survivor,
    events.Judgement,
    events.Gone,
    events.Request,
    events.Unwound,
)


class Facts(Struct, eq=False):
    """Everything that the analysis may know of one attempt."""

    info: AttemptInfo
    processes: dict[str, ProcessFacts] = field(default_factory=dict)
    """The main process and each xdist worker, by name."""

    # What pytest was asked to do.
    arguments: events.Arguments = field(default_factory=lambda: events.Arguments([]))
    selection: events.SelectionMade = field(default_factory=events.SelectionMade)
    selected: list[str] = field(default_factory=list)
    """The node ids of the tests that were to run, in order."""
    limits: dict[str, float] = field(default_factory=dict)
    """The seconds that each test's sentinel_timeout marker gives it."""
    policies: dict[str, events.Policy] = field(default_factory=dict)
    junit: events.Junit | None = None
    junit_time: str | None = None
    mismatch: events.Mismatch | None = None

    # What ended the run or its processes.
    crash_reports: list[events.CrashReport] = field(default_factory=list)
    signals: list[events.Signal] = field(default_factory=list)
    oom_kills: list[float] = field(default_factory=list)
    """When the cgroup's count of out-of-memory kills was seen to rise."""
    deadline: events.Deadline | None = None
    worker_limit: float | None = None
    """Set once the controller has told its workers to exit: how long they may take."""

    # Leaks and their gate.
    ran_on: list[events.RanOn] = field(default_factory=list)
    leftovers: list[events.Leftover] = field(default_factory=list)
    gate: events.Gate = field(default_factory=events.Gate)
    markers: set[str] = field(default_factory=set)
    """The nodes whose threadleak marker disables the gate."""
    markers_used: set[str] = field(default_factory=set)
    """The tests that may need such a marker, even if we judge no leak of theirs."""

    # What a retry depended on. In both, "" stands for code that ran outside any test.
    reads: dict[str, set[str]] = field(default_factory=dict)
    """The tests that used each file, by its path from the rootdir."""
    looks: dict[str, set[str]] = field(default_factory=dict)
    """The same for the tests that only asked about a file."""
    spawners: set[str] = field(default_factory=set)
    """The tests that started another program."""

    # How well we could watch.
    notes: list[str] = field(default_factory=list)
    own_faults: list[str] = field(default_factory=list)
    """The exceptions in our own code."""
    unreadable: int = 0
    """How many lines could not be understood."""

    @property
    def main(self) -> ProcessFacts:
        """The process that the user started, which under xdist is the controller."""
        return self.process(MAIN)

    def process(self, name: str) -> ProcessFacts:
        """Return the facts of the process with this name, and add it if it is new."""
        if name not in self.processes:
            self.processes[name] = ProcessFacts(name)
        return self.processes[name]

    def sources(self) -> Sources:
        """Return what tells the user's files from libraries, on the machine that ran the tests."""
        start = self.main.start
        if start is None:
            return Sources(self.info.rootdir, None, ())
        return Sources(self.info.rootdir, start.libraries, start.runner)

    def exit_limit(self, process: ProcessFacts) -> float | None:
        """Return how many seconds a process may take to exit, or 0 for no limit.

        Return None for a worker that the controller has not yet told to exit.
        """
        if process.name == MAIN:
            return self.info.settings.exit_limit()
        return self.worker_limit

    def apply(self, source: ProcessFacts, event: events.Event) -> None:
        """Fold in one event from the journal of `source`."""
        if source.is_unwinding and not isinstance(event, _KEPT_WHILE_UNWINDING):
            return
        match event:
            # What one process saw of another.
            case events.Exit():
                self.process(event.process or source.name).add_exit(event)
            case events.Fault():
                self.process(event.process).fault = event
            case events.Hang():
                self.process(event.process).hang = event
            case events.Dump():
                self.process(event.process).add_dump(event)
            case events.ChildDump():
                self.process(event.process).child_dumps.append(event)

            # What pytest was asked to do.
            case events.Arguments():
                self.arguments = event
            case events.SelectionMade():
                self.selection = event
            case events.Selected():
                # Interning halves the memory for node ids, since each comes again as it runs.
                self.selected.extend(map(sys.intern, event.ids))
            case events.Mismatch():
                self.mismatch = event
            case events.MarkerLimits():
                self.limits.update(zip(event.ids, event.seconds, strict=False))
            case events.Policy():
                self.policies[event.name] = event
            case events.Junit():
                self.junit = event
            case events.JunitTime():
                self.junit_time = event.timestamp

            # What ended the run or its processes.
            case events.CrashReport():
                self.crash_reports.append(event)
            case events.Signal():
                self.signals.append(event)
            case events.OomKill():
                self.oom_kills.append(event.t)
            case events.Deadline():
                self.deadline = event
            case events.StopWorkers():
                self.worker_limit = event.seconds

            # Leaks and their gate.
            case events.RanOn():
                self.ran_on.append(event)
            case events.Leftover():
                self.leftovers.append(event)
            case events.Gate():
                self.gate = event
            case events.Markers():
                self.markers.update(event.ids)
            case events.MarkersUsed():
                self.markers_used.update(event.ids)

            # What a retry depended on.
            case events.Read():
                path = relative(event.path, self.info.rootdir)
                users = self.looks if event.only_looked else self.reads
                users.setdefault(path, set()).add(source.running_test() or "")
            case events.Spawn():
                self.spawners.add(source.running_test() or "")

            case events.Note(fault=True):
                self.own_faults.append(event.text)
            case events.Note():
                self.notes.append(event.text)
            case _:
                source.apply(event)
