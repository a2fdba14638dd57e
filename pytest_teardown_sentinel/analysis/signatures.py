"""When two faults are the same: by a signature that holds on any machine, or by their stacks."""

from __future__ import annotations

import re
from collections.abc import Iterable

from ..journal.facts import EXIT_PHASES
from ..model.report import Finding, Frame
from ..model.sources import is_plumbing, library_name

_VARYING = r"0x[0-9a-fA-F]+|(?:/[\w.@+-]+){2,}|\b[0-9a-f]{8,}\b|\d+"


def signature(*parts: object) -> str:
    import hashlib  # a clean run has nothing to sign

    text = "\0".join(str(part) for part in parts)
    return "v1:" + hashlib.sha256(text.encode("utf-8", "backslashreplace")).hexdigest()[:16]


def masked(text: str) -> str:
    """Without the numbers, addresses and paths that change from run to run."""
    return re.sub(_VARYING, "#", text)


def merge_alike(findings: Iterable[Finding]) -> list[Finding]:
    """Workers that fail alike make one finding."""
    merged: dict[tuple[str, str], Finding] = {}
    for finding in findings:
        finding.processes = finding.processes or [finding.process]
        first = merged.setdefault((finding.signature, finding.severity), finding)
        if first is not finding:
            first.processes = list(dict.fromkeys(first.processes + finding.processes))
            first.tests = list(dict.fromkeys(first.tests + finding.tests))
            first.count += finding.count
            first.mid_run |= finding.mid_run
            first.culprit = first.culprit or finding.culprit
    return list(merged.values())


def family(finding: Finding) -> str | None:
    """What stays the same when a memory fault lands elsewhere. Separate crashes may share it."""
    if finding.kind != "crash":
        return None
    return signature("crash", finding.mid_run, finding.victim)


def same_fault(one: Finding, other: Finding, *, loosely: bool = False) -> bool:
    """A race strikes in different functions of one library, which only `loosely` accepts."""
    if one.signature == other.signature:
        return True
    if one.kind != "crash" or other.kind != "crash":
        return False
    if (one.phase in EXIT_PHASES) != (other.phase in EXIT_PHASES):
        return False
    native, python = (
        [_telling(finding, kind) for finding in (one, other)] for kind in ("native", "python")
    )
    if all(native):
        libraries = {library_name(frames[0].library or "") for frames in native}
        if len(libraries) > 1 or _differ(*python):
            return False
        racing = loosely and all(_is_race(finding) for finding in (one, other))
        return racing or (
            one.signal == other.signal and native[0][0].function == native[1][0].function
        )
    if all(python):
        return one.signal == other.signal and not _differ(*python)
    # One of them was taken without stacks, as on a machine that has no pystack.
    lacking = any(not a and not b for a, b in zip(native, python, strict=True))
    known = one.stacks and other.stacks
    return (
        lacking and one.signal == other.signal and (not known or one.mechanism == other.mechanism)
    )


def _telling(finding: Finding, kind: str) -> list[Frame]:
    stacks = (stack for stack in finding.stacks if stack.focus and stack.kind == kind)
    return [frame for stack in stacks for frame in stack.frames if not is_plumbing(frame)]


def _differ(one: list[Frame], other: list[Frame]) -> bool:
    """In the outermost function of the user's, or failing that in all functions."""
    if not one or not other:
        return False
    own = [
        [f.function for f in frames if (f.file or "/")[0] not in "/<"] for frames in (one, other)
    ]
    if all(own):
        return own[0][-1] != own[1][-1]
    return not {frame.function for frame in one} & {frame.function for frame in other}


def _is_race(finding: Finding) -> bool:
    return any(stack.focus and stack.thread != "MainThread" for stack in finding.stacks)
