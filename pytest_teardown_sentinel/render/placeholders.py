"""The red files that stand while a run is going, and remain if everything is killed.

They are fixed text because the tested process writes them, and must not pay for the renderers.
"""

from __future__ import annotations

import json

from ..model.layout import REPORT_VERSION

_TEXT = (
    "This run has not finished, or it was killed together with its supervisor. "
    "Run `teardown-sentinel report` to recover its results from the journal."
)

SUMMARY = f"## teardown-sentinel: incomplete\n\n{_TEXT}\n"


def sidecar(properties: dict[str, str], failure: str = "") -> str:
    """The arguments must already be escaped."""
    listed = "".join(f'<property name="{n}" value="{value}"/>' for n, value in properties.items())
    totals = f'tests="1" failures="{int(bool(failure))}" errors="0"'
    return (
        '<?xml version="1.0" encoding="utf-8"?>\n'
        f'<testsuites {totals}><testsuite name="teardown-sentinel" {totals} skipped="0">\n'
        f"<properties>{listed}</properties>\n"
        f'<testcase classname="teardown-sentinel" name="session" time="0">{failure}</testcase>\n'
        "</testsuite></testsuites>\n"
    )


SIDECAR = sidecar(
    {"verdict": "incomplete"},
    f'<failure type="incomplete" message="The run did not finish">{_TEXT}</failure>',
)


def report(run_id: str, *, supervised: bool) -> str:
    data = {
        "schema_version": REPORT_VERSION,
        "run_id": run_id,
        "verdict": "incomplete",
        "exit_code": None,
        "supervised": supervised,
        "counts": dict.fromkeys(("passed", "failed", "flaky", "skipped", "not_run"), 0),
        "notes": [_TEXT],
        "findings": [],
        "attempts": [],
        "tests": [],
    }
    return json.dumps(data) + "\n"
