"""Records, replays and rewrites the cases in tests/replay/cases. tests/replay/README.md has more.

python tests/support/replay_cases.py record NAME REPORT_FOLDER
python tests/support/replay_cases.py rewrite [NAME ...]
"""

import argparse
import contextlib
import io
import json
import os
import re
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import pytest_teardown_sentinel
from pytest_teardown_sentinel import load_report
from pytest_teardown_sentinel.cli.main import main
from pytest_teardown_sentinel.system import files

CASES_FOLDER = Path(__file__).resolve().parents[1] / "replay/cases"
TERMINAL_WIDTH = 100
#: Matches a path that would tell of the machine on which a case was recorded.
LOCAL_PATH = re.compile(r"(?<![\w./-])/(?:home|root|tmp|Users|var|work)/[^\s\"]*")


@dataclass(frozen=True)
class Outputs:
    """What `teardown-sentinel report` makes of a recording."""

    report_json: str
    terminal: str


@dataclass(frozen=True)
class ReplayCase:
    """One folder in tests/replay/cases."""

    path: Path

    @property
    def name(self):
        return self.path.name

    def expected(self):
        """Return the outputs that the recording must give."""
        return Outputs(
            report_json=(self.path / "report.json").read_text("utf-8"),
            terminal=(self.path / "terminal.txt").read_text("utf-8"),
        )

    @contextlib.contextmanager
    def unfinished_folder(self, parent):
        """Yield a report folder in `parent` that holds the recording, with no verdict yet.

        A run leaves such a folder when it is killed outright, and whoever reads the folder then
        works the report out from the journals.
        """
        folder = parent / "sentinel-reports"
        shutil.copytree(self.path / "runs", folder / "runs")
        last_attempt = max((folder / "runs").iterdir())
        placeholder = {"schema_version": 1, "run_id": last_attempt.name, "verdict": "incomplete"}
        (folder / "report.json").write_text(json.dumps(placeholder))
        with contextlib.ExitStack() as cleanup:
            if (self.path / "still-running").exists():
                cleanup.callback(os.close, files.lock(last_attempt))
            yield folder

    def replay(self, parent):
        """Run `teardown-sentinel report` on a copy of the recording, in this process."""
        with self.unfinished_folder(parent) as folder:
            terminal = _output_of("report", str(folder), "--color=no")
            report_json = _output_of("report", str(folder), "--json")
        return Outputs(report_json=report_json, terminal=terminal)

    def rewrite(self):
        """Store what the recording gives with the current code, as its expected outputs."""
        with tempfile.TemporaryDirectory() as parent:
            outputs = self.replay(Path(parent))
        (self.path / "report.json").write_text(outputs.report_json, "utf-8")
        (self.path / "terminal.txt").write_text(outputs.terminal, "utf-8")


def all_cases():
    """Return every case, sorted by name."""
    return [ReplayCase(path) for path in sorted(CASES_FOLDER.iterdir()) if path.is_dir()]


def _output_of(*arguments):
    """Return what a command prints on a terminal of a fixed width."""
    output = io.TextIOWrapper(io.BytesIO(), "utf-8", newline="\n")
    fixed_width = mock.patch.dict(os.environ, COLUMNS=str(TERMINAL_WIDTH))
    with fixed_width, contextlib.redirect_stdout(output):
        status = main(arguments)
    assert status == 0
    output.seek(0)
    return output.read()


def record(name, report_folder):
    """Make a case of the latest run in a report folder, with all of that run's attempts."""
    case = ReplayCase(CASES_FOLDER / name)
    report = load_report(report_folder)
    case.path.mkdir()
    # The report of a run that is still going lists no attempt.
    for run_id in {report.run_id, *(attempt.run_id for attempt in report.attempts)}:
        _copy_attempt(report_folder / "runs" / run_id, case.path / "runs" / run_id)
    if report.verdict == "incomplete":
        (case.path / "still-running").touch()
    rootdir = _rootdir_of(report_folder / "runs" / report.run_id)
    (case.path / "suite.txt").write_text(_listing_of(Path(rootdir)), "utf-8")
    case.rewrite()
    return case


def _copy_attempt(source, target):
    """Copy an attempt's run.json and journals, with neutral paths in place of this machine's."""
    neutral_paths = _neutral_paths(source)
    target.mkdir(parents=True)
    for file in [source / "run.json", *source.glob("*.jsonl")]:
        # A long journal grows in steps, and the unused part of the last one is zeros.
        text = file.read_text("utf-8").replace("\0", "")
        for local in sorted(neutral_paths, key=len, reverse=True):
            text = text.replace(local, neutral_paths[local])
        # Native frames name the folder in which the interpreter was compiled.
        text = re.sub(r'/[^\s"]*/Python-3[\w.]+', "/ci/python/src", text)
        (target / file.name).write_text(text, "utf-8")


def _neutral_paths(attempt_folder):
    """Return the neutral name for each of this machine's folders that a journal may mention."""
    package = Path(pytest_teardown_sentinel.__file__).parent
    version = f"{sys.version_info.major}.{sys.version_info.minor}"
    return {
        _rootdir_of(attempt_folder): "/ci/project",
        sys.base_prefix: "/ci/python",
        sys.prefix: "/ci/env",
        str(package): f"/ci/env/lib/python{version}/site-packages/{package.name}",
    }


def _rootdir_of(attempt_folder):
    return json.loads((attempt_folder / "run.json").read_text("utf-8"))["rootdir"]


def _listing_of(rootdir):
    """Return the project's Python files as one text, so that a reader can see what was run."""
    parts = []
    for file in sorted(rootdir.rglob("*.py")):
        source = file.read_text("utf-8").strip()
        if source:
            parts.append(f"==> {file.relative_to(rootdir).as_posix()} <==\n{source}\n")
    return "\n".join(parts)


def _run_command_line():
    parser = argparse.ArgumentParser(description="Maintain the cases in tests/replay/cases.")
    commands = parser.add_subparsers(dest="command", required=True)
    recording = commands.add_parser("record", help="make a case of a folder's latest run")
    recording.add_argument("name")
    recording.add_argument("report_folder", type=Path)
    rewriting = commands.add_parser("rewrite", help="store the current outputs as expected")
    rewriting.add_argument("names", nargs="*", help="default: every case")
    arguments = parser.parse_args()

    if arguments.command == "record":
        case = record(arguments.name, arguments.report_folder)
        print(case.expected().terminal)
    elif arguments.names:
        for name in arguments.names:
            ReplayCase(CASES_FOLDER / name).rewrite()
    else:
        for case in all_cases():
            case.rewrite()


if __name__ == "__main__":
    _run_command_line()
