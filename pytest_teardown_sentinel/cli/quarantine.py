"""teardown-sentinel quarantine"""

from __future__ import annotations

import argparse
import contextlib
import datetime
import difflib
import os
from pathlib import Path

from ..finish.latest import default_folder, worst_report
from ..history.project import flaky_in
from ..history.suggestions import suggest
from ..identity import fault_text
from ..identity.failure import signature_of
from ..model import layout, nodeids
from ..model.attempt import QuarantineEntry
from ..model.errors import InputError
from ..model.nodeids import without_group
from ..model.paths import relative
from ..model.report import Report
from ..model.structs import fields_of
from ..model.text import count_of
from ..quarantine import editing, file
from ..quarantine.gone import SourceIndex
from ..readers.codeowners import CodeOwners
from ..system.builds import path_in_repository
from .common import Commands, Handler, add_command, add_database, show, show_json, style_for, tell

_NOBODY = "nobody yet"


def register(commands: Commands) -> None:
    summary = "tolerate a known failure until a date"
    example = "example:\n  teardown-sentinel quarantine list"
    parser = commands.add_parser("quarantine", help=summary, description=summary, epilog=example)
    subcommands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(handle: Handler, summary: str, example: str) -> argparse.ArgumentParser:
        name = example.split()[0]
        parser = add_command(subcommands, name, handle, summary, f"quarantine {example}")
        parser.add_argument("--file", type=Path, help=f"default: the rootdir's {layout.QUARANTINE}")
        return parser

    example = "add test_a.py::test_b --until 2030-01-31 --reason races"
    add = command(_add, "enter a failure of the latest run", example).add_argument
    add("nodeid", metavar="NODEID", nargs="?", help="default: its faults outside the tests")
    add("--owner", help="default: from CODEOWNERS")
    add("--until", metavar="DATE", type=_date, required=True, help="its last day, as 2030-01-31")
    add("--reason", metavar="TEXT", required=True)
    add("--any-stack", action="store_true", help="for a crash at exit that moves between stacks")
    add("--reports", metavar="DIR", type=Path, help="default: the nearest sentinel-reports")
    command(_list, "show the entries", "list")
    add = command(_remove, "take a test's entries out", "remove test_a.py::test_b").add_argument
    add("nodeid", metavar="NODEID", help="or the signature of an entry that has no test")
    add_database(command(_suggest, "print a patch, from the history", "suggest --db history.db"))


def _date(text: str) -> str:
    with contextlib.suppress(ValueError):
        return str(datetime.date.fromisoformat(text))
    raise argparse.ArgumentTypeError(f"expected a date such as 2030-01-31, got {text!r}")


def _path(arguments: argparse.Namespace, report: Report | None = None) -> Path:
    if arguments.file:
        return Path(arguments.file)
    here = (Path.cwd(), *Path.cwd().parents)
    if report and Path(report.rootdir) in here:
        return Path(report.rootdir, layout.QUARANTINE)
    nearest = (folder for folder in here if (folder / layout.QUARANTINE).exists())
    return next(nearest, default_folder().resolve().parent) / layout.QUARANTINE


def _faults_at_exit(report: Report, any_stack: bool) -> list[str]:
    """Return the signatures of the run's crashes, hangs and leaks."""
    found = []
    for finding in report.findings:
        signature = fault_text.fault_signature(finding)
        if signature and (finding.severity == "error" or finding.quarantined):
            found.append(
                fault_text.ANY_CRASH if any_stack and finding.kind == "crash" else signature
            )
    if not found:
        raise InputError("the latest run has no crash, hang or leak at exit; name a test")
    return list(dict.fromkeys(found))


def _failures_of(report: Report, nodeid: str) -> list[str]:
    """Return the signature of each way in which the test failed."""
    tests = [t for t in report.tests if nodeid in nodeids.enclosing(without_group(t.nodeid))[-2:]]
    failures = [one for test in tests for one in test.attempts if one.outcome == "failed"]
    if not tests:
        raise InputError(f"{nodeid} is no test in the latest run")
    if not failures:
        raise InputError(
            f"{nodeid} did not fail in the latest run. Name one in which it did with --reports, "
            "or take its failure from the history with `quarantine suggest`"
        )
    found = []
    for failure in failures:
        if signature := signature_of(failure, report.rootdir):
            found += failure.signatures or [signature]
    if not found:
        raise InputError(f"{nodeid} raised nothing. A test that dies or hangs must be skipped")
    return list(dict.fromkeys(found))


