"""Kills `stress`, `bisect` and `diagnose` at random moments, and checks what that has cost.

python benchmarks/custody.py kills [N] [--seed S]
python benchmarks/custody.py cost CHECKOUT NODEID [--runs N]

During `kills`, the trials overwrite files and start daemons, while this program saves files and
commits rows in the same checkout. `cost` gives a trial's CPU time in each kind of view.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import random
import signal
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from pytest_teardown_sentinel.experiments.budget import Budget
from pytest_teardown_sentinel.experiments.locating import command_from_args
from pytest_teardown_sentinel.experiments.runner import TrialRunner
from pytest_teardown_sentinel.experiments.views.provider import VARIABLE
from pytest_teardown_sentinel.model.command import TrialSpec
from pytest_teardown_sentinel.system import processes

VICTIM = "test_shop.py::test_total"
COMMANDS = (["stress", VICTIM, "--runs=1000"], ["bisect"], ["diagnose", VICTIM])
SIGNALS = (signal.SIGHUP, signal.SIGTERM, signal.SIGINT, signal.SIGKILL)
LATEST_KILL_SECONDS = 3.0
CLEAN_UP_SECONDS = 10.0
SUITE = """
import os, pathlib, sqlite3, subprocess, time, pytest
DISCOUNTS = []

@pytest.fixture(autouse=True)
def make_a_mess():
    if "RECORDING" in os.environ:
        return
    pathlib.Path("notes.txt").write_text("a trial's")
    pathlib.Path("stock.csv").write_text("sold out")
    pathlib.Path(f"export-{os.getpid()}.toml").touch()
    pathlib.Path("README").unlink(missing_ok=True)
    subprocess.Popen(["sleep", "60"], start_new_session=True, env={})
    time.sleep(0.05)
    with sqlite3.connect("db.sqlite3") as database:
        database.execute("delete from orders")

@pytest.mark.parametrize("number", range(8))
def test_item(number):
    if number == 5:
        DISCOUNTS.append(10)

def test_total():
    assert not DISCOUNTS
