"""What a command and its *fork server* say to each other.

A fork server is a pytest that has collected its tests, and then forks a child for each trial. Each
side writes files into a scratch folder, and the other reads them:

1. The server writes a `TrialCollection` into `COLLECTED`, in the folder of its plan.
2. The command writes a `ForkRequest` into `REQUEST` in a new folder, and sends that folder's path
   as a line through the FIFO `REQUESTS`. An empty line ends the server.
3. The child adds a line to `RESULTS` there for each test, with its `Case`.
4. When the child has ended, the server writes its return code into `RETURN_CODE`.

A server whose own folder has a `REQUEST` runs that one itself, and ends. That takes no fork.
"""

from __future__ import annotations

from typing import Literal

from .report import Attempt, Case
from .structs import Struct, field

COLLECTED = "collected.json"
REQUESTS = "requests"
REQUEST = "request.json"
RESULTS = "results"
RETURN_CODE = "return-code"


class TrialCollection(Struct, kw_only=True):
    """What a pytest has collected, and how it has read its command line."""

    attempt: Attempt
    rootdir: str
    tests: list[str]
    """Those that the arguments select, in their order."""
    deselected: list[str]
    broken: list[Case]
    """The files that could not be collected."""

    def existing(self) -> set[str]:
        """Return every test that was found, whether or not the arguments select it."""
        return {*self.tests, *self.deselected}


class ForkRequest(Struct, kw_only=True):
    """One trial for a fork server. A test may be listed more than once."""

    tests: list[str]
    vary: list[str] = field(default_factory=list)
    """Each as NAME=VALUE."""
    vary_each: list[list[str]] = field(default_factory=list)
    """More of those for each test in turn, which are applied just before it."""
    stop_when: Literal["passed", "failed"] | None = None
    """Stop early once the last test of the list, wherever it comes, has this outcome."""
    whole_exit: bool = False
    """End as pytest and Python would, since a fault may show there. Else exit at once."""
    pause: float = 0.0
    """See `Plan.pause`."""
    victim_last: bool = False
    private_folders: list[str] = field(default_factory=list)
    """What the trial writes below these is thrown away. See `PytestProcess.private_folders`."""
    mounts: str = ""
    """The overlay to enter first, as `system.mounting` encodes it."""
