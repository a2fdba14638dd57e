"""GitHub Actions annotations. Users' text is encoded, so it cannot end or start a command."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from ..model import nodeids
from ..model.paths import relative
from ..model.report import Finding, Report
from . import words
from .style import defuse, visible

#: GitHub's limits: for each level in one step, and for one message.
_MOST_ANNOTATIONS = 10
_MAX_MESSAGE = 4_000


class _Annotation(NamedTuple):
    level: str
    is_known: bool
    title: str
    location: str | None
    text: str


def commands(report: Report, workspace: str) -> Iterator[str]:
    annotations = sorted(_annotations(report), key=lambda one: one.is_known)
    for level in ("error", "warning"):
        for one in [one for one in annotations if one.level == level][:_MOST_ANNOTATIONS]:
            place = _place(one.location, report.rootdir, workspace)
            properties = {**place, "title": one.title[:255]}
            listed = ",".join(f"{name}={_property(value)}" for name, value in properties.items())
            message = re.sub(r"%.?$", "", _encoded(one.text)[:_MAX_MESSAGE])
            yield f"::{level} {listed}::{message}"


def _annotations(report: Report) -> Iterator[_Annotation]:
    """A test's failure gets one only where the history has something to add to pytest's word."""
    precedents = {one.subject: one for one in report.history}
    for finding in report.findings:
        known = precedents.get(finding.signature)
        rows = [*words.facts(finding), ("history", known and known.summary)]
        rows += [("fix", finding.advice), ("next", finding.command)]
        yield _Annotation(
            finding.severity,
            bool(known and known.status != "new"),
            f"{report.verdict if finding.severity == 'error' else 'teardown-sentinel'}: "
            + finding.kind,
            _location(finding),
            "\n".join([finding.summary, *(f"{name}: {value}" for name, value in rows if value)]),
        )
    for test in report.tests if precedents else ():
        if known := precedents.get(test.nodeid):
            yield _Annotation(
                "error" if test.outcome == "failed" else "warning",
                known.status != "new",
                f"{known.status}: {test.nodeid}",
                nodeids.split(test.nodeid)[0],
                f"{known.summary}\n{words.last_failure(test)}",
            )


def _location(finding: Finding) -> str | None:
    culprit = finding.culprit
    test = (culprit and culprit.nodeid) or finding.victim
    return (culprit and culprit.location) or (test and nodeids.split(test)[0])


def _place(location: str | None, rootdir: str, workspace: str) -> dict[str, str]:
    found = re.fullmatch(r"(.+?)(?::(\d+))?", location or "", re.DOTALL)
    if not found:
        return {}
    file = relative(os.path.join(rootdir, found[1]), workspace or rootdir or ".")
    if file.startswith(".."):
        return {}
    return {"file": file.replace(os.sep, "/"), **({"line": found[2]} if found[2] else {})}


def _encoded(text: str) -> str:
    return defuse(visible(text)).replace("%", "%25").replace("\n", "%0A")


def _property(text: str) -> str:
    return _encoded(text).replace(":", "%3A").replace(",", "%2C")
