"""What the supervisor needs from an operating system.

A `Backend` reports what happens to the run, and an `Inspector` looks into one of its processes.
`linux`, `macos`, `windows` and `generic` each provide both.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal, NoReturn, Protocol

from ..journal import doorbell
from ..journal.events import ThreadDump
from ..journal.facts import Facts
from ..model.structs import Struct
from ..system import processes

if TYPE_CHECKING:
    import psutil

TICK_SECONDS = 0.2


class Ring(Struct):
    """A tested process has rung the doorbell: its journal has news, or it is crashing."""


class Tick(Struct):
    """About `TICK_SECONDS` have passed."""


class JournalFailed(Struct):
    """A tested process could not write its journal."""


class StopRequest(Struct):
    """A signal such as SIGINT or SIGTERM asks the run to stop.

    The back end passes it on only when the loop has handled this, so stacks can be read first.
    """

    signal: str
    pid: int | None = None
    """The tested process that is about to get it. None if it was sent to the supervisor."""
    sender: str | None = None
    """The sender's command line, if that is one of the run's own processes."""


class Faulted(Struct):
    """A thread got a fault, such as SIGSEGV, that will end its process."""

    pid: int
    signal: str
    thread_id: int
    held: bool
    """The process waits until the loop has handled this, so its stacks can be read."""


class ProcessEnded(Struct):
    """A process has ended. `code` and `signal` are both None if the system does not say how."""

    pid: int
    code: int | None
    signal: str | None


Happening = Ring | Tick | JournalFailed | StopRequest | Faulted | ProcessEnded

#: Why a process's native stacks cannot be read.
#:
#: off          --sentinel-native-stacks is off.
#: sanitizer    LeakSanitizer fails any run that is traced.
#: refused      The system does not allow ptrace.
#: no-tool      Neither pystack nor gdb is installed.
#: terminal     Stopping a host would send it to its shell's background.
#: unsupported  We cannot read stacks on this processor.
StackObstacle = Literal["off", "sanitizer", "refused", "no-tool", "terminal", "unsupported"]


class MainThreadActivity(Struct):
    """Whether a process's main thread is spinning or blocked, and on what."""

    spinning: bool | None = None
    """None if that is not known."""
    waits_for: str = ""
    """Words that complete "waiting for ...", or nothing if that is not known."""
    holder: int | None = None
    """The id of the thread that holds the native mutex which it waits for."""
    descriptor: int | None = None
    """The one descriptor that it waits on."""
    place: str = ""
    """That one's path, or the address that it is connected to."""


class Inspector:
    """Looks into one process. A back end overrides whatever its system can do better.

    Every `deadline` is a time on `real.clock`.
    """

    def __init__(self, pid: int, *, native: bool) -> None:
        """`native` says whether the user wants native stacks."""
        self.pid = pid
        self.obstacle: StackObstacle | None = None if native else "off"
        self._birth = processes.birth(pid)

    def is_alive(self) -> bool:
        """Return True if the process still runs. One that has reused its pid does not count."""
        snapshot = processes.look(self.pid)
        return snapshot is not None and snapshot.birth == self._birth

    def is_paused(self) -> bool:
        """Return True if job control has stopped the process, or a debugger holds it."""
        snapshot = processes.look(self.pid)
        return snapshot is not None and snapshot.state == "T"

    def thread_ids(self) -> list[int]:
        """Return the kernel's ids of the living threads, or none if the system does not say."""
        return []

    def activity(self) -> MainThreadActivity:
        """Watch the main thread for a moment, and return what it is doing."""
        return MainThreadActivity()

    def kill(self) -> None:
        """Kill the process and its descendants."""
        processes.end(processes.with_family(self.pid, self._birth), gently=False)

    # Stacks that are read from outside

    def catch_faults(self) -> None:
        """From now on, hold the process at a fault, so that the back end reports `Faulted`."""

    def native_stacks(
        self, deadline: float, faulting_thread: int | None = None
    ) -> list[ThreadDump]:
        """Return each thread's native stack, and its Python stack if the same tool reads that.

        The process may be stopped meanwhile. In a crash, the answer must have `faulting_thread`.
        """
        return []

    def peek_at_stacks(self, deadline: float) -> list[ThreadDump]:
        """Return the Python stacks, if they can be read without disturbing the process."""
        return []

    # Stacks that the process is asked for

    def ask_for_dump(self) -> bool:
        """Make faulthandler write every stack to the dump file. Return False if it cannot."""
        return self._ask(doorbell.DUMP_STACKS)

    def force_dump(self) -> bool:
        """Get that dump by other means, on a system where `ask_for_dump` needs the GIL.

        Return False if there are no other means.
        """
        return False

    def may_be_dumping(self) -> bool:
        """Return True if more of the dump may be coming. The caller polls this while it waits."""
        return False

    def ask_what_it_waits_for(self) -> bool:
        """Ask for an `events.Inside`, which the process can write only while it runs Python.

        Return False if it cannot be asked.
        """
        return self._ask(doorbell.LOOK_INSIDE)

    def _ask(self, request: int) -> bool:
        return self.is_alive() and doorbell.send(self.pid, request)

    # Output

    def follow_output(self, descriptor: int, *, is_capture: bool) -> None:
        """Open the file behind one of the process's descriptors, to read it after a crash.

        A file that holds pytest's capture is read from its start, and any other from its present
        end.
        """

    def captured_output(self) -> str:
        """Return the end of what pytest has captured from the running test."""
        return ""

    def stop_following_output(self) -> None:
        """Search the followed files for `last_words` and close them, once the process has ended."""

    def last_words(self) -> list[str]:
        """Return what the runtime said as it died, such as "free(): invalid pointer"."""
        return []


class Backend(Protocol):
    """Watches the supervisor's child, and through `inspect` any of its descendants."""

    child: int
    """pytest's pid. Beside a host it is the host's, which gets its own signals and exit status."""

    def happenings(self) -> Iterator[Happening]:
        """Yield what happens until the child has ended, and pass our signals on to it."""

    def inspect(self, pid: int, *, native: bool) -> Inspector:
        """Return an inspector for the child or one of its descendants."""

    def interrupt(self) -> None:
        """Interrupt the child as Ctrl-C would, but none of its descendants."""

    def stop_is_pending(self) -> bool:
        """Return True if a `StopRequest` has arrived and has not been yielded yet."""

    def oom_kills(self) -> int:
        """Return a count that rises when one of our processes is killed for lack of memory."""

    def leftovers(self, facts: Facts) -> list[psutil.Process]:
        """Return the descendants that have outlived the child."""

    def abandon(self) -> None:
        """Stop interfering and wait for the child to end, after an error in the supervisor."""

    def exit(self, code: int | None) -> NoReturn:
        """Exit with this status, or as the child did if it is None."""
