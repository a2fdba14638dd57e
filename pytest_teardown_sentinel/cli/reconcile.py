"""`teardown-sentinel reconcile`: gives one verdict for a run and its retries, or for shards."""

from __future__ import annotations

import argparse
import functools
from dataclasses import dataclass
from pathlib import Path

from ..finish.latest import latest_report
from ..folder import report_file
from ..model.codec import parse_json
from ..model.errors import InputError
from ..model.layout import QUARANTINE
from ..model.report import Report
from ..model.statuses import parse_status
from ..model.text import count_of
from ..quarantine import file as quarantine_file
from ..quarantine.cover import mark_quarantined_in_junit
from ..quarantine.location import locate
from ..readers import junit as junit_reader
from ..readers.junit import JunitFile
from ..readers.junit_report import result_from
from ..readers.text import read_text
from ..render import junit
from ..system import files
from ..verdict.ledger import forget_green_orders, report_of
from ..verdict.retries import combine
from ..verdict.shards import join
from .arguments import Commands, add_command
from .console import CommandResult, Console, whole_report


@dataclass
class _NamedJunit:
    """A JUnit file, and its path as the user gave it."""

    name: str
    file: JunitFile


def register(commands: Commands) -> None:
    """Declare the command and its arguments."""
    parser = add_command(
        commands,
        "reconcile",
        handle,
        summary="merge the JUnit files of a run and its retries, or of shards, into one verdict",
        example="reconcile first.xml retry.xml --exit-code 1 --exit-code 139 -o merged.xml",
    )
    parser.add_argument(
        "files",
        metavar="FILE",
        nargs="+",
        type=Path,
        help="JUnit files, first attempt first; or the report.json of each shard",
    )
    parser.add_argument(
        "--exit-code",
        metavar="N",
        action="append",
        default=[],
        type=_exit_status,
        help="the exit status of the run; give one for each JUnit file, in the same order",
    )
    parser.add_argument(
        "--shards", action="store_true", help="the JUnit files are shards, not retries"
    )
    parser.add_argument("--quarantine", metavar="FILE|off", help=f"default: ./{QUARANTINE}")
    parser.add_argument(
        "-o", "--output", metavar="XML", type=Path, help="write the merged JUnit here"
    )


def _exit_status(text: str) -> int:
    try:
        return parse_status(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected a number, got {text!r}") from None


def handle(arguments: argparse.Namespace, console: Console) -> CommandResult:
    """Make one report of all the files. The status is that of its verdict."""
    shards = []
    junit_files = []
    for path in arguments.files:
        content = _read(path)
        if isinstance(content, Report):
            shards.append(content)
        else:
            junit_files.append(_NamedJunit(str(path), content))

    reports = []
    if junit_files:
        statuses = _statuses_for(junit_files, arguments.exit_code, has_shards=bool(shards))
        reports = _reports_from(junit_files, statuses, arguments.quarantine)
    if shards or arguments.shards:
        report = join(shards + reports)
    else:
        report = functools.reduce(combine, reports)
    forget_green_orders(report)
    if arguments.output:
        files.write_atomically(arguments.output, junit.render(report, alone=True))
    return whole_report(report, console.style, status=report.exit_code or 0)


def _read(path: Path) -> JunitFile | Report:
    """Read a report folder, a report.json or a JUnit file. A missing one is damaged JUnit."""
    if path.is_dir():
        return latest_report(path)
    try:
        text = read_text(path)
        if text.lstrip().startswith("{"):
            return report_file.from_data(parse_json(text))
        return junit_reader.parse(text)
    except FileNotFoundError:
        return JunitFile(damage="missing")
    except InputError as error:
        raise InputError(f"cannot read {path}: {error}") from None


def _statuses_for(
    junit_files: list[_NamedJunit], given: list[int], *, has_shards: bool
) -> list[int]:
    """Return the exit status of each JUnit file's run, or raise `InputError` if any is unknown."""
    if len(given) == len(junit_files):
        return given
    # Beside shards' reports, a file that is not there was meant to be one too, and needs none.
    if has_shards and not given and all(named.file.damage for named in junit_files):
        return [0] * len(junit_files)
    raise InputError(
        f"got {count_of(len(junit_files), 'JUnit file')} and {count_of(len(given), 'exit code')}; "
        "give --exit-code once for each file"
    )


def _reports_from(
    junit_files: list[_NamedJunit], statuses: list[int], quarantine: str | None
) -> list[Report]:
    """Return a report for each JUnit file, with the quarantine applied."""
    quarantine_path = locate(quarantine, rootdir="")
    entries = quarantine_file.load(quarantine_path) if quarantine_path else []
    reports = []
    for named, status in zip(junit_files, statuses, strict=True):
        result = result_from(named.file, named.name, status)
        if entries:
            failed_twice = {test.nodeid for test in named.file.also_in_teardown}
            result = mark_quarantined_in_junit(result, entries, str(Path.cwd()), failed_twice)
        reports.append(report_of(result))
    return reports
