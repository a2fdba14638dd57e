"""teardown-sentinel reconcile"""

from __future__ import annotations

import argparse
import functools
from pathlib import Path

from ..finish.latest import latest_report
from ..folder import report_file
from ..model.attempt import QuarantineEntry
from ..model.codec import parse_json
from ..model.errors import InputError
from ..model.layout import QUARANTINE
from ..model.report import Report
from ..model.statuses import parse_status
from ..model.text import count_of
from ..quarantine.cover import cover_junit
from ..quarantine.file import load, locate
from ..readers import junit as junit_reader
from ..readers.junit import JunitFile
from ..readers.junit_report import result_from
from ..readers.text import read_text
from ..render import junit
from ..system import files
from ..verdict.ledger import forget_green_orders, report_of
from ..verdict.retries import combine
from ..verdict.shards import join
from .common import Commands, add_command, show_report


def register(commands: Commands) -> None:
    parser = add_command(
        commands,
        "reconcile",
        handle,
        "give one verdict for a run and its retries, or for several shards",
        "reconcile first.xml retry.xml --exit-code 1 --exit-code 139 -o merged.xml",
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
        type=_status,
        help="the exit status of the run; give one for each JUnit file, in the same order",
    )
    parser.add_argument(
        "--shards", action="store_true", help="the JUnit files are shards, not retries"
    )
    parser.add_argument("--quarantine", metavar="FILE|off", help=f"default: ./{QUARANTINE}")
    parser.add_argument(
        "-o", "--output", metavar="XML", type=Path, help="write the merged JUnit here"
    )


def _status(text: str) -> int:
    try:
        return parse_status(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected a number, got {text!r}") from None


def handle(arguments: argparse.Namespace) -> int:
    paths, statuses = arguments.files, arguments.exit_code
    inputs = [_read(path) for path in paths]
    xml = [
        (one, str(path))
        for one, path in zip(inputs, paths, strict=True)
        if isinstance(one, JunitFile)
    ]
    shards = [one for one in inputs if isinstance(one, Report)]
    if not statuses:  # then a file that is not there was meant to be a shard's report
        statuses = [0] * len(xml) if shards and all(file.damage for file, _ in xml) else []
    if xml and len(statuses) != len(xml):
        raise InputError(
            f"got {count_of(len(xml), 'JUnit file')} and {count_of(len(statuses), 'exit code')}; "
            "give --exit-code once for each file"
        )
    results = [result_from(*named, status) for named, status in zip(xml, statuses, strict=False)]
    if results and (entries := _entries(arguments.quarantine)):
        for index, (file, _) in enumerate(xml):
            failed_twice = {test.nodeid for test in file.also_in_teardown}
            results[index] = cover_junit(results[index], entries, str(Path.cwd()), failed_twice)
    reports = [report_of(result) for result in results]
    if shards or arguments.shards:
        report = join(shards + reports)
    else:
        report = functools.reduce(combine, reports)
    forget_green_orders(report)
    if arguments.output:
        files.write_atomically(arguments.output, junit.render(report, alone=True))
    show_report(report, arguments)
    return report.exit_code or 0


def _entries(named: str | None) -> list[QuarantineEntry]:
    path = locate(named, "")
    return load(path) if path else []


def _read(path: Path) -> JunitFile | Report:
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