def _add(arguments: argparse.Namespace) -> int:
    report = worst_report(arguments.reports or default_folder())
    path = _path(arguments, report)
    if arguments.nodeid is None:
        found = _faults_at_exit(report, arguments.any_stack)
    else:
        found = _failures_of(report, arguments.nodeid)
    named = (f.culprit.nodeid or f.culprit.location for f in report.errors if f.culprit)
    about = arguments.nodeid or next(filter(None, named), "").partition(":")[0]
    owner = arguments.owner or CodeOwners(path.parent).of(about)
    if not owner:
        raise InputError("CODEOWNERS names nobody for it, so give --owner")
    if arguments.until < str(datetime.datetime.now(datetime.timezone.utc).date()):
        raise InputError(f"--until {arguments.until} has passed")
    added = [
        QuarantineEntry(arguments.nodeid, signature, owner, arguments.until, arguments.reason)
        for signature in found
    ]
    editing.save(str(path), editing.edited(editing.current_text(str(path)), added, []))
    keys = [(entry.test, entry.signature) for entry in added]
    stored = [entry for entry in file.load(str(path)) if (entry.test, entry.signature) in keys]
    return _show(stored, path, arguments, "Entered in")


def _remove(arguments: argparse.Namespace) -> int:
    path = _path(arguments)
    removed = [e for e in file.load(str(path)) if arguments.nodeid == (e.test or e.signature)]
    if not removed:
        raise InputError(f"{relative(path)} has no entry for {arguments.nodeid}")
    editing.save(str(path), editing.edited(editing.current_text(str(path)), [], removed))
    return _show(removed, path, arguments, "Removed from")


def _list(arguments: argparse.Namespace) -> int:
    path = _path(arguments)
    return _show(
        file.load(str(path)) if arguments.file or path.exists() else [], path, arguments, "In"
    )


def _show(
    entries: list[QuarantineEntry], path: Path, arguments: argparse.Namespace, verb: str
) -> int:
    index = SourceIndex(path.parent)
    gone = [entry.test is not None and index.lacks(entry.test) for entry in entries]
    if arguments.json:
        rows = [fields_of(entry) | {"gone": one} for entry, one in zip(entries, gone, strict=True)]
        show_json({"file": str(path), "entries": rows})
        return 0
    style = style_for(arguments)
    lines = style.wrap(f"{verb} {relative(path)}: {count_of(len(entries), 'entry', 'entries')}")
    for entry, is_gone in zip(entries, gone, strict=True):
        state = entry.state + ", and its test is gone" * is_gone
        lines += [
            "",
            *style.wrap(entry.test or "(outside the tests)"),
            *style.wrap(entry.signature, "  "),
        ]
        lines += style.wrap(f"{state}; until {entry.until}; {entry.owner}: {entry.reason}", "  ")
    show("\n".join(lines))
    return 0


def _suggest(arguments: argparse.Namespace) -> int:
    path = _path(arguments)
    text, owners = editing.current_text(str(path)), CodeOwners(path.parent)
    added, removed = suggest(
        flaky_in(arguments.db, path_in_repository(str(path.resolve().parent), os.environ)),
        file.parse(text, ""),
        lambda test: owners.of(test or "") or _NOBODY,
    )
    top = next((one for one in path.resolve().parents if (one / ".git").exists()), Path.cwd())
    name = Path(relative(path, top)).as_posix()
    sides = (f"a/{name}" if path.exists() else "/dev/null", f"b/{name}")
    old, new = (
        one.splitlines(keepends=True) for one in (text, editing.edited(text, added, removed))
    )
    lines = difflib.unified_diff(old, new, *sides) if added or removed else ()
    patch = "".join(one + "\n\\ No newline at end of file\n" * (one[-1] != "\n") for one in lines)
    if arguments.json:
        show_json({"entries": added, "removals": removed, "patch": patch})
    elif patch:
        print(patch, end="")
    else:
        tell("The history suggests no change.")
    return 0
