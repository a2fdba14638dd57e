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

SIDECAR = f"""\
<?xml version="1.0" encoding="utf-8"?>
<testsuites tests="1" failures="1" errors="0">
  <testsuite name="teardown-sentinel" tests="1" failures="1" errors="0" skipped="0">
    <properties><property name="verdict" value="incomplete"/></properties>
    <testcase classname="teardown-sentinel" name="session">
      <failure type="incomplete" message="The run did not finish">{_TEXT}</failure>
    </testcase>
  </testsuite>
</testsuites>
"""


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
