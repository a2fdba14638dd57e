"""What it costs to name one polluter, in the CPU time of one plain run of the suite.

    python benchmarks/time_to_answer.py [--alone] [SUITE ...]

Needs networkx, scipy, pandas, detect-test-pollution and whyflaky installed. Each suite gets a
planted polluter and one recorded red run. Then each tool has to name the polluter.
"""

import argparse
import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

POLLUTER = "test_planted_polluter"
VICTIM = "test_planted_victim"
NETWORKX_FOLDERS = ["algorithms/shortest_paths", "classes", "readwrite", "utils"]


@dataclass
class Suite:
    """What pytest is to run, and the test that fails. A crash at exit has no such test."""

    paths: list[str]
    victim: str | None


def networkx_suite(root, *, polluter_in, crashes=False):
    """Copy networkx's own tests, and plant a polluter in one of their folders."""
    installed = Path(importlib.util.find_spec("networkx").origin).parent
    shutil.copytree(installed, root / "networkx")
    paths = [f"networkx/{folder}" for folder in NETWORKX_FOLDERS]
    for test_file in list(root.rglob("test_*.py")):  # whyflaky runs all that it finds
        if not any(test_file.is_relative_to(root / path) for path in paths):
            test_file.unlink()
    (root / f"networkx/{polluter_in}/tests/test_h_planted.py").write_text(
        f"import networkx as nx\ndef {POLLUTER}(): nx.config.warnings_to_ignore.add('cache')\n"
    )
    if crashes:
        (root / "conftest.py").write_text(
            "import atexit, ctypes, networkx as nx\n"
            "atexit.register(lambda: nx.config.warnings_to_ignore and ctypes.string_at(0))\n"
        )
        return Suite(paths, victim=None)
    last_file = f"{paths[-1]}/tests/test_z_planted.py"
    (root / last_file).write_text(
        f"import networkx as nx\ndef {VICTIM}(): assert not nx.config.warnings_to_ignore\n"
    )
    return Suite(paths, f"{last_file}::{VICTIM}")


def heavy_import_suite(root):
    """Write 1,000 small tests in 40 files, which all import pandas and scipy."""
    imports = "import pandas, scipy.stats\n"
    body = "assert pandas.Series(range(1000)).rolling(5).mean().max() > scipy.stats.norm.ppf(0.9)"
    tests = "".join(f"def test_{number}(): {body}\n" for number in range(25))
    for number in range(40):
        (root / f"test_{number:02}.py").write_text(imports + tests)
    (root / "test_25_planted.py").write_text(
        f"{imports}def {POLLUTER}(): pandas.set_option('display.max_rows', 3)\n"
    )
    (root / "test_z_planted.py").write_text(
        f"{imports}def {VICTIM}(): assert pandas.get_option('display.max_rows') != 3\n"
    )
    return Suite(["."], f"test_z_planted.py::{VICTIM}")


SUITES = {
    "early": partial(networkx_suite, polluter_in=NETWORKX_FOLDERS[0]),
    "middle": partial(networkx_suite, polluter_in=NETWORKX_FOLDERS[1]),
    "late": partial(networkx_suite, polluter_in=NETWORKX_FOLDERS[-1]),
    "heavy-import": heavy_import_suite,
    "crash-at-exit": partial(networkx_suite, polluter_in=NETWORKX_FOLDERS[1], crashes=True),
}


def timed(root, program, *args):
    """Run a program of this environment. Return the CPU seconds of its family, and its output."""
    command = [Path(sys.executable).with_name(program), *args]
    before = os.times()
    done = subprocess.run(command, cwd=root, capture_output=True, text=True)
    after = os.times()
    seconds = after.children_user + after.children_system
    seconds -= before.children_user + before.children_system
    return seconds, done.stdout


def ours(root, suite, command):
    """Record a red run, and time one of our commands on it."""
    shutil.rmtree(root / "sentinel-reports", ignore_errors=True)
    timed(root, "pytest", "-p", "teardown_sentinel", "-q", *suite.paths)
    return timed(root, "teardown-sentinel", command)


def detect_test_pollution(root, suite):
    """Time it on the suite's tests, which it takes as a list."""
    _, listing = timed(root, "pytest", "--collect-only", "-q", *suite.paths)
    nodeids = [line for line in listing.splitlines() if "::" in line]
    (root / "nodeids.txt").write_text("\n".join(nodeids))
    arguments = ["--failing-test", suite.victim, "--testids-file", "nodeids.txt"]
    return timed(root, "detect-test-pollution", *arguments)


def whyflaky(root, suite):
    """Time its scan of the suite. It cannot be told which test has failed."""
    return timed(root, "whyflaky", "scan")


TOOLS = {
    "diagnose": partial(ours, command="diagnose"),
    "bisect": partial(ours, command="bisect"),
    "detect-test-pollution": detect_test_pollution,
    "whyflaky": whyflaky,
}


def measure(name, root, tools):
    """Print what each tool takes for one suite."""
    (root / "pytest.ini").write_text("[pytest]\n")
    suite = SUITES[name](root)
    timed(root, "pytest", "--collect-only", *suite.paths)  # so that no tool pays for compiling
    plain_seconds, _ = timed(root, "pytest", "-q", *suite.paths)
    print(f"{name}: a plain run takes {plain_seconds:.1f} s", flush=True)
    for tool in tools:
        if suite.victim is None and tool != "bisect":
            continue
        seconds, output = TOOLS[tool](root, suite)
        remark = "" if POLLUTER in output else ", and does not name the polluter"
        print(f"  {tool}: {seconds / plain_seconds:.1f} plain runs{remark}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("suites", nargs="*", default=list(SUITES))
    parser.add_argument("--alone", action="store_true", help="leave the other tools out")
    options = parser.parse_args()
    tools = ["diagnose", "bisect"] if options.alone else list(TOOLS)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    for name in options.suites:
        with tempfile.TemporaryDirectory() as temporary:
            measure(name, Path(temporary), tools)


if __name__ == "__main__":
    main()
