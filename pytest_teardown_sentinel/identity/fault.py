"""The identity of a finding, and when two findings show the same fault.

Each finding has a *digest* (`Finding.signature`) of the names on its stack, without line numbers
or paths, so that it holds on any machine. For most kinds that is the whole answer. A crash is
harder: one machine has native stacks and another has none, a race strikes in different functions,
and damaged memory fails wherever it is next used. The looser levels allow for each in turn.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from pathlib import PureWindowsPath
from typing import Literal

from ..model.kinds import EXIT_PHASES
from ..model.report import Finding, StackKind
from ..model.sources import Frame, is_plumbing, library_name
from ..model.structs import replace

#: How alike two faults must be. Each level accepts all that the ones before it do.
FaultLevel = Literal["digest", "stack", "race", "family"]


def digest(*parts: object) -> str:
    """Return the value for `Finding.signature` that these parts identify."""
    text = "\0".join(str(part) for part in parts)
    return "v1:" + hashlib.sha256(text.encode("utf-8", "backslashreplace")).hexdigest()[:16]


def family_of(finding: Finding) -> str | None:
    """Return what stays the same when a memory fault lands elsewhere, or None if it is no crash.

    That is only its place in the run, so separate crashes may share it.
    """
    if finding.kind != "crash":
        return None
    return digest("crash", finding.mid_run, finding.victim)


def same_fault(first: Finding, second: Finding, level: FaultLevel) -> bool:
    """Return True if two findings show the same fault at this level."""
    if first.signature == second.signature:
        return True
    if level == "digest" or first.kind != "crash" or second.kind != "crash":
        return False
    if level == "family" and family_of(first) == family_of(second):
        return True
    if (first.phase in EXIT_PHASES) != (second.phase in EXIT_PHASES):
        return False
    return _have_like_stacks(first, second, accept_race=level != "stack")


def _have_like_stacks(first: Finding, second: Finding, *, accept_race: bool) -> bool:
    """Compare two crashes by the best kind of stack that both have."""
    first_native = _faulting_frames(first, "native")
    second_native = _faulting_frames(second, "native")
    first_python = _faulting_frames(first, "python")
    second_python = _faulting_frames(second, "python")
    same_signal = first.signal == second.signal

    if first_native and second_native:
        first_top = first_native[0]
        second_top = second_native[0]
        if library_name(first_top.library or "") != library_name(second_top.library or ""):
            return False
        if _come_from_different_code(first_python, second_python):
            return False
        if accept_race and _struck_in_a_thread(first) and _struck_in_a_thread(second):
            return True
        return same_signal and first_top.function == second_top.function

    if first_python and second_python:
        return same_signal and not _come_from_different_code(first_python, second_python)

    # That leaves one that was taken without stacks, as on a machine that has no pystack.
    both_have_frames = (first_native or first_python) and (second_native or second_python)
    if both_have_frames or not same_signal:
        return False
    if first.stacks and second.stacks:
        return first.mechanism == second.mechanism
    return True


def _faulting_frames(finding: Finding, kind: StackKind) -> list[Frame]:
    """Return the frames of the thread that crashed, innermost first and without plumbing."""
    frames = []
    for stack in finding.stacks:
        if stack.focus and stack.kind == kind:
            frames += [frame for frame in stack.frames if not is_plumbing(frame)]
    return frames


def _come_from_different_code(first: list[Frame], second: list[Frame]) -> bool:
    """Return True if two Python stacks began in different functions of the project's.

    If either has none of those, they differ only if they share no function at all.
    """
    if not first or not second:
        return False
    first_own = _projects_functions(first)
    second_own = _projects_functions(second)
    if first_own and second_own:
        return first_own[-1] != second_own[-1]
    first_functions = {frame.function for frame in first}
    return first_functions.isdisjoint(frame.function for frame in second)


def _projects_functions(frames: list[Frame]) -> list[str]:
    """Return the functions in the project's files, which are those with relative paths."""
    functions = []
    for frame in frames:
        if not frame.file or frame.file.startswith("<"):
            continue
        is_absolute = bool(PureWindowsPath(frame.file).anchor)  # this knows "/" as well as "C:"
        if not is_absolute:
            functions.append(frame.function)
    return functions


def _struck_in_a_thread(finding: Finding) -> bool:
    """Return True if a thread other than the main one crashed, as is usual for a race."""
    return any(stack.focus and stack.thread != "MainThread" for stack in finding.stacks)


def merge_alike(findings: Iterable[Finding]) -> list[Finding]:
    """Return one new finding for each digest and severity, as when several workers fail alike."""
    merged: dict[tuple[str, str], Finding] = {}
    for finding in findings:
        key = (finding.signature, finding.severity)
        processes = finding.processes or [finding.process]
        if key not in merged:
            merged[key] = replace(finding, processes=processes)
            continue
        known = merged[key]
        known.processes = list(dict.fromkeys(known.processes + processes))
        known.tests = list(dict.fromkeys(known.tests + finding.tests))
        known.count += finding.count
        known.mid_run = known.mid_run or finding.mid_run
        known.culprit = known.culprit or finding.culprit
    return list(merged.values())
