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


def check_with_real_pytest(seed):
    with fresh_project() as project:
        return check_real(project, seed)


def check_seeds(check, count):
    """Check the suite of each seed, and exit at the first that ends wrongly."""
    green = 0
    for seed in range(count):
        try:
            if check(seed):
                green += 1
        except AssertionError:
            sys.exit(f"seed {seed} ended wrongly")
    print(f"{count:,} sequences, {green:,} green, none of them wrongly")


def seconds_with_a_flake(place, *command):
    """Time one of our commands, or else plain pytest, where the test at `place` fails once."""
    with fresh_project() as project:
        project.suite(f"""
            @pytest.mark.parametrize("n", range(200))
            def test_a(n): time.sleep(0.02); assert n != {place} or not first_time()
        """)
        began = time.perf_counter()
        if command:
            assert project.cli(*command).status == 0
        else:
            assert project.run(way=()).status == 1
        return time.perf_counter() - began


def print_costs(count):
    """Print what `run` costs, for this many places of the flaky test from first to last."""
    for step in range(count):
        place = step * 199 // max(count - 1, 1)
        plain = seconds_with_a_flake(place)
        retried = seconds_with_a_flake(place, "run", "--replay-budget=0") / plain
        replayed = seconds_with_a_flake(place, "run") / plain
        print(f"{place}: {plain:.1f} s; retried {retried:.2f}x; replayed {replayed:.2f}x")


def green_share(kind, count, budget):
    green = sum(report.exit_code == 0 for report in chance_suites(kind, count, budget))
    return green / count


def print_green_shares(count):
    for kind in CHANCE_SUITES:
        replayed = green_share(kind, count, budget=None)
        retried = green_share(kind, count, budget=0)
        print(f"{kind}: {replayed:.1%} green; with --replay-budget 0, {retried:.1%}")


def main(mode, count):
    if mode == "simulated":
        check_seeds(check_simulated, count)
    elif mode == "real":
        check_seeds(check_with_real_pytest, count)
    elif mode == "chance":
        print_green_shares(count)
    elif mode == "cost":
        print_costs(count)
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
