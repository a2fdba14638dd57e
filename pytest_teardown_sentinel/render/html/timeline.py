"""Draws each process as a bar of its phases, with pins where it died and where its leaks began."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Iterable, Iterator, Sequence

from ...model.kinds import EXIT_PHASES, TEST_PHASES, Phase
from ...model.layout import MAIN
from ...model.report import Attempt, Finding, Process
from ...model.structs import Struct
from . import Fragments, Markup, joined
from .run_page import RunPage

_MOST_PROCESSES = 64
_MOST_PINS = 30
#: A segment that is narrower than this, in percent of the bar, has no room for its label.
_NARROWEST_LABEL = 7
#: The share of the width that is spread evenly, so that phases of a millisecond can be seen.
_EVEN_SHARE = 0.6


class _TimeScale:
    """Maps seconds to percent of a bar's width. All processes of an attempt share one.

    The *marks* are the times at which any process changed phase. On a true scale the short phases
    would vanish, so it is blended with one on which the marks are evenly spaced. With marks at 0,
    1 and 100 seconds, the second is at 1% on the true scale and at 50% on the even one, and so is
    drawn at 0.6 * 50 + 0.4 * 1 = 30.4%. Both scales keep the order of events, so the blend does.
    """

    def __init__(self, times: Iterable[float]) -> None:
        self._marks = sorted(set(times))

    def position(self, time: float) -> float:
        """Return where to draw a point in time, from 0 to 100."""
        marks = self._marks
        gaps = len(marks) - 1
        if gaps < 1:
            return 0.0
        # A time outside the marks counts as at the end of the nearest gap.
        gap = bisect.bisect_right(marks, time) - 1
        gap = min(max(gap, 0), gaps - 1)
        even = (gap + _fraction(time, marks[gap], marks[gap + 1])) / gaps
        true = _fraction(time, marks[0], marks[-1])
        return round(100 * (_EVEN_SHARE * even + (1 - _EVEN_SHARE) * true), 2)


def _fraction(time: float, begin: float, end: float) -> float:
    """Return how far a time is from `begin` to `end`, from 0 to 1."""
    return min(max((time - begin) / (end - begin), 0), 1)


class _Moment(Struct):
    """Something that happened to a process."""

    time: float
    text: str


def processes(page: RunPage, attempt: Attempt, findings: Sequence[Finding]) -> Iterator[Markup]:
    """Yield the drawing of each process. `findings` are those of this attempt."""
    shown = attempt.processes[:_MOST_PROCESSES]
    times = []
    for process in shown:
        times += _phase_boundaries(process)
    scale = _TimeScale(times)
    for process in shown:
        own_findings = [finding for finding in findings if _was_seen_in(finding, process)]
        death = _death_text(process, attempt)
        yield _process(page, process, own_findings, death, scale)
    total = len(attempt.processes)
    yield page.left_out("process", plural="processes", total=total, most=_MOST_PROCESSES)


def _was_seen_in(finding: Finding, process: Process) -> bool:
    return process.name == finding.process or process.name in finding.processes


def _phase_boundaries(process: Process) -> list[float]:
    """Return when each phase of a process began, and then when the last one ended."""
    starts = [start.time for start in process.timeline]
    end = max([process.ended or 0.0, *starts])
    return [*starts, end]


def _process(
    page: RunPage,
    process: Process,
    findings: Sequence[Finding],
    death: str | None,
    scale: _TimeScale,
) -> Markup:
    """Return a process's bar and pins, and the same as a list for those who cannot see them."""
    html = page.html
    boundaries = _phase_boundaries(process)
    segments = []
    pins = []
    moments = []
    for start, (begin, end) in zip(process.timeline, itertools.pairwise(boundaries), strict=True):
        title = f"{start.phase}, {end - begin:.3f} s"
        segments.append(
            _segment(html, start.phase, title, scale.position(begin), scale.position(end))
        )
        moments.append(_Moment(begin, title))

    leaks = _leak_moments(process, findings)
    for leak in leaks[:_MOST_PINS]:
        left = scale.position(leak.time)
        pins.append(html("pin", tone="iffy", left=left, title=leak.text, sign="▲"))
        moments.append(leak)

    ending = _Moment(boundaries[-1], _exit_text(process))
    if death:
        ending = _Moment(_time_of_death(process), death)
        pins.append(
            html("pin", tone="bad", left=scale.position(ending.time), title=death, sign="✖")
        )
    moments.append(ending)

    return html(
        "process",
        name=process.name,
        tone="bad" if death else "quiet",
        ending=ending.text,
        segments=joined(segments),
        pins=joined(pins),
        events=_moment_list(html, moments) if process.timeline else "",
        left_out=page.left_out("leak", total=len(leaks), most=_MOST_PINS),
    )


def _segment(html: Fragments, phase: Phase, title: str, left: float, right: float) -> Markup:
    """Return the part of a bar for one phase. Its kind is a class in page.css."""
    if phase in EXIT_PHASES:
        kind = "exit"
    elif phase == "tests":
        kind = "tests"
    else:
        kind = ""
    width = round(right - left, 2)
    label = phase if width >= _NARROWEST_LABEL else ""
    return html("segment", kind=kind, left=left, width=width, title=title, label=label)


def _leak_moments(process: Process, findings: Sequence[Finding]) -> list[_Moment]:
    """Return when each leak began that is more than a note."""
    moments = []
    for finding in findings:
        if not finding.leak or finding.severity == "note":
            continue
        # A finding may stand for several processes, but has the time of only its own.
        if finding.time is not None and finding.process == process.name:
            name = finding.leak.names[0] if finding.leak.names else ""
            moments.append(_Moment(finding.time, f"▲ {name} began, and leaked"))
    return moments


def _time_of_death(process: Process) -> float:
    """Return when a process died, or when it left the phase in which it was found stuck."""
    boundaries = _phase_boundaries(process)
    if process.ended_by in ("hang", "timeout"):
        stuck_in = "tests" if process.phase in TEST_PHASES else process.phase
        for start, end in zip(process.timeline, boundaries[1:], strict=True):
            if start.phase == stuck_in:
                return end
    return boundaries[-1]


def _exit_text(process: Process) -> str:
    if process.exit_code is None:
        return "no exit status was recorded"
    return f"exited {process.exit_code}"


def _death_text(process: Process, attempt: Attempt) -> str | None:
    """Say how and in which phase a process died, or return None if it ended in good order."""
    main = attempt.process_named(MAIN)
    main_hung = main is not None and main.ended_by == "hang"
    if process.ended_by == "hang":
        cause = "hung"
    elif process.ended_by == "timeout":
        cause = "ran out of time"
    elif process.signal and process.ended_by is None and main_hung:
        cause = "ended along with the hung main process,"
    elif process.signal:
        cause = process.signal
    elif process.ended_by and process.exit_code is None:
        cause = "ended without a recorded exit status, last seen"
    elif process.ended_by:
        cause = _exit_text(process)
    else:
        return None
    if process.phase:
        return f"✖ {cause} in {process.phase}"
    return f"✖ {cause}"


def _moment_list(html: Fragments, moments: list[_Moment]) -> Markup:
    in_order = sorted(moments, key=lambda moment: moment.time)
    bullets = html.bullets(f"{moment.time:.3f} s: {moment.text}" for moment in in_order)
    return html("fold", open="", title="Times", content=bullets)
