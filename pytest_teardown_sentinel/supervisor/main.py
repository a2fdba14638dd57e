"""The supervisor's entry point. Whatever goes wrong in here, pytest's status is passed on."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import sys
from typing import TYPE_CHECKING, NoReturn

from .relay import Relay

if TYPE_CHECKING:
    from .backend import Backend


def main(child: str, run_folder: str) -> NoReturn:
    relay = Relay(int(child))  # first, so that it witnesses as much as possible
    backend, code = _backend(int(child), relay), None
    try:
        from .loop import Supervisor

        _lighten_junitparser()
        code = Supervisor(backend, run_folder).run()
    except Exception as error:
        with contextlib.suppress(OSError):
            os.write(2, f"teardown-sentinel: warning: internal error: {error!r}\n".encode())
        backend.abandon()
    backend.exit(code)


def _backend(child: int, relay: Relay) -> Backend:
    if sys.platform == "linux":
        from .linux import Linux as System
    else:
        from .posix import Posix as System
    return System(child, relay)


def _lighten_junitparser() -> None:
    """Every run writes a sidecar. For that we need neither lxml nor the package's `__init__`.

    That looks up its own version, which takes a tenth as long as a whole one-test run.
    """
    sys.modules.setdefault("lxml", None)  # type: ignore[arg-type]
    if (spec := importlib.util.find_spec("junitparser")) and spec.submodule_search_locations:
        sys.modules.setdefault("junitparser", importlib.util.module_from_spec(spec))
