"""What an entry covers, in words that a reviewer can read and that survive moved lines."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from ..model.sources import Frame, is_plumbing, library_name
from ..model.text import first_line

if TYPE_CHECKING:
    from ..model.report import CaseAttempt, Finding

#: Covers a crash at exit whatever its stack, since a memory fault moves.
ANY_CRASH = "crash at exit, with any stack"
_VARYING = (
    r"0x[0-9a-fA-F]+|[^\s'\"]*pytest-of-[^\s'\"]+|(?:/private)?/(?:tmp|var/folders)/[^\s'\"]+"
    r"|\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b(?=[a-f]*\d)[0-9a-f]{8,}\b"
    r"|(?:(?<![\w)\]])-)?\d+(?:\.\d+)?(?:e[-+]?\d+)?"
)
FROM = " | from "
_FAULTS = ("crash", "hang")


def of_failure(exception: str, function: str, message: str, site: str) -> str:
    line = re.sub(
        rf"^(?:[\w.<>]+\.)?{re.escape(exception)}(?:: |$)", "", message.partition("\n")[0]
    )
    where = f" in {function}" if function else ""
    said = f"{exception}{where}: {first_line(re.sub(_VARYING, '#', line), 160)}".rstrip(": ")
    return f"{said}{FROM}{site}" if site else said


def of_attempt(attempt: CaseAttempt) -> str | None:
    """None for a failure that is no exception, such as the death of the process."""
    if not attempt.exception or attempt.phase == "collect":
        return None
    return of_failure(attempt.exception, attempt.function, attempt.message, attempt.site)


def of_finding(finding: Finding) -> str | None:
    """None for one that cannot be quarantined."""
    if finding.mid_run or not (finding.kind in _FAULTS or finding.kind.endswith("-leak")):
        return None
    if finding.kind not in _FAULTS:
        started = _own_function(finding, "creation") or _culprit(finding)
        return f"{finding.kind} from {started}"
    if finding.kind == "hang":
        source = _own_function(finding, "creation") or _own_function(finding, "python")
        return f"hang at exit ({finding.mechanism or finding.phase})" + f" in {source}" * bool(
            source
        )
    libraries = [frame.library for frame in _frames(finding, "native") if not is_plumbing(frame)]
    site = _own_function(finding, "python") or next(
        (re.split(r"[.-]", library_name(library))[0] for library in libraries if library), ""
    )
    return "crash at exit" + f" in {site}" * bool(site)


def _frames(finding: Finding, kind: str) -> list[Frame]:
    stacks = (s for s in finding.stacks if s.kind == kind and (s.focus or kind == "creation"))
    return [frame for stack in stacks for frame in stack.frames]


def _own_function(finding: Finding, kind: str) -> str:
    own = (frame for frame in _frames(finding, kind) if frame.whose == "user")
    return next((f"{frame.file}::{frame.function}" for frame in own), "")


def _culprit(finding: Finding) -> str:
    culprit = finding.culprit
    place = culprit and (culprit.nodeid or culprit.fixture or culprit.location)
    return re.sub(r":\d+$", "", place or "the session")
