"""Applies the entries to one attempt's own report, before any retry is weighed."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ..analysis.debts.ledger import STOPPED, open_ledger
from ..model import nodeids
from ..model.report import Case, CaseAttempt, Counts, Finding, Report
from ..model.run_info import Entry
from ..model.text import CALLS, code_words
from . import signatures
from .matching import entries_by_test, entries_for

_WARNING_DAYS = 7


def cover(report: Report, entries: Sequence[Entry], policy: str = "auto") -> Report:
    active = [entry for entry in entries if entry.state == "active"]
    by_test, used = entries_by_test(active), set[int]()
    for test in (one for one in report.tests if one.outcome == "failed"):
        own = _junit_entries(test, active) if test.classname is not None else None
        candidates = entries_for(test.nodeid, by_test) if own is None else own
        failures = [one for one in test.attempts if one.outcome == "failed"]
        covering = [next((e for e in candidates if _covers(e, f, test)), None) for f in failures]
        if covering and all(covering):
            test.outcome = "quarantined"
            used.update(map(id, covering))
    for finding in report.errors:
        if entry := next((one for one in active if _covers_finding(one, finding)), None):
            finding.severity, finding.quarantined = "warning", True
            used.add(id(entry))
        elif finding.kind == "crash" and any(_is_a_crash(entry) for entry in active):
            finding.advice += " If this is the quarantined crash, moved, use `add --any-stack`."
    report.quarantine = [e for e in entries if id(e) in used or e.days_left < _WARNING_DAYS]
    report.counts = Counts.of(report.tests)
    extra = [debt for debt in report.debts if debt.kind == "cut-short" and debt.replay is None]
    open_ledger(report, report.verdict if report.verdict in STOPPED else None, policy, extra)
    return report


def _is_a_crash(entry: Entry) -> bool:
    return entry.test is None and entry.signature.startswith("crash at exit")


def _covers_finding(entry: Entry, finding: Finding) -> bool:
    signature = signatures.of_finding(finding)
    any_crash = finding.kind == "crash" and entry.signature == signatures.ANY_CRASH
    return (
        entry.test is None and signature is not None and (any_crash or entry.signature == signature)
    )


def _junit_entries(test: Case, entries: Sequence[Entry]) -> list[Entry]:
    classname, name = nodeids.junit_names(test.nodeid, test.classname)
    names = {(classname, name), (classname, name.partition("[")[0])}
    return [one for one in entries if one.test and nodeids.junit_names(one.test) in names]


def _covers(entry: Entry, failure: CaseAttempt, test: Case) -> bool:
    if test.classname is None:
        return entry.signature == signatures.of_attempt(failure)
    # JUnit has only the text. It must have the entry's message, and its function in the traceback.
    named = re.match(r"(\w+)(?: in (\S.*?::([\w<>]+)))?(?::|$)", entry.signature)
    message = failure.message
    raised = "AssertionError" if message.startswith("assert ") else message.partition(":")[0]
    if named is None or raised.rpartition(".")[2] != named[1]:
        return False
    seen = not named[3] or re.search(rf"(?:def|in) {re.escape(named[3])}(?!\w)", failure.text)
    site = entry.signature.partition(signatures.FROM)[2]
    same = entry.signature == signatures.of_failure(named[1], named[2] or "", message, site)
    return bool(seen) and same and _shows_site(failure.text, named[1], site)


def _shows_site(traceback: str, exception: str, site: str) -> bool:
    if exception in ("AssertionError", "Failed") and _shows_statements(traceback, site):
        return True
    if exception.endswith("ExceptionGroup"):
        members = re.findall(r"(?m)^ +\| (?:[\w<>]+\.)*(\w+)(?::|$)", traceback)
        return site == ", ".join(sorted({one for one in members if "ExceptionGroup" not in one}))
    cause = traceback.rpartition("The above exception was the direct cause")[0]
    raised = re.findall(r"(?m)^(?:E +)?(?:[\w<>]+\.)*(\w+)(?::(?!\d)|$)", cause)
    return not site or site in raised


def _shows_statements(traceback: str, site: str) -> bool:
    """A line that failed is marked in a long traceback, and follows its place in a short one."""
    marked = [code_words(one) for one in re.findall(r"(?m)(?:^>|: in \S+\n)(.*)", traceback)]
    source = code_words(re.sub(r"(?m)^>|^[ ~^]+$", "", traceback))
    # Neither shows the body of a `with`, and a long statement has been cut.
    heads = [re.split(r"(?<=:) | \[\.\.\. ", one)[0] for one in site.split(CALLS)]

    def is_at(head: str, lines: list[str]) -> bool:
        return head in source and any(o and (o in head or head in o) for o in lines)

    return is_at(heads[-1], marked[-1:]) and all(is_at(head, marked) for head in heads)
