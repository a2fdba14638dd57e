"""A team's repository with a recipe pasted into it, and the machines that run its jobs.

Normally pip is a stand-in that links to the plugin under test, and only a matrix's first leg runs.
With SENTINEL_FRESH_INSTALL set, every leg runs, in a new virtual environment into which the real
pip installs this project's last commit. That takes minutes, and needs a package index.
"""

import itertools
import json
import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple

from checkouts import GIT

ROOT = Path(__file__).resolve().parents[3]
IS_FRESH = bool(os.environ.get("SENTINEL_FRESH_INSTALL"))
OUR_URL = "https://github.com/_OWNER_/pytest-teardown-sentinel"
_SCRIPT = Path(sys.executable).with_name("teardown-sentinel")

_SUITE = """\
import os, pytest

def test_total(): assert os.environ["BREAK"] != "total"
def test_price(): assert {price} == 10

@pytest.mark.nightly
def test_that_only_the_ini_file_leaves_out(): assert False
"""
#: It installs the plugin only by a URL or from its own folder, and nothing else.
_PIP = f"""\
#!/bin/sh
for last; do :; done
case "$*" in *" -r "*) last=$(cat "$last") || exit ;; esac
case $last in
    *"[all] @ git+{OUR_URL}"*|"{ROOT}"*) ln -sf "{_SCRIPT}" "$(dirname "$0")" ;;
    *) echo "No matching distribution found for $last" >&2; exit 1 ;;
esac
"""
_PYTHON = f"""\
#!/bin/sh
[ "$1 $2" = "-m venv" ] || exec "{sys.executable}" "$@"
for folder; do :; done
rm -rf "$folder" && mkdir -p "$folder/bin" && cp "$(dirname "$0")/pip" "$folder/bin"
"""


class Job(NamedTuple):
    """How a job or a step has ended."""

    status: int
    log: str

    @property
    def said(self):
        """The log with its line wrapping undone."""
        return " ".join(self.log.split())


def requirement_in(recipe):
    """Return the line that a recipe's comments tell the user to put in the requirements file."""
    return re.search(r"(?m)^(?:#|//) +(pytest-teardown-sentinel\[.*)", recipe)[1]


def legs_of(matrix):
    """Return the variables of each leg to play."""
    legs = [dict(zip(matrix, row, strict=True)) for row in itertools.product(*matrix.values())]
    return legs if IS_FRESH else legs[:1]


def write_program(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


class Team:
    """A git repository with a small project, and everything that its CI jobs leave on disk."""

    def __init__(self, folder, recipe):
        self.folder = folder
        self.repository = folder / "repository"
        self.recipe = (ROOT / "examples/ci" / recipe).read_text()
        self._numbers = itertools.count(1)
        self.env = {"HOME": str(self.new_folder("home")), "BREAK": ""}
        """What every job has. With BREAK=total, test_total fails on any commit."""
        if IS_FRESH:
            self.env |= self._serve_our_repository()
        else:
            self.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
            self.env["PYTEST_ADDOPTS"] = "-p xdist --sentinel-native-stacks=off"
            self.env["PYTEST_XDIST_AUTO_NUM_WORKERS"] = "0"  # workers would double the time
        self.write("pytest.ini", "[pytest]\naddopts = -m 'not nightly'\nmarkers = nightly\n")
        self.write("requirements-test.txt", f"{requirement_in(self.recipe)}\n")
        self._git("init", "-q")

    def _serve_our_repository(self):
        """Return the variables with which pip finds a clone of this project at the recipes' URL."""
        clone = self.folder / "ours"
        subprocess.run([*GIT, "clone", "-q", ROOT, clone], check=True)
        subprocess.run([*GIT, "-C", clone, "checkout", "-qB", "main"], check=True)
        variables = {name: value for name, value in os.environ.items() if name.startswith("PIP_")}
        return variables | {
            "GIT_CONFIG_COUNT": "1",
            "GIT_CONFIG_KEY_0": f"url.{clone.as_uri()}.insteadOf",
            "GIT_CONFIG_VALUE_0": OUR_URL,
        }

    def write(self, name, text):
        path = self.repository / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))

    def commit(self, price=10):
        """Commit all changes, and return the commit. Any other price makes test_price fail."""
        self.write("tests/test_shop.py", _SUITE.format(price=price))
        self._git("add", ".")
        self._git("commit", "--allow-empty", "-qm", f"Change {next(self._numbers)}")
        return self._git("rev-parse", "HEAD")

    def check_out(self, commit, workspace):
        """Put a commit into a workspace, and leave the untracked files that it has."""
        self._git("init", "-q", workspace)
        self._git("-C", workspace, "fetch", "-q", self.repository, commit)
        self._git("-C", workspace, "checkout", "-qf", commit)

    def _git(self, *args):
        return subprocess.check_output([*GIT, *args], cwd=self.repository, text=True).strip()

    def new_folder(self, name):
        path = self.folder / f"{name}-{next(self._numbers)}"
        path.mkdir(parents=True)
        return path

    def new_machine(self, version="3"):
        """Return the PATH of a machine that has Python, pip and the stand-ins, and no plugin."""
        machine = self.new_folder("machine")
        if IS_FRESH:
            python = shutil.which(f"python{version}") or sys.executable
            subprocess.run([python, "-m", "venv", machine], check=True)
        else:
            write_program(machine / "bin/pip", _PIP)
            write_program(machine / "bin/python3", _PYTHON)
        return f"{machine}/bin:{self.folder}/bin:{os.defpath}"

    def stand_in(self, name, module):
        """Put one of this package's programs on each machine's PATH."""
        program = Path(__file__).with_name(module)
        command = f'exec "{sys.executable}" -IS "{program}" "{self.folder}" "$@"'
        write_program(self.folder / "bin" / name, f"#!/bin/sh\n{command}\n")

    def run(self, shell, script, workspace, env):
        """Run a script to its end. A failed test shows its log."""
        done = subprocess.run(
            [*shell.split(), "-c", script],
            cwd=workspace,
            env=self.env | env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        print(f"$ {script}\n{done.stdout}[status {done.returncode}]")
        return Job(done.returncode, done.stdout)


def ask_history(database, *args):
    """Return what a `history` command says of a database, as JSON."""
    command = [_SCRIPT, "history", *args, f"--db={database}", "--json"]
    return json.loads(subprocess.check_output(command))
