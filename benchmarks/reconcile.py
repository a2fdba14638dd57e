"""How long `reconcile` takes on 100,000 testcases and a retry, from start to merged file.

python benchmarks/reconcile.py
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CASES = 100_000
RUNS = 5
FAILURE = '<failure message="assert 0">' + "a line of traceback\n" * 20 + "</failure>"


def write_junit(path, numbers, failing):
    """Write a JUnit file with a testcase for each number. Those in `failing` have failed."""
    cases = []
    for number in numbers:
        content = FAILURE if number in failing else ""
        cases.append(
            f'<testcase classname="tests.package.test_module_{number // 100}" '
            f'name="test_case[{number}]" time="0.012">{content}</testcase>'
        )
    path.write_text(f'<testsuite name="pytest">{"".join(cases)}</testsuite>')


def seconds_to_reconcile(folder):
    command = [sys.executable, "-m", "pytest_teardown_sentinel", "reconcile", "1.xml", "2.xml"]
    command += ["--exit-code=1", "--exit-code=0", "-o", "merged.xml", "--json"]
    began = time.perf_counter()
    subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - began


def main():
    flaky = range(0, CASES, 100)
    with tempfile.TemporaryDirectory() as folder:
        write_junit(Path(folder, "1.xml"), range(CASES), failing=flaky)
        write_junit(Path(folder, "2.xml"), flaky, failing=())
        times = [seconds_to_reconcile(folder) for _ in range(RUNS)]
    print(f"{CASES:,} testcases: {statistics.median(times):.2f} s (median of {RUNS})")


if __name__ == "__main__":
    main()
