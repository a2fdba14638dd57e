"""The HTML page of the history, in real Chromium."""

import json

import pytest
from browser import MARKUP
from in_process import check_command

pytestmark = pytest.mark.slow


def failed_job(name, commit):
    return {
        "name": name,
        "conclusion": "failure",
        "head_sha": f"c{commit}",
        "time": commit + 1,
        "html_url": "javascript:alert(1)",
    }


def test_the_history(tmp_path, visit):
    nodeids = [f"t.py::test_{number}[{MARKUP}]" for number in range(1000)]
    tests = [{"nodeid": nodeid, "outcome": "failed"} for nodeid in nodeids]
    records = [{"schema_version": 1, "run_id": "r", "verdict": "test-failure", "tests": tests}]
    for commit in range(50):
        records += [failed_job(MARKUP, commit), failed_job("docs", commit)]
    (tmp_path / "all.json").write_text(json.dumps(records))
    check_command(tmp_path, "history", "ingest", "all.json")
    check_command(tmp_path, "history", "html", "-o", "history.html")

    page = visit(tmp_path / "history.html")
    assert page.inner_text("h1").startswith("2 jobs keep failing")
    assert page.locator(".grid td.bad").count() == 100
    assert page.locator("a").count() == 0
    commits = page.locator(".grid thead span").all_inner_texts()
    assert len(commits) == 50
    assert commits[0] == "c0"
    assert commits[-1] == "c49"

    page.keyboard.press("Tab")  # to the search box
    page.keyboard.type("test_987[")
    assert page.locator("#tests tbody th:visible").all_inner_texts() == [nodeids[987]]
    page.locator("#tests summary:visible").click()
    assert "next: teardown-sentinel diagnose 't.py::test_987[" in page.inner_text("#tests")
