"""Runs public test suites with and without the plugin, and compares every outcome and the cost.

    python benchmarks/real_suites.py FOLDER [SUITE ...]

It installs the suites and this checkout into FOLDER. The two runs of a suite share one core, so
that the machine's drift strikes both alike. It prints each warning that the plugin raises.
"""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tarfile
import venv
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parent.parent
PACKAGES = """numpy scipy pandas networkx joblib trio tornado anyio qtpy pytest-qt pytest-xdist
    PySide6-Essentials pystack hypothesis filelock trustme pyOpenSSL threadpoolctl cloudpickle
    pytest-mock pytest-timeout blockbuster attrs xmlschema mock requests argcomplete setuptools
    pytest-django djangorestframework django-filter dj-database-url pytz sqlalchemy greenlet
    aiohttp[speedups] coverage freezegun re-assert isal zlib-ng aiosqlite"""
XDIST = ["-p", "xdist", "-n2"]
MAX_DIFFERENCES = 20


@dataclass
class Suite:
    """A part of a project's tests. No part that reaches beyond this machine is named."""

    #: The name of the project's distribution.
    name: str
    options: str
    #: Each of `tests` is put into this pattern, to give an argument.
    pattern: str
    tests: str
    #: Whether the tests come in the source distribution, and are not installed.
    from_source: bool = False
    also_with_xdist: bool = False
    #: A plugin's tests start pytest, which has to find that plugin by itself.
    autoloads_plugins: bool = False

    def args(self):
        tests = [self.pattern.format(test) for test in self.tests.split()]
        return [*shlex.split(self.options), *tests]


SUITES = [
    Suite(
        "numpy",
        options="-m 'not slow' --pyargs numpy.fft numpy.linalg numpy.ma numpy.random",
        pattern="numpy._core.tests.test_{}",
        tests="umath ufunc multithreading numeric scalarmath",
    ),
    Suite(
        "scipy",
        options="-m 'not slow' --pyargs",
        pattern="scipy.{}",
        tests="fft cluster ndimage",
        also_with_xdist=True,
    ),
    Suite(
        "pandas",
        options="-m 'not slow and not network' --pyargs",
        pattern="pandas.tests.{}",
        tests="arithmetic scalar groupby reshape",
    ),
    Suite(
        "sqlalchemy",
        options="-m 'not memory_intensive and not timing_intensive and not mypy'",
        pattern="test/{}",
        tests="base sql engine orm",
        from_source=True,
    ),
    Suite(
        "djangorestframework",
        options="-p django",
        pattern="{}",
        tests="tests",
        from_source=True,
        also_with_xdist=True,
    ),
    Suite(
        "django-filter",
        options="-p django --ds=tests.settings",
        pattern="{}",
        tests="tests",
        from_source=True,
    ),
    Suite(
        "aiohttp",
        options="-o addopts= -p pytest_mock -p timeout",
        pattern="tests/test_{}.py",
        tests="web_functional web_app web_response urldispatch streams multipart",
        from_source=True,
    ),
    Suite(
        "networkx",
        options="--pyargs",
        pattern="networkx.{}",
        tests="classes algorithms.flow utils",
        also_with_xdist=True,
    ),
    Suite(
        "joblib",
        # That test can hang in Pool.terminate, which may kill a worker as it is woken for a lock.
        options="-k 'not test_error_capture' --pyargs",
        pattern="joblib.test.test_{}",
        tests="parallel memory",
    ),
    Suite(
        "trio",
        options="-p trio._tests.pytest_plugin --skip-optional-imports --pyargs trio._core",
        pattern="trio._tests.test_{}",
        tests="threads subprocess signals sync",
    ),
    Suite(
        "tornado",
        options="--pyargs",
        pattern="tornado.test.{}_test",
        tests="locks queues gen asyncio ioloop",
    ),
    Suite(
        "anyio",
        options="",
        pattern="tests/test_{}.py",
        tests="taskgroups synchronization to_thread from_thread to_process",
        from_source=True,
        also_with_xdist=True,
    ),
    Suite(
        "pytest-qt",
        # That test has a race which hangs it now and then, with the plugin or without.
        options="-p pytest-qt -k 'not signal_raised_from_thread'",
        pattern="tests/test_{}.py",
        tests="basics wait_signal wait_until modeltest qtest_proxies",
        from_source=True,
        autoloads_plugins=True,
    ),
    Suite(
        "pytest",
        options="",
        pattern="testing/test_{}.py",
        tests="mark runner skipping faulthandler threadexception",
        from_source=True,
    ),
    Suite(
        "pytest-xdist",
        options="-p xdist.looponfail",
        pattern="testing/test_{}.py",
        tests="remote newhooks workermanage",
        from_source=True,
        autoloads_plugins=True,
    ),
]


@dataclass
class Result:
    """How one pytest ended, and what it cost with all its children."""

    status: int
    outcomes: Counter
    cpu_seconds: float


