"""The readable signature of a crash, hang or leak at exit, as a quarantine entry holds it.

    crash at exit in conftest.py::close_engine
    crash at exit in libengine (SIGSEGV)
    hang at exit (unjoined-thread) in test_jobs.py::test_poll

It names a function of the project's where it can, since Python's stacks are always there. Else it
names a native library. Only some machines give native stacks, so a crash without one is compared
by what is left: its signal.
"""

from __future__ import annotations

import re

from ..model.report import Finding, StackKind
from ..model.sources import Frame, is_plumbing, library_name

#: How the signature of every crash begins.
CRASH = "crash at exit"
#: Stands for a crash at exit whatever its stack, since a memory fault moves.
ANY_CRASH = f"{CRASH}, with any stack"
_NO_NATIVE_STACK = ", with no native stack"
_NATIVE_CRASH = rf"{CRASH}(?: in (?P<library>[^\s:]+))?(?: \((?P<signal>[^()]+)\))?"
#: Only a native stack shows these, and without one the phase stands in their place.
_NATIVE_MECHANISMS = r"\((?:object-destructor|static-destructor|native-exit)\)"


def fault_signature(finding: Finding) -> str | None:
    """Return a finding's readable signature, or None if it cannot be quarantined."""
    if finding.mid_run or not finding.traits.can_quarantine:
        return None
    if finding.kind == "crash":
        return _crash_signature(finding)
    if finding.kind == "hang":
        return _hang_signature(finding)
    starter = _projects_function(finding, "creation") or _culprit_without_line(finding)
    return f"{finding.kind} from {starter}"


def stands_for_fault(written: str, finding: Finding) -> bool:
    """Return True if a signature that was `written` for an earlier run stands for this finding."""
    signature = fault_signature(finding)
    if signature is None:
        return False
    if written == signature:
        return True
    if finding.kind == "hang":
        return _without_native_detail(written) == _without_native_detail(signature)
    if finding.kind == "crash":
        return written == ANY_CRASH or _stands_for_native_crash(written, finding)
    return False


def _crash_signature(finding: Finding) -> str:
    if function := _projects_function(finding, "python"):
        return f"{CRASH} in {function}"
    if not _frames(finding, "native"):
        return f"{CRASH} ({finding.signal}){_NO_NATIVE_STACK}"
    if library := _crashed_library(finding):
        return f"{CRASH} in {library} ({finding.signal})"
    return f"{CRASH} ({finding.signal})"


def _hang_signature(finding: Finding) -> str:
    signature = f"hang at exit ({finding.mechanism or finding.phase})"
    function = _projects_function(finding, "creation") or _projects_function(finding, "python")
    if function:
        signature += f" in {function}"
    return signature


def _stands_for_native_crash(written: str, finding: Finding) -> bool:
    """Compare a signature with a crash that has none of the project's functions on its stack."""
    parts = re.fullmatch(_NATIVE_CRASH, written.removesuffix(_NO_NATIVE_STACK))
    if parts is None or _projects_function(finding, "python"):
        return False
    both_have_stacks = _frames(finding, "native") and not written.endswith(_NO_NATIVE_STACK)
    if both_have_stacks:
        return (parts["library"] or "") == _crashed_library(finding)
    return parts["signal"] in (None, finding.signal)  # an entry of 0.2.0 names no signal


def _without_native_detail(signature: str) -> str:
    """Return a hang's signature as it would be on a machine without native stacks."""
    return re.sub(_NATIVE_MECHANISMS, "(finalize)", signature)


def _crashed_library(finding: Finding) -> str:
    """Return the name of the library that crashed, without its version. It may be empty."""
    for frame in _frames(finding, "native"):
        if frame.library and not is_plumbing(frame):
            return re.split(r"[.-]", library_name(frame.library))[0]
    return ""


def _frames(finding: Finding, kind: StackKind) -> list[Frame]:
    """Return the frames of one kind that belong to the thread at fault, innermost first."""
    frames = []
    for stack in finding.stacks:
        if stack.kind == kind and (stack.focus or kind == "creation"):
            frames += stack.frames
    return frames


def _projects_function(finding: Finding, kind: StackKind) -> str:
    """Return FILE::NAME of the project's innermost function on such a stack. It may be empty."""
    for frame in _frames(finding, kind):
        if frame.whose == "user":
            return f"{frame.file}::{frame.function}"
    return ""


def _culprit_without_line(finding: Finding) -> str:
    """Return the name of a finding's culprit, in a form that survives a moved line."""
    if finding.culprit is None or finding.culprit.name is None:
        return "the session"
    return re.sub(r":\d+$", "", finding.culprit.name)
