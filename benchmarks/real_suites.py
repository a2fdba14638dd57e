"""Runs public test suites with and without the plugin, and compares every outcome.

    python benchmarks/real_suites.py FOLDER [SUITE ...]

It installs the suites and this checkout into FOLDER, and prints each warning that the plugin
raises, to be read.
"""

import json
import os
import signal
import subprocess
import sys
import tarfile
import venv
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parent.parent
PACKAGES = ["networkx", "joblib", "trio", "pytest-xdist", "pytest-asyncio", "filelock", "pystack"]
PACKAGES += ["trustme", "pyOpenSSL", "threadpoolctl", "cloudpickle"]
SUITES = {
    "networkx": ["--pyargs", "networkx.classes", "networkx.algorithms.flow", "networkx.utils"],
    "joblib": [
        "--pyargs",
        "joblib.test.test_parallel",
        "joblib.test.test_memory",
        "joblib.test.test_memory_async",
    ],
    "trio": [
        "--pyargs",
        "trio._core",
        *(f"trio._tests.test_{name}" for name in ("threads", "subprocess", "signals", "sync")),
        "-p",
        "trio._tests.pytest_plugin",
        "--skip-optional-imports",
        "-p",
        "no:asyncio",
    ],
    "pytest-xdist": [
        "testing/test_remote.py",
        "testing/test_newhooks.py",
        "testing/test_plugin.py",
        "testing/test_workermanage.py",
        "testing/test_looponfail.py",
    ],
}


def prepare(folder):
    python = folder / "env/bin/python"
    if not python.exists():
        venv.create(folder / "env", with_pip=True, symlinks=True)
        pip = [python, "-m", "pip", "-q"]
        subprocess.run([*pip, "install", *PACKAGES], check=True)
        source = ["--no-deps", "--no-binary", "pytest-xdist", "pytest-xdist"]
        subprocess.run([*pip, "download", *source], cwd=folder, check=True)
        with tarfile.open(next(folder.glob("*.tar.gz"))) as archive:
            archive.extractall(folder, filter="data")
        next(folder.glob("pytest_xdist-*/")).rename(folder / "pytest-xdist")
    subprocess.run([python, "-m", "pip", "-q", "install", ROOT], check=True)
    return python


def outcomes(python, folder, args):
    command = [python, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--junitxml=out.xml", *args]
    with open(folder / "output.txt", "wb") as output:
        # xdist's suite unlocks its temporary folder, which any other pytest would then delete.
        environment = os.environ | {
            "PYTHONHASHSEED": "0",
            "PYTEST_DEBUG_TEMPROOT": str(folder.parent),
        }
        status = subprocess.call(command, cwd=folder, env=environment, stdout=output, stderr=output)
    cases = ElementTree.parse(folder / "out.xml").iter("testcase")
    return status, {(c.get("classname"), c.get("name"), *(child.tag for child in c)) for c in cases}


def main(folder, *names):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    folder = Path(folder).resolve()
    python, same = prepare(folder), True
    for name in names or SUITES:
        (home := folder / name).mkdir(exist_ok=True)
        for mode in ([], ["-n2"]):
            plain = outcomes(python, home, [*SUITES[name], *mode])
            ours = outcomes(
                python,
                home,
                ["-p", "teardown_sentinel", f"--sentinel-dir={home}/reports", *SUITES[name], *mode],
            )
            report = json.loads((home / "reports/report.json").read_text())
            same &= plain == ours
            print(
                name,
                *mode,
                f"{len(plain[1])} tests, exit {plain[0]} and {ours[0]},",
                report["verdict"],
            )
            for difference in sorted(plain[1] ^ ours[1]):
                print("  only", "without" if difference in plain[1] else "with", "us:", *difference)
            for finding in report["findings"]:
                if finding["severity"] != "note":
                    print(" ", finding["severity"], finding["summary"], finding["culprit"])
            print(*(f"  note: {note}\n" for note in report["notes"]), end="", flush=True)
    return not same


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if sys.argv[1:] else __doc__)