class Bench:
    """The folder with the environment, the source distributions and the runs."""

    def __init__(self, folder):
        self.folder = folder
        self.python = folder / "env/bin/python"

    def pip(self, *args):
        subprocess.run([self.python, "-m", "pip", "-q", *args], check=True)

    def prepare(self, suites):
        """Install what is missing, and this checkout as it is now."""
        if not self.python.exists():
            venv.create(self.folder / "env", with_pip=True, symlinks=True)
            self.pip("install", *PACKAGES.split())
        for suite in suites:
            if suite.from_source and not (self.folder / suite.name).exists():
                self.unpack_tests(suite.name)
        self.pip("install", ROOT)

    def unpack_tests(self, name):
        """Unpack the source distribution of `name` into a folder of that name."""
        downloads = self.folder / "downloads" / name
        self.pip("download", "--no-deps", "--no-binary", name, "--dest", downloads, name)
        with tarfile.open(next(downloads.glob("*.tar.gz"))) as archive:
            archive.extractall(downloads, filter="data")
        next(downloads.glob("*/")).rename(self.folder / name)

    def start(self, suite, home, args):
        """Start pytest on a fresh copy of the suite in `home`."""
        temporary = home.with_name(f"{home.name}-tmp")
        temporary.mkdir(parents=True)
        if suite.from_source:
            shutil.copytree(self.folder / suite.name, home)
        else:
            home.mkdir()
        environment = os.environ | {
            "PYTHONHASHSEED": "0",
            "PYTHONDONTWRITEBYTECODE": "",
            "QT_QPA_PLATFORM": "offscreen",
            "TMPDIR": str(temporary),
        }
        if not suite.autoloads_plugins:
            # Otherwise each suite would get the plugins of all the others.
            environment["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
        command = [self.python, "-m", "pytest", *args, "-q", "-pno:cacheprovider"]
        with open(home / "output.txt", "wb") as output:
            return subprocess.Popen(
                [self.python, ROOT / "benchmarks/with_orphans.py", *command, "--junitxml=out.xml"],
                cwd=home,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )

    def compare(self, suite, extra_args):
        """Run the suite both ways, and print the comparison. Return both results, plain first."""
        label = " ".join([suite.name, *extra_args[-1:]])
        home = self.folder / "runs" / label.replace(" ", "")
        shutil.rmtree(home, ignore_errors=True)
        args = [*suite.args(), *extra_args]
        our_args = ["-p", "teardown_sentinel", f"--sentinel-dir={home / 'reports'}"]
        plain_process = self.start(suite, home / "without", args)
        watched_process = self.start(suite, home / "with", [*our_args, *args])
        plain = wait_for(plain_process, home / "without")
        watched = wait_for(watched_process, home / "with")

        report = json.loads((home / "reports/report.json").read_text())
        print(f"{label}: {costs([(plain, watched)])}")
        print(f"  exit {plain.status} and {watched.status}, {report['verdict']}")
        print_differences("only without us:", plain.outcomes - watched.outcomes)
        print_differences("only with us:", watched.outcomes - plain.outcomes)
        print_remarks(report)
        return plain, watched


def wait_for(process, home):
    """Wait until this pytest has ended, and return its result."""
    _, wait_status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(wait_status)
    outcomes = Counter()
    for case in ElementTree.parse(home / "out.xml").iter("testcase"):
        tags = [child.tag for child in case]
        outcome = (case.get("classname"), case.get("name"), *tags)
        outcomes[outcome] += 1
    return Result(process.returncode, outcomes, usage.ru_utime + usage.ru_stime)


def costs(pairs):
    """Return the number of tests, the plain CPU time and our ratio, over these pairs of results."""
    tests = sum(plain.outcomes.total() for plain, _ in pairs)
    plain_seconds = sum(plain.cpu_seconds for plain, _ in pairs)
    watched_seconds = sum(watched.cpu_seconds for _, watched in pairs)
    return f"{tests:,} tests, {plain_seconds:.0f} s, {watched_seconds / plain_seconds:.3f}x"


def print_differences(title, outcomes):
    for outcome in list(outcomes)[:MAX_DIFFERENCES]:
        print(" ", title, *outcome)


def print_remarks(report):
    """Print the plugin's warnings and notes."""
    for finding in report["findings"]:
        if finding["severity"] != "note":
            print(" ", finding["severity"], finding["summary"], finding["culprit"])
    for note in report["notes"]:
        print("  note:", note)
    sys.stdout.flush()


def main(folder, *names):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    suites = SUITES
    if names:
        suites = [suite for suite in SUITES if suite.name in names]
    bench = Bench(Path(folder).resolve())
    bench.prepare(suites)
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

    serial = [bench.compare(suite, []) for suite in suites]
    print(f"In all: {costs(serial)}")
    distributed = [bench.compare(suite, XDIST) for suite in suites if suite.also_with_xdist]

    for plain, watched in serial + distributed:
        if plain.status != watched.status or plain.outcomes != watched.outcomes:
            return "The results differ."
    return 0


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    sys.exit(main(*sys.argv[1:]))
