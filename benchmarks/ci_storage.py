"""How much artifact storage the GitHub recipe uses, once its history is full.

python benchmarks/ci_storage.py [RUNS]

The project has 5,000 tests and two legs, runs 20 times a day, and gains a test every fifth run. It
starts with 90 days of history. Each leg's artifact is that of one real run, with the report's ids
and tests changed. The history's job is played from the recipe's text, on a clock that we advance.
"""

import contextlib
import io
import json
import shutil
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests/support"))

from ci_players.github import DAY, GitHub, Run
from ci_players.team import Team, ask_history

TESTS = 5_000
LEGS = ("cpython 3.12", "cpython 3.13")
RUNS_A_DAY = 20
RUNS_PER_NEW_TEST = 5
KEPT_DAYS = 90
KINDS = ("sentinel-history", "sentinel-history-page", "sentinel-reports-*")
#: As sitecustomize.py, this gives the history's job the time that we choose.
CLOCK = "import os, time\ntime.time = lambda: float(os.environ['NOW'])\n"


def real_report_folder(github):
    """Run the recipe's test job on a suite of the full size, and return what it has uploaded."""
    for file in range(TESTS // 50):
        tests = [f"def test_case_{number}_of_module_{file}(): pass\n" for number in range(50)]
        github.team.write(f"tests/test_module_{file}.py", "".join(tests))
    Run(github, github.team.commit()).job("test", PYTEST_XDIST_AUTO_NUM_WORKERS="2")
    (record,) = github.artifacts()
    folder = github.team.folder / "leg"
    github.download(record, folder)
    github.delete([record])
    return folder


def report_of(real, number, leg, moment, commit):
    """Return the text of a real report, made into that of another run. One run in ten is red."""
    run_id = f"{number}-{leg}"
    started = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(moment))
    first = real["tests"][0]
    tests = list(real["tests"])
    for added in range(number // RUNS_PER_NEW_TEST):
        tests.append(first | {"nodeid": f"tests/test_new.py::test_{added}"})
    changes = {
        "run_id": run_id,
        "attempts": [real["attempts"][0] | {"run_id": run_id, "started": started}],
        "build": real["build"] | {"commit": commit, "python": leg, "run": str(number)},
        "tests": tests,
    }
    if number % 10 == 0:
        failing = number % 17
        tests[failing] = tests[failing] | {"outcome": "failed"}
        changes["verdict"] = "test-failure"
    return json.dumps(real | changes)


def fill_history(github, real):
    """Upload a history of KEPT_DAYS, and return the number of the next run."""
    database = github.team.folder / "sentinel-history.db"
    bare_tests = [{"nodeid": test["nodeid"], "outcome": "passed"} for test in real["tests"]]
    brief = real | {"tests": bare_tests}
    for day in range(KEPT_DAYS):
        folder = github.team.new_folder("day")
        for number in range(day * RUNS_A_DAY, (day + 1) * RUNS_A_DAY):
            moment = github.now - (KEPT_DAYS - number / RUNS_A_DAY) * DAY
            for leg in LEGS:
                text = report_of(brief, number, leg, moment, f"{number:040x}")
                (folder / f"{number}-{leg}.json").write_text(text)
        ask_history(database, "ingest", folder)
        shutil.rmtree(folder)
    github.upload(Run(github, ""), "sentinel-history", database)
    return KEPT_DAYS * RUNS_A_DAY


def play_run(github, number, real, leg_folder):
    """Upload the legs' reports as the recipe does, and play the history's job."""
    team = github.team
    run = Run(github, team.commit())
    days = github.workflow["jobs"]["test"]["steps"][-1]["with"]["retention-days"]
    for index, leg in enumerate(LEGS):
        text = report_of(real, number, leg, github.now, run.commit)
        for path in leg_folder.rglob("report.json"):
            path.write_text(text)
        github.upload(run, f"sentinel-reports-{index}", leg_folder, days)
    (job,) = run.job("history", NOW=str(github.now), PYTHONPATH=str(team.folder / "clock"))
    assert job.status == 0, job.log
    for folder in [*team.folder.glob("temp-*"), *team.folder.glob("workspace-*")]:
        shutil.rmtree(folder)


def megabytes(records):
    return sum(record["size_in_bytes"] for record in records) / 1e6


def describe_artifacts(github):
    """Say how many artifacts of each kind are stored, and their size in MB."""
    parts = []
    for kind in KINDS:
        records = github.artifacts(kind)
        parts.append(f"{len(records)} {kind} {megabytes(records):.1f}")
    return ", ".join(parts)


def main(folder, runs):
    github = GitHub(Team(folder, "github.yml"))
    (folder / "clock").mkdir()
    (folder / "clock/sitecustomize.py").write_text(CLOCK)
    with contextlib.redirect_stdout(io.StringIO()):
        leg_folder = real_report_folder(github)
    real = json.loads((leg_folder / "report.json").read_text())
    first = fill_history(github, real)
    peak = 0
    for played in range(1, runs + 1):
        with contextlib.redirect_stdout(io.StringIO()):
            play_run(github, first + played - 1, real, leg_folder)
        peak = max(peak, megabytes(github.artifacts()))
        if played % RUNS_A_DAY == 0:
            sizes = describe_artifacts(github)
            print(f"run {played}: {sizes}; at most {peak:.0f} MB in all", flush=True)
        github.wait(1 / RUNS_A_DAY)
    latest_cache = list(github.caches.values())[-1]
    print(f"A run's cache has {len(latest_cache) / 1e6:.2f} MB, unpacked.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), int(sys.argv[1]) if sys.argv[1:] else RUNS_A_DAY)
