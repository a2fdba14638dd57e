"""The finding for xdist's "Different tests were collected", with the test that differs and how."""

from __future__ import annotations

from ..identity.fault import digest
from ..journal.events import Mismatch
from ..journal.facts import Facts
from ..model import nodeids
from ..model.report import Culprit, Finding


def mismatch_findings(facts: Facts) -> list[Finding]:
    """Return the finding if xdist has refused to run what its workers collected."""
    has_refused = any(
        execution.failure and execution.failure.when == "collect"
        for execution in facts.main.executions
    )
    if facts.mismatch is None or not has_refused:
        return []
    return [_finding(facts.mismatch)]


def _finding(mismatch: Mismatch) -> Finding:
    functions = [nodeids.without_parameters(nodeid) for nodeid in mismatch.ids if nodeid]
    test = functions[0]
    if len(functions) > 1 and functions[1] == test and mismatch.only_order:
        what = f"the parameters of {test} differ in order"
        advice = "Sort those parameters. A set has another order in each process."
    elif len(functions) > 1 and functions[1] == test:
        what = f"the parameters of {test} differ in value"
        advice = (
            "Use fixed values there, and no time, address or random id. Or give it fixed `ids`."
        )
    elif mismatch.only_order:
        what = f"the tests differ in order, from {test} on"
        advice = "Make whatever creates or sorts the tests do so alike in each process."
    else:
        what = f"not all of them have {' and '.join(dict.fromkeys(functions))}"
        advice = "Make whatever creates or selects the tests do so alike in each process."
    lines = [
        f"{worker} has {nodeid or 'no further test'}"
        for worker, nodeid in zip(mismatch.workers, mismatch.ids, strict=False)
    ]
    is_one_function = len(set(functions)) == 1
    reason = "the workers first differ there"
    return Finding(
        kind="collection-mismatch",
        severity="warning",
        summary=f"xdist ran no test, since its workers collected different ones: {what}",
        phase="collection",
        signature=digest("collection-mismatch", test),
        culprit=Culprit(nodeid=test, reason=reason) if is_one_function else None,
        detail="\n".join(lines),
        advice=advice,
    )
