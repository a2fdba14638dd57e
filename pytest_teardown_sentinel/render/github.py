"""GitHub Actions annotations. Users' text is encoded, so it cannot end or start a command."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from ..model import nodeids
from ..model.report import Finding, Report
from . import words
from .style import defuse, visible

#: GitHub's limits: for each level in one step, and for one message.
_MOST_ANNOTATIONS = 10
_MAX_MESSAGE = 4_000


def commands(report: Report, workspace: str) -> Iterator[str]:
    for level in ("error", "warning"):
        findings = [finding for finding in report.findings if finding.severity == level]
        for finding in findings[:_MOST_ANNOTATIONS]:
            title = f"{report.verdict if level == 'error' else 'teardown-sentinel'}: {finding.kind}"
            properties = {**_place(finding, report.rootdir, workspace), "title": title[:255]}
            listed = ",".join(f"{name}={_property(value)}" for name, value in properties.items())
            yield f"::{level} {listed}::{_message(finding)}"


def _place(finding: Finding, rootdir: str, workspace: str) -> dict[str, str]:
    culprit = finding.culprit
    location = culprit and (
        culprit.location or (culprit.nodeid and nodeids.split(culprit.nodeid)[0])
    )
    location = location or (finding.victim and nodeids.split(finding.victim)[0])
    found = re.fullmatch(r"(.+?)(?::(\d+))?", location or "", re.DOTALL)
    if not found:
        return {}
    file = os.path.relpath(os.path.join(rootdir, found[1]), workspace or rootdir or ".")
    if file.startswith(".."):
        return {}
    return {"file": file.replace(os.sep, "/"), **({"line": found[2]} if found[2] else {})}


def _message(finding: Finding) -> str:
    rows = [*words.facts(finding), ("fix", finding.advice), ("next", finding.command)]
    text = "\n".join([finding.summary, *(f"{name}: {value}" for name, value in rows if value)])
    return re.sub(r"%.?$", "", _encoded(text)[:_MAX_MESSAGE])


def _encoded(text: str) -> str:
    return defuse(visible(text)).replace("%", "%25").replace("\n", "%0A")


def _property(text: str) -> str:
    return _encoded(text).replace(":", "%3A").replace(",", "%2C")
