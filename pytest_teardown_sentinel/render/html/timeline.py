"""Each process's way through its phases, with where it died and when its leaks began."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Callable, Iterator, Sequence

from ...model.kinds import EXIT_PHASES
from ...model.report import Attempt, Finding, Process
from . import Fragments, Markup, joined

_MOST_PROCESSES = 64
_MOST_PINS = 30
_NARROWEST_LABEL = 7
#: The share of the width that is spread evenly, so that phases of a millisecond can be seen.
_EVEN_SHARE = 0.6


def processes(html: Fragments, attempt: Attempt, findings: Sequence[Finding]) -> Iterator[Markup]:
    shown = attempt.processes[:_MOST_PROCESSES]
    position = _scale({time for process in shown for time in _times(process)})
    for process in shown:
        own = [one for one in findings if process.name in (one.process, *one.processes)]
        yield _process(html, process, own, position)


def _times(process: Process) -> list[float]:
    starts = [start.time for start in process.timeline]
    return [*starts, max([process.ended or 0.0, *starts])]


def _scale(times: set[float]) -> Callable[[float], float]:
    """From seconds to percent. It keeps the order of events, and is shared by all processes."""
    marks = sorted(times or {0.0})
    total = marks[-1] - marks[0] or 1.0

    def position(time: float) -> float:
        index = min(max(bisect.bisect_right(marks, time) - 1, 0), len(marks) - 2)
        if index < 0:
            return 0.0
        within = min(max((time - marks[index]) / (marks[index + 1] - marks[index]), 0), 1)
        even, true = (index + within) / (len(marks) - 1), min(max(time - marks[0], 0) / total, 1)
        return round(100 * (_EVEN_SHARE * even + (1 - _EVEN_SHARE) * true), 2)

    return position


def _process(
    html: Fragments,
    process: Process,
    findings: Sequence[Finding],
    position: Callable[[float], float],
) -> Markup:
    times, events, segments, pins = _times(process), [], [], []
    for start, (begin, end) in zip(process.timeline, itertools.pairwise(times), strict=True):
        title = f"{start.phase}, {end - begin:.3f} s"
        kind = "exit" if start.phase in EXIT_PHASES else "tests" * (start.phase == "tests")
        width = round(position(end) - position(begin), 2)
        label = start.phase if width >= _NARROWEST_LABEL else ""
        segments.append(
            html(
                "segment",
                kind=kind,
                left=position(begin),
                width=width,
                title=title,
                label=label,
            )
        )
        events.append((begin, title))
    for leak in [one for one in findings if one.leak and one.severity != "note"][:_MOST_PINS]:
        if leak.leak and leak.time is not None and leak.process == process.name:
            title = f"▲ {', '.join(leak.leak.names[:1])} began, and leaked"
            pins.append(html("pin", tone="iffy", left=position(leak.time), title=title, sign="▲"))
            events.append((leak.time, title))
    hung = any(one.kind == "hang" and one.severity == "error" for one in findings)
    died = bool(process.signal or hung or any(one.mid_run for one in findings))
    ending = "exit not seen" if process.exit_code is None else f"exited {process.exit_code}"
    if died:
        how = "hung" if hung else process.signal or ending
        ending = f"✖ {how}" + (f" in {process.phase}" if process.phase else "")
        pins.append(html("pin", tone="bad", left=position(times[-1]), title=ending, sign="✖"))
    events.append((times[-1], ending))
    listed = html.bullets(
        f"{time:.3f} s: {text}" for time, text in sorted(events, key=lambda e: e[0])
    )
    return html(
        "process",
        name=process.name,
        tone="bad" if died else "quiet",
        ending=ending,
        segments=joined(segments),
        pins=joined(pins),
        events=html("fold", open="", title="Times", content=listed) if process.timeline else "",
    )
