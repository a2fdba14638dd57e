"""The signature of a crash, hang or leak at exit, and whether an entry covers such a finding.

A signature names a function of the project's where it can, since Python's stacks are always there.
Else it names a native library. Only some machines give native stacks, so a crash without one is
compared by what is left: its signal.
"""

from __future__ import annotations

import re

from ..model.report import Finding
from ..model.sources import Frame, is_plumbing, library_name

#: Covers a crash at exit whatever its stack, since a memory fault moves.
ANY_CRASH = "crash at exit, with any stack"
CRASH = "crash at exit"
_NO_NATIVE_STACK = ", with no native stack"
_NATIVE_CRASH = rf"{CRASH}(?: in (?P<library>[^\s:]+))?(?: \((?P<signal>[^()]+)\))?"
#: Only a native stack shows these, and without one the phase stands in their place.
_NATIVE_MECHANISMS = r"\((?:object-destructor|static-destructor|native-exit)\)"


def of_finding(finding: Finding) -> str | None:
    """Return a finding's signature, or None if it cannot be quarantined."""
    if finding.mid_run:
        return None
    if finding.kind == "crash":
        return _of_crash(finding)
    if finding.kind == "hang":
        signature = f"hang at exit ({finding.mechanism or finding.phase})"
        function = _own_function(finding, "creation") or _own_function(finding, "python")
        return f"{signature} in {function}" if function else signature
    if finding.kind.endswith("-leak"):
        return f"{finding.kind} from {_own_function(finding, 'creation') or _culprit(finding)}"
    return None


def covers_finding(written: str, finding: Finding) -> bool:
    """Return True if the signature that an entry has `written` stands for this finding."""
    signature = of_finding(finding)
    if signature is None:
        return False
    if written == signature:
        return True
    if finding.kind == "hang":
        return _without_native_detail(written) == _without_native_detail(signature)
    if finding.kind == "crash":
        return written == ANY_CRASH or _covers_native_crash(written, finding)
    return False


def _of_crash(finding: Finding) -> str:
    if function := _own_function(finding, "python"):
        return f"{CRASH} in {function}"
    if not _frames(finding, "native"):
        return f"{CRASH} ({finding.signal}){_NO_NATIVE_STACK}"
    if library := _library(finding):
        return f"{CRASH} in {library} ({finding.signal})"
    return f"{CRASH} ({finding.signal})"


def _covers_native_crash(written: str, finding: Finding) -> bool:
    """Compare a crash that has none of the project's functions on its stack."""
    entry = re.fullmatch(_NATIVE_CRASH, written.removesuffix(_NO_NATIVE_STACK))
    if entry is None or _own_function(finding, "python"):
        return False
    both_have_stacks = _frames(finding, "native") and not written.endswith(_NO_NATIVE_STACK)
    if both_have_stacks:
        return (entry["library"] or "") == _library(finding)
    return entry["signal"] in (None, finding.signal)  # an entry of 0.2.0 names no signal


def _without_native_detail(signature: str) -> str:
    return re.sub(_NATIVE_MECHANISMS, "(finalize)", signature)


def _library(finding: Finding) -> str:
    """Return the name of the library that crashed, without its version. It may be empty."""
    for frame in _frames(finding, "native"):
        if frame.library and not is_plumbing(frame):
            return re.split(r"[.-]", library_name(frame.library))[0]
    return ""


def _frames(finding: Finding, kind: str) -> list[Frame]:
    frames = []
    for stack in finding.stacks:
        if stack.kind == kind and (stack.focus or kind == "creation"):
            frames += stack.frames
    return frames


def _own_function(finding: Finding, kind: str) -> str:
    for frame in _frames(finding, kind):
        if frame.whose == "user":
            return f"{frame.file}::{frame.function}"
    return ""


def _culprit(finding: Finding) -> str:
    culprit = finding.culprit
    place = culprit and (culprit.nodeid or culprit.fixture or culprit.location)
    return re.sub(r":\d+$", "", place or "the session")
