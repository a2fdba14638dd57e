"""It uses a file or a port at the same moment as a test in another worker."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING, Any

from ....model import plan
from ....system.real import exists, real, wait_while

if TYPE_CHECKING:
    from ..study import Proof, Study

RANK = 25
_PATIENCE = 5.0
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT


def investigate(study: Study) -> Proof | None:
    from ..study import Proof

    if study.fails_alone or not study.parallel:
        return None
    everything = study.alone.after(study.others).turned("shared-resource", "watch-reads")
    touched = study.observe(everything).said("touched")
    own = {name: how for test, name, how in touched if test == study.test}
    shared = [
        (test, name)
        for test, name, how in touched
        if test != study.test and name in own and "write" in (how, own[name])
    ]
    for other, name in list(dict.fromkeys(shared))[:6]:
        in_turn = study.alone.after([other])
        for holder in ("first", "last"):
            together = replace(in_turn, workers=True).turned("shared-resource", f"{holder},{name}")
            if study.fails(together) and study.confirm(together, in_turn):
                proof = Proof(together, f"It fails while {other} runs in another worker.")
                proof.advice = "Give each test its own, under tmp_path or on port 0."
                proof.culprit, proof.state = other, [f"{name}: both use it"]
                return proof
    return None


def turn(value: str, bench: Any) -> None:
    """`watch` lists what each test touches. `first,NAME` or `last,NAME` makes two tests overlap.

    That test stops just after it has touched NAME, and the other runs meanwhile.
    """
    mode, _, name = value.partition(",")
    if mode.startswith("watch"):
        _audit(bench, lambda *use: bench.say("touched", *use), reads=mode != "watch")
        return
    signs = Path(tempfile.gettempdir(), f"sentinel-{os.environ.get('PYTEST_XDIST_TESTRUNUID')}")
    holding, done = signs.with_suffix(".holding"), signs.with_suffix(".done")

    def holds(test: str) -> bool:
        return bool(test == bench.tests[0 if mode == "first" else -1])

    def pause(frame: FrameType, *_: object) -> None:
        sys.settrace(None)
        holding.touch()
        _await(done)
        for sign in (holding, done):
            sign.unlink(missing_ok=True)

    def on_touch(test: str, touched: str, _: str) -> None:
        frame: FrameType | None = sys._getframe()
        while frame and not bench.sources.is_users(frame.f_code.co_filename):
            frame = frame.f_back
        if frame and touched == name and holds(test):
            sys.settrace(lambda *_: None)
            frame.f_trace = pause

    _audit(bench, on_touch, reads=True)
    bench.before_test.insert(0, lambda test: None if holds(test) else _await(holding))
    bench.after_test.append(lambda test: None if holds(test) else done.touch())


def _await(sign: Path) -> None:
    wait_while(lambda: not exists(str(sign)), real.clock() + _PATIENCE)


def _audit(bench: Any, on_touch: Callable[[str, str, str], None], *, reads: bool) -> None:
    """Calls it with the test, the resource and "read" or "write", once for each."""
    running: list[str] = []
    seen: set[tuple[str, ...]] = set()
    # A trial's own folder holds its temporary files, and those of no other trial.
    private = (os.environ.get(plan.VARIABLE) or "\0", "/dev/", "/proc/")

    def hook(event: str, args: tuple[Any, ...]) -> None:
        if not running or event not in ("open", "os.mkdir", "sqlite3.connect", "socket.bind"):
            return
        how = "read" if event == "open" and not args[2] & _WRITING else "write"
        if event == "socket.bind" and isinstance(args[1], tuple):
            name = f"port {args[1][1]}" if args[1][1] else ""
        else:
            name = file_name(args[1] if event == "socket.bind" else args[0])
        if name and (reads or how == "write") and (use := (running[0], name, how)) not in seen:
            seen.add(use)
            test = running.pop()  # so that what follows is not taken for the test's own doing
            on_touch(*use)
            running.append(test)

    def file_name(given: Any) -> str:
        if isinstance(given, int) or not given or given == ":memory:":
            return ""
        path = os.path.abspath(os.fsdecode(given))
        code = path.endswith((".py", ".so")) or "__pycache__" in path
        own = path.startswith(private) or "/pytest-of-" in path
        ignored = code or (own and not bench.sources.is_users(path))
        return "" if ignored else f"file {bench.sources.short(path)}"

    sys.addaudithook(hook)
    bench.before_test.append(running.append)
    bench.after_test.insert(0, lambda _: running.clear())
