"""Runs public test suites with and without the plugin, and compares every outcome.

    python benchmarks/real_suites.py FOLDER [SUITE ...]

It installs the suites and this checkout into FOLDER. The two runs of a suite go side by side, so
that the machine's drift strikes both. It prints each warning that the plugin raises, to be read.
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
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parent.parent
PACKAGES = """numpy scipy pandas networkx joblib trio tornado anyio qtpy pytest-qt pytest-xdist
    PySide6-Essentials pystack hypothesis filelock trustme pyOpenSSL threadpoolctl cloudpickle
    pytest-mock pytest-timeout blockbuster attrs xmlschema mock requests argcomplete setuptools"""
#: These keep their tests in their source distribution.
FROM_SOURCE = ("anyio", "pytest", "pytest-xdist", "pytest-qt")
ALSO_DISTRIBUTED = ("scipy", "networkx", "joblib", "anyio", "pytest-qt")


def each(prefix, names, suffix=""):
    return " ".join(f"{prefix}{name}{suffix}" for name in names.split())


#: No part that reaches beyond this machine is named.
SUITES = {
    "numpy": "-m 'not slow' --pyargs numpy.fft numpy.linalg numpy.ma numpy.random "
    + each("numpy._core.tests.test_", "umath ufunc multithreading numeric scalarmath"),
    "scipy": "-m 'not slow' --pyargs scipy.fft scipy.cluster scipy.ndimage",
    "pandas": "-m 'not slow and not network' --pyargs pandas.tests.arithmetic pandas.tests.scalar",
    "networkx": "--pyargs " + each("networkx.", "classes algorithms.flow utils"),
    "joblib": "--pyargs " + each("joblib.test.test_", "parallel memory"),
    "trio": "-p trio._tests.pytest_plugin --skip-optional-imports --pyargs trio._core "
    + each("trio._tests.test_", "threads subprocess signals sync"),
    "tornado": "--pyargs " + each("tornado.test.", "locks queues gen asyncio ioloop", "_test"),
    "anyio": each(
        "tests/test_", "taskgroups synchronization to_thread from_thread to_process", ".py"
    ),
    # That test has a race which hangs it now and then, with the plugin or without.
    "pytest-qt": "-p pytest-qt -k 'not signal_raised_from_thread' "
    + each("tests/test_", "basics wait_signal wait_until modeltest qtest_proxies", ".py"),
    "pytest": each("testing/test_", "mark runner skipping faulthandler threadexception", ".py"),
    "pytest-xdist": "-p xdist.looponfail "
    + each("testing/test_", "remote newhooks workermanage", ".py"),
}


def prepare(folder):
    python = folder / "env/bin/python"
    pip = [python, "-m", "pip", "-q"]
    if not python.exists():
        venv.create(folder / "env", with_pip=True, symlinks=True)
        subprocess.run([*pip, "install", *PACKAGES.split()], check=True)
    for name in (name for name in FROM_SOURCE if not (folder / name).exists()):
        downloads = folder / "downloads" / name
        source = ["--no-deps", "--no-binary", name, "--dest", downloads, name]
        subprocess.run([*pip, "download", *source], check=True)
        with tarfile.open(next(downloads.glob("*.tar.gz"))) as archive:
            archive.extractall(downloads, filter="data")
        next(downloads.glob("*/")).rename(folder / name)
    subprocess.run([*pip, "install", ROOT], check=True)
    return python


class HistoryRun:
    def __init__(self, python, source, home, args):
        self.home = home
        shutil.rmtree(home, ignore_errors=True)
        shutil.copytree(source, home) if source.exists() else home.mkdir(parents=True)
        (temporary := home.with_name(f"{home.name}-tmp")).mkdir(exist_ok=True)
        environment = os.environ | {
            "PYTHONHASHSEED": "0",
            "PYTHONDONTWRITEBYTECODE": "",
            "QT_QPA_PLATFORM": "offscreen",
            "TMPDIR": str(temporary),
            # Otherwise each suite would get the plugins of all the others.
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "" if source.name[:7] == "pytest-" else "1",
        }
        command = [python, "-m", "pytest", *args, "-q", "-pno:cacheprovider", "--junitxml=out.xml"]
        with open(home / "output.txt", "wb") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            self.process = subprocess.Popen(command, cwd=home, env=environment, **streams)

    def finish(self):
        _, status, usage = os.wait4(self.process.pid, 0)
        self.status = self.process.returncode = os.waitstatus_to_exitcode(status)
        self.cpu = usage.ru_utime + usage.ru_stime
        self.outcomes = Counter(
            (case.get("classname"), case.get("name"), *(child.tag for child in case))
            for case in ElementTree.parse(self.home / "out.xml").iter("testcase")
        )


def compare(python, folder, name, mode):
    args = [*shlex.split(SUITES[name]), *mode]
    home = folder / "runs" / "".join([name, *mode[-1:]])
    ours = ["-p", "teardown_sentinel", f"--sentinel-dir={home}-reports"]
    runs = plain, watched = [
        HistoryRun(python, folder / name, home / side, [*flags, *args])
        for side, flags in (("without", []), ("with", ours))
    ]
    for run in runs:
        run.finish()
    report = json.loads(Path(f"{home}-reports/report.json").read_text())
    print(
        f"{name} {' '.join(mode[-1:])}: {plain.outcomes.total()} tests, exit {plain.status} and "
        f"{watched.status}, {report['verdict']}, {plain.cpu:.0f} s, {watched.cpu / plain.cpu:.2f}x"
    )
    for side, one, other in (("without", plain, watched), ("with", watched, plain)):
        for difference in list(one.outcomes - other.outcomes)[:20]:
            print("  only", side, "us:", *difference)
    for finding in report["findings"]:
        if finding["severity"] != "note":
            print(" ", finding["severity"], finding["summary"], finding["culprit"])
    print(*(f"  note: {note}\n" for note in report["notes"]), end="", flush=True)
    return (plain.status, plain.outcomes) == (watched.status, watched.outcomes)


def main(folder, *names):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    folder = Path(folder).resolve()
    python, results = prepare(folder), []
    for name in names or SUITES:
        results.append(compare(python, folder, name, []))
        if name in ALSO_DISTRIBUTED:
            results.append(compare(python, folder, name, ["-p", "xdist", "-n2"]))
    return not all(results)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if sys.argv[1:] else __doc__)
