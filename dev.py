"""Runs the examples, the tests or the linters in .venv, which it sets up first.

python3 dev.py demo                      a run that passes and then crashes
python3 dev.py test [PYTEST_ARGS]        add -m "not slow" for a quicker run
python3 dev.py test --coverage           the same, with branch coverage
python3 dev.py test --coverage --sample  the same, but only a sample is measured, as in CI
python3 dev.py lint                      ruff and mypy
python3 dev.py windows [PYTEST_ARGS]     the contract tests, under Wine
"""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import venv
from collections import Counter, defaultdict
from pathlib import Path

ROOT = Path(__file__).resolve().parent
PACKAGE = ROOT / "pytest_teardown_sentinel"
VENV = ROOT / ".venv"
IS_WINDOWS = os.name == "nt"
PYTHON = VENV / ("Scripts/python.exe" if IS_WINDOWS else "bin/python")
MAX_WORKERS = 8

MEASURING = ROOT / "tests/support/measuring"
COVERAGE_DATA = ROOT / ".coverage_data"
COVERAGE_COUNTS = ("covered_lines", "num_statements", "covered_branches", "num_branches")


def python(*args, cwd=ROOT, env=None):
    """Run the Python of .venv, and return its exit status."""
    return subprocess.call([PYTHON, *args], cwd=cwd, env=env)


def install(extra):
    """Install the project with this extra, unless that was done for the same pyproject.toml."""
    digest = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()
    receipt = VENV / f"installed-{extra}"
    if receipt.exists() and receipt.read_text() == digest:
        return
    print(f"Installing .[{extra}] into {VENV.name} ...", flush=True)
    if not PYTHON.exists():
        venv.create(VENV, with_pip=True, symlinks=not IS_WINDOWS)
    status = python("-m", "pip", "install", "--quiet", "--editable", f".[{extra}]")
    if status != 0:
        sys.exit("The installation failed; pip's message is above.")
    receipt.write_text(digest)


def run_pytest(*args, env=None):
    """Run the tests in parallel. They often wait, so there is one more worker than cores."""
    cores = os.cpu_count() or 1
    workers = min(cores + 1, MAX_WORKERS)
    return python("-m", "pytest", f"-n{workers}", "--dist=worksteal", *args, env=env)


def demo():
    """Run the example that crashes at exit. Succeed if the plugin reports that crash."""
    install("native")
    example = ROOT / "examples/exit_crash"
    print("$ pytest -q -p teardown_sentinel", flush=True)
    status = python("-m", "pytest", "-q", "-p", "teardown_sentinel", cwd=example)
    report = json.loads((example / "sentinel-reports/report.json").read_text())
    if status != 0 and report["verdict"] == "teardown-failure":
        return 0
    return 1


def test(*args):
    """Run the tests."""
    install("test")
    if "--coverage" in args:
        pytest_args = [arg for arg in args if arg != "--coverage"]
        return measure_coverage(*pytest_args)
    return run_pytest(*args)


def measure_coverage(*args):
    """Run the tests under coverage.py, subprocesses included, and print the figures.

    Fail if a test fails, or if the figure is below `fail_under` in pyproject.toml.
    """
    shutil.rmtree(COVERAGE_DATA, ignore_errors=True)
    env = {**os.environ, "PYTHONPATH": str(MEASURING)}
    test_status = run_pytest("-p", "measured_tests", *args, env=env)

    report = COVERAGE_DATA / "report.json"
    sources = sorted(PACKAGE.rglob("*.py"))  # so that a file that nothing imports counts too
    python("-m", "coverage", "combine", "--quiet")
    floor_status = python("-m", "coverage", "json", "--quiet", "-o", report, *sources)
    print_coverage(json.loads(report.read_text()))
    if "--sample" in args:
        print("That is of a sample of the tests. Without --sample, all are measured.")
    if test_status != 0:
        return test_status
    return floor_status


def print_coverage(report):
    """Print a row for each package of coverage.py's JSON report, and then the one figure."""
    packages = defaultdict(Counter)
    for path, file in report["files"].items():
        folders = Path(path).parts[1:-1]
        package = folders[0] if folders else "(top level)"
        for count in COVERAGE_COUNTS:
            packages[package][count] += file["summary"][count]

    print(f"\n{'Package':<12} {'Lines':>13} {'Branches':>13} {'Covered':>8}")
    for package, counts in sorted(packages.items()):
        print(coverage_row(package, counts))
    print(coverage_row("All", report["totals"]))
    percent = report["totals"]["percent_covered"]
    print(f"\nLine and branch coverage: {percent:.1f}%")


def coverage_row(name, counts):
    """Format one row of the coverage table. As in coverage.py, lines and branches count alike."""
    lines = f"{counts['covered_lines']}/{counts['num_statements']}"
    branches = f"{counts['covered_branches']}/{counts['num_branches']}"
    covered = counts["covered_lines"] + counts["covered_branches"]
    total = counts["num_statements"] + counts["num_branches"]
    share = covered / total if total else 1
    return f"{name:<12} {lines:>13} {branches:>13} {share:>8.1%}"


def lint():
    """Run every linter, even after one has failed."""
    install("test")  # mypy reads the optional dependencies' types
    install("lint")
    statuses = [
        python("-m", "ruff", "check", "."),
        python("-m", "ruff", "format", "--check", "."),
    ]
    for platform in ("linux", "darwin", "win32"):
        statuses.append(python("-m", "mypy", f"--platform={platform}"))
    return max(statuses)


def windows(*args):
    """Run the contract tests on Windows's Python, under Wine."""
    return subprocess.call(["bash", ROOT / ".ci/wine.sh", *args])


COMMANDS = {
    "demo": demo,
    "test": test,
    "lint": lint,
    "windows": windows,
}

if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in COMMANDS:
        sys.exit(__doc__)
    command = COMMANDS[sys.argv[1]]
    sys.exit(command(*sys.argv[2:]))
