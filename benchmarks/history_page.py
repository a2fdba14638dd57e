"""`history html` with 500 jobs on 50 commits, and 50,000 tests that have all failed.

Needs playwright, and chromium on PATH.
"""

import json
import random
import shutil
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from pytest_teardown_sentinel.cli.main import main


def timed(label, action, *args):
    began = time.perf_counter()
    action(*args)
    print(f"{label}: {time.perf_counter() - began:.2f} s")


chance = random.Random(0)
tests = [{"nodeid": f"test_{n // 50}.py::test_{n}", "outcome": "failed"} for n in range(50_000)]
records = [{"schema_version": 1, "run_id": "1", "verdict": "test-failure", "tests": tests}]
for job in range(500):
    for commit in range(50):
        conclusion = "failure" if chance.random() < 0.05 else "success"
        records.append(
            {
                "name": f"job {job}",
                "conclusion": conclusion,
                "head_sha": f"c{commit}",
                "time": 1_700_000_000 + commit,
            }
        )

with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
    data, page_file, database = Path(folder, "a.json"), Path(folder, "a.html"), f"--db={folder}/db"
    data.write_text(json.dumps(records))
    main(["history", "ingest", str(data), database])
    timed("write", main, ["history", "html", "-o", str(page_file), database])
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    page = playwright.chromium.launch(
        executable_path=shutil.which("chromium"), args=quiet
    ).new_page()
    timed("open", lambda: (page.goto(page_file.as_uri()), page.inner_text("h1")))
    timed("filter", lambda: (page.fill("#filter", "test_4999"), page.inner_text("#matches")))
