"""The HTML page of the history, in real Chromium."""

import json
import shlex

import pytest
from browser import MARKUP
from in_process import check_command

pytestmark = pytest.mark.slow

NODEIDS = [f"t.py::test_{number}[{MARKUP} a+b&c#%20]" for number in range(1000)]


def failed_job(name, commit):
    return {
        "name": name,
        "conclusion": "failure",
        "head_sha": f"c{commit}",
        "time": 1_700_000_000 + commit,
        "html_url": "javascript:alert(1)",
    }


@pytest.fixture(scope="module")
def history_page(tmp_path_factory):
    """Return a page with a thousand failed tests, one that passed, and two failing jobs."""
    tmp_path = tmp_path_factory.mktemp("history")
    tests = [{"nodeid": nodeid, "outcome": "failed"} for nodeid in NODEIDS]
    tests.append({"nodeid": "t.py::test_healthy[1]", "outcome": "passed"})
    records = [{"schema_version": 1, "run_id": "r", "verdict": "test-failure", "tests": tests}]
    for commit in range(50):
        records += [failed_job(MARKUP, commit), failed_job("docs", commit)]
    (tmp_path / "all.json").write_text(json.dumps(records))
    check_command(tmp_path, "history", "ingest", "all.json")
    check_command(tmp_path, "history", "html", "-o", "history.html")
    return tmp_path / "history.html"


def test_the_grid_of_jobs(history_page, visit):
    page = visit(history_page)
    assert page.inner_text("h1").startswith("2 jobs keep failing")
    assert page.locator(".grid td.bad").count() == 100
    assert page.locator(".grid a").count() == 0
    assert page.locator(".grid thead span").all_inner_texts() == [f"c{n}" for n in range(50)]


def test_a_long_list_says_how_much_it_shows(history_page, visit):
    page = visit(history_page)
    assert page.inner_text("#tests .count") == "100 of 1,000 shown."
    page.click("#tests .more")
    assert page.locator("#tests tbody tr").count() == 200


@pytest.mark.essential
def test_a_story_has_an_address_and_back_keeps_the_place(history_page, visit):
    page = visit(history_page)
    page.keyboard.press("Tab")  # to the filter
    page.keyboard.insert_text(NODEIDS[987])
    assert page.locator("#tests tbody th").all_inner_texts() == [NODEIDS[987]]
    page.click("#tests a")
    page.wait_for_selector("dialog[open]")

    page.reload()
    assert page.inner_text("dialog h2") == NODEIDS[987]
    assert shlex.split(page.text_content("dialog .copyable pre"))[-1] == NODEIDS[987]
    page.go_back()
    page.wait_for_selector("dialog", state="hidden")
    assert page.input_value("#filter") == NODEIDS[987]
    assert page.locator("#tests tbody tr").count() == 1


@pytest.mark.parametrize(
    ("typed", "answer"),
    [
        ("t.py::test_healthy[1]", "Has run, and never failed"),
        ("t.py::test_987[other]", "never failed with those parameters"),
        ("t.py::test_helthy", "Check the spelling"),
    ],
)
def test_a_test_that_never_failed_is_told_from_a_typo(history_page, visit, typed, answer):
    page = visit(history_page)
    page.fill("#filter", typed)
    assert answer in page.inner_text("#matches")
