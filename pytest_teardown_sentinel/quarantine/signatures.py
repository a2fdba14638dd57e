"""Finds the signatures that `quarantine add` enters for the failures in a report."""

from __future__ import annotations

from ..identity import fault_text
from ..identity.failure import signature_of
from ..model import nodeids
from ..model.errors import InputError
from ..model.report import Report


def of_test(report: Report, nodeid: str) -> list[str]:
    """Return the signature of each way in which a test failed, or raise `InputError` if none.

    An id without parameters stands for all of the test's parameter sets.
    """
    tests = [test for test in report.tests if _is_named_by(test.nodeid, nodeid)]
    if not tests:
        raise InputError(f"the latest run has no test {nodeid}")
    failures = [failure for test in tests for failure in test.failures]
    if not failures:
        raise InputError(
            f"{nodeid} did not fail in the latest run. Name one in which it did with --reports, "
            "or take its failure from the history with `quarantine suggest`"
        )
    signatures = []
    for failure in failures:
        if signature := signature_of(failure, report.rootdir):
            signatures += failure.signatures or [signature]
    if not signatures:
        raise InputError(
            f"{nodeid} failed without an exception, so it cannot be quarantined. "
            f"Skip the test that makes it crash or hang{_proved_culprit(report, nodeid)}"
        )
    return list(dict.fromkeys(signatures))


def _proved_culprit(report: Report, victim: str) -> str:
    """Return the end of a sentence that names the test to blame, if a search has found it."""
    for finding in report.findings:
        culprit = finding.culprit
        if culprit and culprit.basis == "bisected" and _is_named_by(finding.victim or "", victim):
            return f", which is {culprit.name}"
    return ""


def _is_named_by(test: str, given: str) -> bool:
    test = nodeids.without_group(test)
    return given in (test, nodeids.without_parameters(test))


def of_faults_at_exit(report: Report, *, any_stack: bool) -> list[str]:
    """Return the signatures of a run's crashes, hangs and leaks, or raise `InputError` if none.

    Those that are in quarantine already count too, so that their entries can be renewed.
    """
    signatures = []
    for finding in report.findings:
        signature = fault_text.fault_signature(finding)
        is_fault = finding.severity == "error" or finding.quarantined
        if not signature or not is_fault:
            continue
        if any_stack and finding.kind == "crash":
            signature = fault_text.ANY_CRASH
        signatures.append(signature)
    if not signatures:
        raise InputError("the latest run has no crash, hang or leak at exit; name a test")
    return list(dict.fromkeys(signatures))


def culprits_file(report: Report) -> str:
    """Return the first file that an error blames, to find its owner by. Empty if there is none."""
    for finding in report.errors:
        if finding.culprit is None:
            continue
        if place := finding.culprit.nodeid or finding.culprit.location:
            return place.partition(":")[0]
    return ""
