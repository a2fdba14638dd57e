"""Brings what earlier releases stored up to today's form, as it is read.

A field that was merely added needs nothing here, since it has a default. Three cases need more
than the file itself, and so are elsewhere: `verdict.ledger.restore_debts`, frames without a `whose`
in `model.sources`, and the migrations in `history`.
"""

from __future__ import annotations

from typing import Any

from .attempt import Role, Supervision
from .report import Report


def upgrade_attempt_info(stored: dict[str, Any]) -> dict[str, Any]:
    """Return the data of a run.json with a role and a supervision, which 0.2.0 kept as flags."""
    if "role" in stored:
        return stored
    return stored | {"role": _role_of(stored), "supervision": _supervision_of(stored)}


def _role_of(stored: dict[str, Any]) -> Role:
    settings = stored.get("settings")
    if isinstance(settings, dict) and settings.get("silent"):
        return "silent"
    if stored.get("trial"):
        return "trial"
    if stored.get("previous"):
        return "retry"
    if stored.get("merges"):
        return "first-attempt"
    if stored.get("announce", True):
        return "standalone"
    return "inner"


def _supervision_of(stored: dict[str, Any]) -> Supervision:
    if stored.get("unsupervised"):
        return "none"
    if stored.get("beside"):
        return "beside"
    return "parent"


def upgrade_report(report: Report) -> None:
    """Fill in what earlier releases stored in only one place.

    They had a crash's signal only with its process, and a process's hang only as a finding.
    """
    for finding in report.findings:
        process = report.attempt_of(finding).process_named(finding.process)
        if process is None:
            continue
        if finding.kind == "crash" and not finding.signal:
            finding.signal = process.signal
        if finding.kind == "hang" and process.signal and not process.ended_by:
            process.ended_by = "hang"
