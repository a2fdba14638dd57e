"""Formats a report as GitHub Actions annotations.

Each is a workflow command on one line, such as `::error file=a.py,line=3,title=T::message`. Users'
text is encoded, so that it can neither end a command nor start one.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from ..model import nodeids
from ..model.paths import relative
from ..model.report import Case, Finding, Precedent, Report, Severity
from ..model.structs import Struct, replace
from . import words
from .merging import told_once
from .style import defuse, visible

#: GitHub's limits: on the annotations of each level in one step, and on their characters.
_MOST_ANNOTATIONS = 10
_LONGEST_TITLE = 255
_LONGEST_MESSAGE = 4_000


class _Annotation(Struct, kw_only=True):
    """What to say of one finding or test, before it is encoded."""

    level: Severity
    is_known: bool
    """The history has seen this failure before."""
    title: str
    location: str | None
    """FILE or FILE:LINE, from the rootdir."""
    text: str


def commands(report: Report, workspace: str) -> Iterator[str]:
    """Yield the lines to print. `workspace` is the checkout's folder, where paths must start.

    New failures come first, so that known ones cannot crowd them out.
    """
    annotations = sorted(_annotations(report), key=lambda annotation: annotation.is_known)
    for level in ("error", "warning"):
        of_level = [annotation for annotation in annotations if annotation.level == level]
        for annotation in of_level[:_MOST_ANNOTATIONS]:
            yield _command(annotation, report.rootdir, workspace)


def _annotations(report: Report) -> Iterator[_Annotation]:
    """Yield one for each finding, and for each test where the history adds to pytest's word."""
    precedents = {precedent.subject: precedent for precedent in report.history}
    # A diagnosis has no annotation, so it must not take a finding's place.
    for finding in told_once(replace(report, diagnoses=[])):
        yield _for_finding(finding, report.verdict, precedents.get(finding.signature))
    for test in report.tests:
        if test.nodeid in precedents:
            yield _for_test(test, precedents[test.nodeid])


def _for_finding(finding: Finding, verdict: str, precedent: Precedent | None) -> _Annotation:
    rows = words.finding_facts(finding)
    if precedent and precedent.summary:
        rows.append(("history", precedent.summary))
    if finding.advice:
        rows.append(("fix", finding.advice))
    if finding.command:
        rows.append(("next", finding.command))
    lines = [finding.summary] + [f"{label}: {text}" for label, text in rows]
    prefix = verdict if finding.severity == "error" else "teardown-sentinel"
    return _Annotation(
        level=finding.severity,
        is_known=precedent is not None and precedent.status != "new",
        title=f"{prefix}: {finding.kind}",
        location=_location_of(finding),
        text="\n".join(lines),
    )


def _for_test(test: Case, precedent: Precedent) -> _Annotation:
    return _Annotation(
        level="error" if test.outcome == "failed" else "warning",
        is_known=precedent.status != "new",
        title=f"{precedent.status}: {test.nodeid}",
        location=nodeids.file_of(test.nodeid),
        text=f"{precedent.summary}\n{words.last_failure(test)}",
    )


def _location_of(finding: Finding) -> str | None:
    """Return the culprit's line, or else its file, or else the victim's file."""
    culprit = finding.culprit
    if culprit and culprit.location:
        return culprit.location
    if culprit and culprit.nodeid:
        return nodeids.file_of(culprit.nodeid)
    if finding.victim:
        return nodeids.file_of(finding.victim)
    return None


def _command(annotation: _Annotation, rootdir: str, workspace: str) -> str:
    properties = _place_properties(annotation.location, rootdir, workspace)
    properties["title"] = annotation.title[:_LONGEST_TITLE]
    listed = ",".join(f"{name}={_encoded_property(value)}" for name, value in properties.items())
    message = _encoded(annotation.text)[:_LONGEST_MESSAGE]
    message = re.sub(r"%.?$", "", message)  # the cut may have split an escape such as %0A
    return f"::{annotation.level} {listed}::{message}"


def _place_properties(location: str | None, rootdir: str, workspace: str) -> dict[str, str]:
    """Return the file and line of an annotation. A file outside the checkout gives neither."""
    found = re.fullmatch(r"(?P<file>.+?)(?::(?P<line>\d+))?", location or "", re.DOTALL)
    if not found:
        return {}
    top = workspace or rootdir or "."
    file = relative(os.path.join(rootdir, found["file"]), top)
    if file.startswith(".."):
        return {}
    properties = {"file": file}
    if found["line"]:
        properties["line"] = found["line"]
    return properties


def _encoded(text: str) -> str:
    return defuse(visible(text)).replace("%", "%25").replace("\n", "%0A")


def _encoded_property(text: str) -> str:
    return _encoded(text).replace(":", "%3A").replace(",", "%2C")
