"""A journal that is cut or damaged still gives a report."""

import random
import shutil
from pathlib import Path

import pytest
from fuzzing import ROUNDS, damage

from pytest_teardown_sentinel import load_report
from pytest_teardown_sentinel.render import junit, markdown
from pytest_teardown_sentinel.render.html import report_page

#: A run of five tests, with a failure, a leak and a crash at exit.
STORED_RUN = Path(__file__).parents[2] / "compat/stored/v1/run"


@pytest.fixture
def run(tmp_path):
    return shutil.copytree(STORED_RUN, tmp_path / "run")


def test_a_journal_cut_at_any_byte_is_never_green_and_loses_no_earlier_result(run):
    whole = (STORED_RUN / "main.jsonl").read_bytes()
    step = max(len(whole) // ROUNDS, 1)
    results = []
    for length in range(0, len(whole), step):
        (run / "main.jsonl").write_bytes(whole[:length])
        report = load_report(run)
        assert report.verdict not in ("passed", "flaky"), f"cut at byte {length}"
        results.append(len(report.tests) - report.counts.not_run)
    assert results == sorted(results)
    assert results[-1] == 5


def test_damaged_journals_can_be_shown_in_every_format(run):
    for seed in range(ROUNDS):
        print("seed", seed)
        for name in ("main.jsonl", "supervisor.jsonl"):
            whole = (STORED_RUN / name).read_bytes()
            (run / name).write_bytes(damage(random.Random(seed), whole))
        report = load_report(run)
        assert junit.render(report)
        assert junit.sidecar([("", report)])
        assert markdown.summary(report)
        assert report_page.render_all([("", report)])
