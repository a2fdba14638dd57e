"""What the supervisor needs of an operating system. Each system's back end implements this."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any, NoReturn, Protocol

from ..journal import doorbell
from ..journal.events import ThreadDump
from ..journal.facts import Facts
from ..model.structs import Struct
from ..system import processes
from ..system.real import real

TICK_SECONDS = 0.2
_SAMPLE_SECONDS = 0.1


class Ring(Struct):
    """A journal has news."""


class Tick(Struct):
    """About `TICK_SECONDS` have passed."""


class JournalFailed(Struct):
    """A tested process could not write its journal."""


class StopRequest(Struct):
    """Someone wants the run to stop. It reaches its target once the loop has dealt with this."""

    name: str
    pid: int | None = None
    """The tested process that is about to get it. None if it was sent to the supervisor."""
    sender: str | None = None
    """The command line of the run's own process that sent it."""


class Faulted(Struct):
    """A thread got a fault that will end its process."""

    pid: int
    name: str
    os_id: int
    held: bool
    """The process waits until the loop has dealt with this, so its stacks can be read."""


class Ended(Struct):
    """See `statuses.ending`. Neither is set if the system does not tell us."""

    pid: int
    code: int | None
    signal: str | None


Happening = Ring | Tick | JournalFailed | StopRequest | Faulted | Ended


class Wait(Struct):
    """What a process's main thread is doing."""

    spinning: bool | None = None
    waits_for: str = ""
    holder: int | None = None


class Inspector:
    """Looks into one tested process. These defaults need only psutil and the doorbell."""

    def __init__(self, pid: int, *, native: bool) -> None:
        self.pid = pid
        self.obstacle: str | None = None if native else "off"
        """Why there are no native stacks. See `events.Dump`."""
        self._birth = processes.birth(pid)

    def is_alive(self) -> bool:
        snapshot = processes.look(self.pid)
        return snapshot is not None and snapshot.birth == self._birth

    def is_paused(self) -> bool:
        """Stopped by job control, or held by a debugger."""
        snapshot = processes.look(self.pid)
        return snapshot is not None and snapshot.state == "T"

    def thread_ids(self) -> list[int]:
        return []

    def prepare(self) -> None:
        """Do now, while nobody waits for it, what `catch_faults` would have to."""

    def catch_faults(self) -> None:
        """From now on, hold the process at a fault."""

    def native_stacks(self, deadline: float, wanted: int | None = None) -> list[ThreadDump]:
        """It may stop the process for this. `wanted` is the thread that the answer must have."""
        return []

    def peek(self, deadline: float) -> list[ThreadDump]:
        """Python stacks, read while the process runs on undisturbed."""
        return []

    def ask_for_dump(self) -> bool:
        """Make faulthandler write every stack to the dump file. False if it cannot be asked."""
        return self._ask(doorbell.DUMP_STACKS)

    def force_dump(self) -> bool:
        """The same, if that needed the GIL and got no answer."""
        return False

    def ask_inside(self) -> bool:
        """Make it write `events.Inside`, which it can only while it runs Python."""
        return self._ask(doorbell.LOOK_INSIDE)

    def _ask(self, number: int) -> bool:
        return self.is_alive() and doorbell.send(self.pid, number)

    def wait(self) -> Wait:
        import psutil

        with contextlib.suppress(psutil.Error):
            process = psutil.Process(self.pid)
            process.cpu_percent()
            real.sleep(_SAMPLE_SECONDS)
            return Wait(spinning=process.cpu_percent() > 20)
        return Wait()

    def kill(self) -> None:
        """With its descendants."""
        processes.end(processes.with_family(self.pid, self._birth), gently=False)

    def captured(self) -> str:
        """The end of the files that were followed `whole`."""
        return ""

    def may_be_dumping(self) -> bool:
        return False

    def follow_output(self, descriptor: int, *, whole: bool) -> None:
        """Keep hold of a file that it writes to, for `last_words`."""

    def last_words(self, *, ended: bool) -> list[str]:
        """What the runtime said as it died."""
        return []


class Backend(Protocol):
    """Watches the supervisor's child, and through `inspect` any of its descendants.

    Beside a host, that is the `child`: it gets its own signals, and chooses its own status.
    """

    child: int

    def happenings(self) -> Iterator[Happening]:
        """Until the child has ended. It passes the supervisor's signals on to the child."""

    def inspect(self, pid: int, *, native: bool) -> Inspector: ...

    def interrupt(self) -> None:
        """As Ctrl-C would, for the child alone."""

    def stop_is_pending(self) -> bool:
        """Whether a `StopRequest` is waiting its turn."""

    def oom_kills(self) -> int:
        """A count that rises when a process of ours is killed for memory."""

    def leftovers(self, facts: Facts) -> list[Any]:
        """Once the child has ended: its descendants that have not, as psutil's objects."""

    def abandon(self) -> None:
        """After a fault of ours: stop interfering, and wait for the child."""

    def exit(self, code: int | None) -> NoReturn:
        """With this status, or else as the child did."""
