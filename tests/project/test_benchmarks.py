"""A benchmark that borrows from another still fits it."""

import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).resolve().parents[2] / "benchmarks"


@pytest.mark.skipif(sys.platform == "win32", reason="the benchmark needs os.wait4")
def test_growth_can_measure_a_suite():
    script = "import growth; print(growth.cost(growth.FUTURES.format(1), []).cpu)"
    output = subprocess.check_output([sys.executable, "-B", "-c", script], cwd=BENCHMARKS)
    assert float(output) > 0
