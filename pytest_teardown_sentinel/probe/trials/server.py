"""Makes pytest a fork server: it collects once, and then forks a child for each trial.

Most of a small trial's time goes into starting Python, importing and collecting, and a fork has all
that behind it. But it keeps the hash seed and whatever the imports drew, and it loses threads. So
its results only lead to candidates. `model.forks` has the protocol.
"""

from __future__ import annotations

import gc
import json
import os
import sys
import warnings
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from ...model import forks
from ...model.attempt import AttemptInfo
from ...model.codec import decode, parse_json
from ...model.forks import ForkRequest, TrialCollection
from ...model.nodeids import without_group
from ...model.report import Attempt
from ...model.structs import fields_of
from ...system import files, mounting
from ...system.real import real
from ...system.stored_text import bounded_id
from .. import private
from ..context import Context
from ..invocation import describe_arguments, describe_selection
from .hooks import append_line
from .repeats import run_repeatably
from .results import CaseRecorder
from .variations import Variations

#: The status of a child that could not run its tests.
_NOT_STARTED = 125


class ForkServer:
    """The plugin that replaces pytest's loop over the tests. `folder` holds its plan."""

    def __init__(
        self, context: Context, info: AttemptInfo, variations: Variations, folder: str
    ) -> None:
        self._context = context
        self._info = info
        self._variations = variations
        self._folder = Path(folder)
        self._items: dict[str, pytest.Item] = {}
        self._recorder = CaseRecorder(context)
        context.register(self._recorder)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, Any, Any]:
        """Keep every test, since a plugin that shards may now leave out one that is asked for."""
        self._items = {bounded_id(item.nodeid): item for item in items}
        return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        collected = json.dumps(self._collected(session), default=fields_of)
        files.write_atomically(self._folder / forks.COLLECTED, collected)
        if (self._folder / forks.REQUEST).exists():
            self._run_tests(session, self._folder, _read_request(self._folder))
        elif (self._folder / forks.REQUESTS).exists():
            self._serve(session)
        return True

    def _collected(self, session: pytest.Session) -> TrialCollection:
        info = self._info
        arguments = describe_arguments(self._context)
        selection = describe_selection(session.config, whole=True)
        attempt = Attempt(
            "incomplete",
            args=info.args,
            masked=info.masked,
            options=arguments.options,
            configured=arguments.configured,
            paths=selection.paths,
            random_seed=selection.seed,
        )
        tests = [bounded_id(item.nodeid) for item in session.items]
        return TrialCollection(
            attempt=attempt,
            rootdir=info.rootdir,
            tests=tests,
            deselected=sorted(self._items.keys() - set(tests)),
            broken=self._recorder.broken,
        )

    def _serve(self, session: pytest.Session) -> None:
        """Fork for each request. Return at the end, and in a child that is to exit in full."""
        if sys.platform == "win32":
            return
        # The garbage collector would else write to every object, and so copy all memory into each
        # child.
        gc.freeze()
        with open(self._folder / forks.REQUESTS, "rb", buffering=0) as requests:
            while line := requests.readline().rstrip(b"\n"):
                folder = Path(os.fsdecode(line))
                child = _fork()
                if child == 0:
                    requests.close()
                    self._be_the_child(session, folder)
                    return
                _, status = os.waitpid(child, 0)
                return_code = os.waitstatus_to_exitcode(status)
                files.write_atomically(folder / forks.RETURN_CODE, str(return_code))
        gc.unfreeze()

    def _be_the_child(self, session: pytest.Session, folder: Path) -> None:
        """Run one trial. Return only if it is to end as pytest would."""
        exit_now = os._exit  # bound first, since a test may mock it
        try:
            request = _read_request(folder)
            if request.mounts:
                _enter_overlay(request.mounts)
        except OSError:
            exit_now(_NOT_STARTED)
        _reseed_numpy()
        if request.whole_exit:
            gc.unfreeze()
            self._run_tests(session, folder, request)
            return
        # The server's own clean-up must not run here, since later trials need what it would remove.
        private.forget_exit_handlers()
        try:
            self._run_tests(session, folder, request)
            private.run_exit_handlers()
        finally:
            exit_now(0)

    def _run_tests(self, session: pytest.Session, folder: Path, request: ForkRequest) -> None:
        """Run the request's tests, and write each one's result. One that is missing is left out."""
        results = str(folder / forks.RESULTS)
        nodeids = [without_group(nodeid) for nodeid in request.tests]
        nodeids = [nodeid for nodeid in nodeids if nodeid in self._items]
        items = [self._items[nodeid] for nodeid in nodeids]
        session.items[:] = items
        self._variations.begin_trial(str(folder), nodeids, request)
        for position, item in enumerate(items):
            is_last = position == len(items) - 1
            if is_last and request.victim_last:
                real.sleep(request.pause)
            if request.vary_each:
                for setting in request.vary_each[position]:
                    self._variations.apply(setting)
            following = None if is_last else items[position + 1]
            if item is items[-1] and not is_last:
                run_repeatably(item, following)
            else:
                item.ihook.pytest_runtest_protocol(item=item, nextitem=following)
            case = self._recorder.take(nodeids[position])
            append_line(results, json.dumps(case, default=fields_of))
            if item is items[-1] and case.outcome == request.stop_when:
                private.tear_down_fixtures(session)
                break
        if not request.victim_last:
            real.sleep(request.pause)


def _fork() -> int:
    """Fork, without Python's warning about threads, which the project may have made an error.

    The child keeps an event loop that an import has set, which asyncio drops from Python 3.12 on.
    """
    if sys.platform == "win32":
        raise OSError("there is no fork")
    loop, _ = private.current_event_loop()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        child = os.fork()
    if child == 0 and loop is not None:
        sys.modules["asyncio"].set_event_loop(loop)
    return child


def _read_request(folder: Path) -> ForkRequest:
    return decode(ForkRequest, parse_json((folder / forks.REQUEST).read_bytes()))


def _enter_overlay(encoded_mounts: str) -> None:
    """Give this process a view of its own, on top of the server's."""
    if sys.platform == "linux":
        cwd = os.getcwd()
        mounting.enter(mounting.Mounts.decode(encoded_mounts))
        os.chdir(cwd)


def _reseed_numpy() -> None:
    """Let each child draw other numbers from numpy, as it does from `random`."""
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
