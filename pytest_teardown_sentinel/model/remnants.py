"""The kinds of *remnant*: what a test leaves in force that does not run, such as an open socket."""

from __future__ import annotations

from typing import Literal

RemnantKind = Literal[
    "patch",  # of unittest.mock, started and not stopped
    "variable",  # of the environment
    "running-loop",  # asyncio takes a loop to be running in the tests' thread
    "unset-loop",
    "closed-loop",  # it is still the current one
    "transport",  # a connection on an event loop that has been closed
    "checkout",  # an idle connection that was taken from a pool and not given back
    "transaction",  # the same, but not known to be idle
    "connection",
    "listener",
    "file",
    "descriptor",  # of any other sort
]
