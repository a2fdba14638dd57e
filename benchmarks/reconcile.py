"""How long `reconcile` takes on 100,000 testcases and a retry, from start to merged file."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

CASES = 100_000
FAILURE = '<failure message="assert 0">' + "a line of traceback\n" * 20 + "</failure>"


def write(path, numbers, failing):
    cases = (
        f'<testcase classname="tests.package.test_module_{n // 100}" name="test_case[{n}]" '
        f'time="0.012">{FAILURE * (failing and n % 100 == 0)}</testcase>'
        for n in numbers
    )
    path.write_text(f'<testsuite name="pytest">{"".join(cases)}</testsuite>')


with tempfile.TemporaryDirectory() as folder:
    write(Path(folder, "1.xml"), range(CASES), failing=True)
    write(Path(folder, "2.xml"), range(0, CASES, 100), failing=False)
    command = [sys.executable, "-m", "pytest_teardown_sentinel", "reconcile", "1.xml", "2.xml"]
    command += ["--exit-code=1", "--exit-code=0", "-o", "merged.xml", "--json"]
    times = []
    for _ in range(5):
        began = time.perf_counter()
        subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL, check=True)
        times.append(time.perf_counter() - began)
print(f"{CASES:,} testcases: {sorted(times)[2]:.2f} s (median of 5)")
