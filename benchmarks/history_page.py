"""Times `history html` with 500 jobs on 50 commits, and 50,000 tests that have all failed.

python benchmarks/history_page.py

Needs playwright, and chromium on PATH.
"""

import contextlib
import json
import random
import shutil
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from pytest_teardown_sentinel.cli.main import main as teardown_sentinel

TESTS = 50_000
JOBS = 500
COMMITS = 50
NO_NETWORK = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@contextlib.contextmanager
def timed(label):
    """Print how long the block takes."""
    began = time.perf_counter()
    yield
    print(f"{label}: {time.perf_counter() - began:.2f} s")


def failed_report():
    """Return the report of a run in which every test has failed."""
    tests = []
    for number in range(TESTS):
        tests.append({"nodeid": f"test_{number // 50}.py::test_{number}", "outcome": "failed"})
    return {"schema_version": 1, "run_id": "1", "verdict": "test-failure", "tests": tests}


def job_records():
    """Yield the result of each job on each commit. One in twenty is a failure."""
    chance = random.Random(0)
    for job in range(JOBS):
        for commit in range(COMMITS):
            yield {
                "name": f"job {job}",
                "conclusion": "failure" if chance.random() < 0.05 else "success",
                "head_sha": f"c{commit}",
                "time": 1_700_000_000 + commit,
            }


def write_page(folder):
    """Fill a history, time the writing of its page, and return the page's path."""
    records_file = folder / "a.json"
    page_file = folder / "a.html"
    database_option = f"--db={folder}/db"
    records_file.write_text(json.dumps([failed_report(), *job_records()]))
    teardown_sentinel(["history", "ingest", str(records_file), database_option])
    with timed("write"):
        teardown_sentinel(["history", "html", "-o", str(page_file), database_option])
    return page_file


def use_page(page_file):
    """Time opening the page and filtering it. Reading a text waits for the browser's layout."""
    with sync_playwright() as playwright:
        chromium = shutil.which("chromium")
        browser = playwright.chromium.launch(executable_path=chromium, args=NO_NETWORK)
        page = browser.new_page()
        with timed("open"):
            page.goto(page_file.as_uri())
            page.inner_text("h1")
        with timed("filter"):
            page.fill("#filter", "test_4999")
            page.inner_text("#matches")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        use_page(write_page(Path(temporary)))
