"""A race between threads, brought out by a short delay on one line."""

from __future__ import annotations

import sys
import threading
from collections import Counter
from types import FrameType
from typing import TYPE_CHECKING, Any

from ....system.real import real

if TYPE_CHECKING:
    from ..study import Proof, Study

#: Late, since a delay can also break a healthy test that has a time limit.
RANK = 60
_VISITS, _DELAY, _LONE_DELAY = 3, 0.004, 0.02
#: For one thread, so that a generous time limit is never what fails.
_MOST_DELAY = 0.1


def investigate(study: Study) -> Proof | None:
    from ..study import Proof

    if not study.passes:
        return None
    seen = study.observe(study.alone.turned("timing", "watch"))
    if not seen.said("line"):
        return None
    for side in ("workers", "main"):
        lines = list(dict.fromkeys(line for where, line in seen.said("line") if where == side))
        groups = [lines[start : start + 8] for start in range(0, len(lines), 8)][:12]

        def delayed(some: list[str], side: str = side) -> Any:
            return study.alone.turned("timing", ",".join([side, *some]))

        for group in (group for group in groups if study.fails(delayed(group))):
            for line in group:
                if study.fails(delayed([line])) and study.confirm(delayed([line]), study.alone):
                    thread = "a thread that it starts" if side == "workers" else "the test's thread"
                    proof = Proof(
                        delayed([line]), f"It is a race: it fails if {thread} is delayed."
                    )
                    proof.advice = (
                        "Wait for the event itself, not for a time, or take a lock there."
                    )
                    proof.location = line
                    return proof
    return None


def turn(value: str, bench: Any) -> None:
    """`watch` lists the lines that run beside another thread. Else: SIDE,FILE:LINE,..."""
    side, *wanted = value.split(",")
    visits: Counter[tuple[int, str]] = Counter()
    spent: dict[int, float] = {}
    main, threads = threading.get_ident(), [threading.active_count()]

    def on_call(frame: FrameType, *_: object) -> Any:
        return on_line if bench.sources.is_users(frame.f_code.co_filename) else None

    def on_line(frame: FrameType, event: str, _: object) -> Any:
        ident = threading.get_ident()
        own = "main" if ident == main else "workers"
        if event != "line" or (own == "main" and threading.active_count() <= threads[0]):
            return on_line
        line = f"{bench.sources.short(frame.f_code.co_filename)}:{frame.f_lineno}"
        visits[ident, line] += 1
        if side == "watch" and visits[ident, line] == 1:
            bench.say("line", own, line)
        elif own == side and line in wanted and visits[ident, line] <= _VISITS:
            delay = _DELAY if wanted[1:] else _LONE_DELAY
            spent[ident] = spent.get(ident, 0) + delay
            real.sleep(delay if spent[ident] <= _MOST_DELAY else 0)
        return on_line

    def begin(_: str) -> None:
        threads[0] = threading.active_count()
        threading.settrace(on_call)
        sys.settrace(on_call)

    bench.before_test.append(begin)
    bench.after_test.append(lambda _: sys.settrace(None))
