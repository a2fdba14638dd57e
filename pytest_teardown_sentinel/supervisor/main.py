"""The supervisor's entry point. Whatever goes wrong in here, pytest's status is passed on."""

from __future__ import annotations

import contextlib
import gc
import importlib.util
import os
import sys
import warnings
from typing import TYPE_CHECKING, NoReturn

from . import helpers

if TYPE_CHECKING:
    from .backend import Backend


def supervise(backend: Backend, run_folder: str) -> NoReturn:
    code = None
    try:
        from .loop import Supervisor

        _lighten_junitparser()
        code = Supervisor(backend, run_folder).run()
    except BaseException as error:
        with contextlib.suppress(OSError):
            os.write(2, f"teardown-sentinel: warning: internal error: {error!r}\n".encode())
        backend.abandon()
    backend.exit(code)


def leave_pytest() -> None:
    """For a supervisor that stays in the interpreter in which pytest had begun to start."""
    gc.freeze()  # a collection would copy every page that the child shares with us
    gc.set_threshold(200_000)
    gc.enable()
    sys.settrace(None)
    sys.setprofile(None)
    warnings.simplefilter("ignore")
    sys.meta_path[:] = [one for one in sys.meta_path if isinstance(one, type)]
    sys.path[:] = [os.path.dirname(os.__file__), *helpers.import_path()]


def _lighten_junitparser() -> None:
    """Every run writes a sidecar. For that we need neither lxml nor the package's `__init__`.

    That looks up its own version, which takes a tenth as long as a whole one-test run.
    """
    sys.modules.setdefault("lxml", None)  # type: ignore[arg-type]
    if (spec := importlib.util.find_spec("junitparser")) and spec.submodule_search_locations:
        sys.modules.setdefault("junitparser", importlib.util.module_from_spec(spec))
