"""The way into the supervisor, which passes pytest's status on whatever goes wrong.

pytest's own process imports this file along with `launch`, before it splits in two. The rest of
the supervisor is loaded only afterwards, and only in the supervisor's half.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    from .backend import Backend


def load_supervisor(backend: Backend, attempt_folder: str) -> Callable[[], NoReturn]:
    """Load the supervisor's code, and return a function that supervises an attempt and exits."""
    with _give_up_on_error(backend):
        from .loop import Supervisor

    def supervise() -> NoReturn:
        with _give_up_on_error(backend):
            code = Supervisor(backend, attempt_folder).run()
        backend.exit(code)

    return supervise


@contextlib.contextmanager
def _give_up_on_error(backend: Backend) -> Iterator[None]:
    """After an error of ours, print a warning, wait for pytest to end, and exit as it did."""
    try:
        yield
    except BaseException as error:
        with contextlib.suppress(OSError):
            os.write(2, f"teardown-sentinel: warning: internal error: {error!r}\n".encode())
        backend.abandon()
        backend.exit(None)
