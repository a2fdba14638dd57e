"""Random suites under random retries: green must mean that no steady fault was planted.

python benchmarks/ledger.py simulated 100000
python benchmarks/ledger.py chance 20000
python benchmarks/ledger.py real 200
python benchmarks/ledger.py cost 5

`chance` says how often a suite whose only faults are chance ends green, with and without replays.
`cost` times `run` against plain pytest where one of 200 tests of 20 ms fails once.
"""

import contextlib
import io
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests/support"))

from harness import Project
from ledger_model import CHANCE_SUITES, chance_suites, check_real, check_simulated


@contextlib.contextmanager
def fresh_project():
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        project = Project(Path(folder, "project"))
        try:
            yield project
        finally:
            project.end_processes()


def real(seed):
    with fresh_project() as project:
        return check_real(project, seed)


def cost(place):
    seconds = []
    for command in (None, ("run", "--replay-budget=0"), ("run",)):
        with fresh_project() as project:
            project.suite(f"""
                @pytest.mark.parametrize("n", range(200))
                def test_a(n): time.sleep(0.02); assert n != {place} or not first_time()
            """)
            began = time.perf_counter()
            status = (project.cli(*command) if command else project.run(way=())).status
            seconds.append(time.perf_counter() - began)
            assert status == (0 if command else 1)
    plain, alone, replayed = seconds
    print(f"{place}: {plain:.1f} s; retried {alone / plain:.2f}x; replayed {replayed / plain:.2f}x")


def chance(count):
    for kind in CHANCE_SUITES:
        shares = []
        for budget in (None, 0):
            green = sum(report.exit_code == 0 for report in chance_suites(kind, count, budget))
            shares.append(green / count)
        print(f"{kind}: {shares[0]:.1%} green; with --replay-budget 0, {shares[1]:.1%}")


if __name__ == "__main__":
    mode, count = sys.argv[1], int(sys.argv[2])
    if mode == "cost":
        for step in range(count):
            cost(step * 199 // max(count - 1, 1))
    elif mode == "chance":
        chance(count)
    else:
        green = 0
        for seed in range(count):
            try:
                green += {"simulated": check_simulated, "real": real}[mode](seed)
            except AssertionError:
                sys.exit(f"seed {seed} ended wrongly")
        print(f"{count:,} sequences, {green:,} green, none of them wrongly")