"""


class Author:
    """Works in the checkout, and remembers what must be there."""

    def __init__(self, checkout: Path) -> None:
        self.checkout = checkout
        self.files: dict[str, str] = {}
        self.orders = 0
        for name in ("pytest.ini", "README", "stock.csv", "notes.txt"):
            self.save(name, "")
        self.save("test_shop.py", SUITE)
        self.query("create table orders (number)")

    def save(self, name: str, text: str) -> None:
        (self.checkout / name).write_text(text)
        self.files[name] = text

    def query(self, sql: str) -> list[tuple[int]]:
        connection = sqlite3.connect(self.checkout / "db.sqlite3")
        with contextlib.closing(connection), connection:
            return connection.execute(sql).fetchall()

    def work_for(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            self.orders += 1
            self.query(f"insert into orders values ({self.orders})")
            self.save("notes.txt", f"draft {self.orders}")
            self.save(f"page-{self.orders}.ts", "// new")
            time.sleep(0.02)

    def losses(self) -> list[str]:
        found = {path.name: path for path in self.checkout.iterdir()}
        del found["db.sqlite3"], found["sentinel-reports"]
        losses = [f"{name} was left" for name in found.keys() - self.files.keys()]
        for name, text in self.files.items():
            if name not in found or found[name].read_text() != text:
                losses.append(f"{name} was lost")
        if self.query("select count(*) from orders") != [(self.orders,)]:
            losses.append("rows were lost")
        return losses


def kill_once(folder: Path, chance: random.Random) -> tuple[str, list[str]]:
    """Run one command and kill it. Return what was done, and what was lost or left."""
    checkout = folder / "shop"
    temporary = folder / "temp"
    checkout.mkdir()
    temporary.mkdir()
    author = Author(checkout)
    view = chance.choice(("auto", "copy"))
    arguments = chance.choice(COMMANDS)
    number = chance.choice(SIGNALS)
    send = chance.choice((os.kill, os.killpg))
    delay = chance.uniform(0, LATEST_KILL_SECONDS)
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "TMPDIR": str(temporary)}
    subprocess.run(
        [sys.executable, "-B", "-m", "pytest", "-p", "teardown_sentinel", "-pno:cacheprovider"],
        cwd=checkout,
        env=environment | {"RECORDING": "1"},
        capture_output=True,
    )
    command = subprocess.Popen(
        [sys.executable, "-m", "pytest_teardown_sentinel", *arguments],
        cwd=checkout,
        env=environment | {VARIABLE: view},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    author.work_for(delay)
    problems = []
    if command.poll() is None:
        send(command.pid, number)
    else:
        problems.append(f"it had already ended, with status {command.returncode}")
    author.work_for(0.2)
    problems += [f"{name} stayed" for name in end_survivors()]
    command.wait()
    problems += [f"{path.name} stayed in the temporary folder" for path in temporary.iterdir()]
    action = f"{arguments[0]}, view {view}, {send.__name__} {number.name} after {delay:.2f} s"
    return action, problems + author.losses()


def end_survivors() -> list[str]:
    """Wait for our descendants to end. End those that do not, and return their command lines."""
    deadline = time.monotonic() + CLEAN_UP_SECONDS
    while (survivors := processes.descendants(os.getpid())) and time.monotonic() < deadline:
        psutil.wait_procs(survivors, timeout=0.1)
    names = [processes.command_line(process.pid) for process in survivors]
    processes.end(survivors, gently=False)
    return names


def kills(arguments: argparse.Namespace) -> int:
    processes.adopt_orphans()  # so that whatever escapes stays our descendant
    for number in (signal.SIGINT, signal.SIGHUP):  # the commands inherit an ignored signal
        signal.signal(number, signal.default_int_handler)
    chance = random.Random(arguments.seed)
    harmful = 0
    for _ in range(arguments.count):
        with tempfile.TemporaryDirectory() as folder:
            action, problems = kill_once(Path(folder), chance)
        print(f"{action}: {'; '.join(problems) or 'clean'}", flush=True)
        if problems:
            harmful += 1
    print(f"{harmful} of {arguments.count} kills lost or left something")
    return 1 if harmful else 0


def cpu_seconds() -> float:
    """Return what this process and all its ended descendants have used."""
    times = os.times()
    return times.user + times.system + times.children_user + times.children_system


def cost(arguments: argparse.Namespace) -> int:
    os.chdir(arguments.checkout)
    command = command_from_args([], Path("sentinel-reports"))
    spec = TrialSpec((arguments.nodeid,))
    seconds: dict[str, list[float]] = {"off": [], "auto": [], "copy": []}
    with contextlib.ExitStack() as stack:
        runners = {}
        for view in seconds:
            runners[view] = stack.enter_context(TrialRunner(command, Budget(print), recorded={}))
        for _ in range(arguments.runs + 1):
            for view, runner in runners.items():  # in turn, so that noise falls on all alike
                os.environ[VARIABLE] = view
                began = cpu_seconds()
                trial = runner.fresh(spec)
                seconds[view].append(cpu_seconds() - began)
                if not (trial.report and trial.report.counts.passed):
                    sys.exit(f"{arguments.nodeid} did not pass with {VARIABLE}={view}")
    for view, (first, *later) in seconds.items():
        median = statistics.median(later)
        print(f"{view}: first {first:.2f} s, then median {median:.2f} s, best {min(later):.2f} s")
    return 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    killing = commands.add_parser("kills")
    killing.add_argument("count", type=int, nargs="?", default=60)
    killing.add_argument("--seed", type=int, default=1)
    killing.set_defaults(run=kills)
    timing = commands.add_parser("cost")
    timing.add_argument("checkout")
    timing.add_argument("nodeid")
    timing.add_argument("--runs", type=int, default=15)
    timing.set_defaults(run=cost)
    arguments = parser.parse_args()
    return int(arguments.run(arguments))


if __name__ == "__main__":
    sys.exit(main())
