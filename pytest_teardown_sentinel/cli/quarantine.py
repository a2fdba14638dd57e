"""`teardown-sentinel quarantine`: adds, lists, removes and suggests the file's entries."""

from __future__ import annotations

import argparse
import datetime
import os
import posixpath
from pathlib import Path

from ..finish.latest import default_folder, worst_report
from ..history.project import flaky_in
from ..history.suggestions import suggest
from ..model import layout
from ..model.attempt import QuarantineEntry
from ..model.errors import InputError
from ..model.paths import relative
from ..model.structs import fields_of
from ..model.text import count_of
from ..quarantine import editing, file, location, signatures
from ..quarantine.gone import SourceIndex
from ..readers.codeowners import CodeOwners
from ..render.style import Style
from ..system.builds import path_in_repository
from .arguments import Commands, Handler, add_command, add_database, add_group
from .console import CommandResult, Console

#: The owner of a suggested entry for which CODEOWNERS names none.
_NOBODY = "nobody yet"


def register(commands: Commands) -> None:
    """Declare the command, its subcommands and their arguments."""
    summary = "keep a known failure from failing the run, until a date"
    group = add_group(
        commands, "quarantine", summary=summary, description=summary, examples=["quarantine list"]
    )

    parser = _add_subcommand(
        group,
        "add",
        _handle_add,
        summary="tolerate a failure of the latest run",
        example="quarantine add test_a.py::test_b --until 2030-01-31 --reason races",
    )
    parser.add_argument(
        "nodeid",
        metavar="NODEID",
        nargs="?",
        help="the test (default: the run's crash, hang or leak at exit)",
    )
    parser.add_argument("--owner", help="who must fix it (default: from CODEOWNERS)")
    parser.add_argument(
        "--until",
        metavar="DATE",
        type=_date,
        required=True,
        help="the last day on which to tolerate it, such as 2030-01-31",
    )
    parser.add_argument("--reason", metavar="TEXT", required=True)
    parser.add_argument(
        "--any-stack",
        action="store_true",
        help="tolerate any crash at exit, for one whose stack varies",
    )
    parser.add_argument(
        "--reports",
        metavar="DIR",
        type=Path,
        help="the report folder (default: the nearest sentinel-reports)",
    )

    _add_subcommand(
        group, "list", _handle_list, summary="show what is in quarantine", example="quarantine list"
    )

    parser = _add_subcommand(
        group,
        "remove",
        _handle_remove,
        summary="take a test out of quarantine",
        example="quarantine remove test_a.py::test_b",
    )
    parser.add_argument(
        "nodeid",
        metavar="NODEID",
        help="the test, or for a crash at exit its signature as `list` shows it",
    )

    parser = _add_subcommand(
        group,
        "suggest",
        _handle_suggest,
        summary="print a patch that adds flaky tests and removes fixed ones, from the history",
        example="quarantine suggest --db history.db",
    )
    add_database(parser)


def _add_subcommand(
    group: Commands, name: str, handle: Handler, *, summary: str, example: str
) -> argparse.ArgumentParser:
    parser = add_command(group, name, handle, summary, example)
    parser.add_argument(
        "--file",
        type=Path,
        help=f"the quarantine file (default: the rootdir's {layout.QUARANTINE})",
    )
    return parser


def _date(text: str) -> datetime.date:
    try:
        return datetime.date.fromisoformat(text)
    except ValueError:
        message = f"expected a date such as 2030-01-31, got {text!r}"
        raise argparse.ArgumentTypeError(message) from None


def _quarantine_path(arguments: argparse.Namespace, recorded_rootdir: str | None = None) -> Path:
    """Return the quarantine file to work on, which need not exist yet."""
    if arguments.file:
        return Path(arguments.file)
    rootdir = location.guess_rootdir(default_folder(), recorded_rootdir)
    return Path(location.default_path(rootdir))


def _rootdir_of(path: Path) -> Path:
    """Return the folder from which a quarantine file's node ids count.

    A file of the usual name lies in its rootdir. One that the user has named may lie anywhere.
    """
    if path.name == layout.QUARANTINE:
        return path.parent
    return location.guess_rootdir(default_folder())


def _as_pytest_writes_it(given: str, path: Path) -> str:
    """Return the node id for a test as a shell completes it, such as `.\\tests\\test_a.py::test_b`.

    `path` is the quarantine file's. The test's file counts from the rootdir, or else from here.
    """
    test_file, separator, names = given.partition("::")
    test_file = posixpath.normpath(test_file.replace("\\", "/"))
    rootdir = _rootdir_of(path).resolve()
    is_from_rootdir = not os.path.isabs(test_file) and os.path.exists(rootdir / test_file)
    if not is_from_rootdir and os.path.exists(test_file):
        whole = Path(test_file).resolve()
        if whole.is_relative_to(rootdir):
            test_file = whole.relative_to(rootdir).as_posix()
    return test_file + separator + names


def _handle_add(arguments: argparse.Namespace, console: Console) -> CommandResult:
    """Enter a test's failures in the latest run, or else that run's faults at exit."""
    report = worst_report(arguments.reports or default_folder())
    path = _quarantine_path(arguments, report.rootdir)
    nodeid = None
    if arguments.nodeid is None:
        found = signatures.of_faults_at_exit(report, any_stack=arguments.any_stack)
        owned_file = signatures.culprits_file(report)
    else:
        nodeid = _as_pytest_writes_it(arguments.nodeid, path)
        found = signatures.of_test(report, nodeid)
        owned_file = nodeid
    owner = arguments.owner or CodeOwners(_rootdir_of(path)).of(owned_file)
    if not owner:
        raise InputError("CODEOWNERS names nobody for it, so give --owner")
    if arguments.until < file.today():
        raise InputError(f"--until {arguments.until} has passed")
    entries = [
        QuarantineEntry(
            test=nodeid,
            signature=signature,
            owner=owner,
            until=arguments.until.isoformat(),
            reason=arguments.reason,
        )
        for signature in found
    ]
    stored = editing.add(str(path), entries)
    return _listing("Entered in", path, stored, console.style)


def _handle_list(arguments: argparse.Namespace, console: Console) -> CommandResult:
    """Show all entries. A missing file is an error only if the user has named it."""
    path = _quarantine_path(arguments)
    entries = []
    if arguments.file or path.exists():
        entries = file.load(str(path))
    return _listing("In", path, entries, console.style)


def _handle_remove(arguments: argparse.Namespace, console: Console) -> CommandResult:
    """Take out a test's entries, or the one that has no test and this signature."""
    path = _quarantine_path(arguments)
    entries = file.load(str(path))
    names = (arguments.nodeid, _as_pytest_writes_it(arguments.nodeid, path))
    removed = [entry for entry in entries if (entry.test or entry.signature) in names]
    if not removed:
        raise InputError(f"{relative(path)} has no entry for {arguments.nodeid}")
    editing.remove(str(path), removed)
    return _listing("Removed from", path, removed, console.style)


def _handle_suggest(arguments: argparse.Namespace, console: Console) -> CommandResult:
    """Show the changes that the history calls for, as a patch."""
    path = _quarantine_path(arguments)
    entries = file.load(str(path)) if path.exists() else []
    rootdir = _rootdir_of(path)
    owners = CodeOwners(rootdir)
    project = path_in_repository(str(rootdir.resolve()), os.environ)

    def owner_of(test: str | None) -> str:
        return owners.of(test or "") or _NOBODY

    added, removed = suggest(flaky_in(arguments.db, project), entries, owner_of)
    patch = editing.patch(path, added, removed)
    data = {"entries": added, "removals": removed, "patch": patch}
    if not patch:
        return CommandResult(data=data, remark="The history suggests no change.")
    return CommandResult(data=data, text=patch, is_document=True)


def _listing(verb: str, path: Path, entries: list[QuarantineEntry], style: Style) -> CommandResult:
    """Return the result that shows some entries of a file, under a line that begins with `verb`."""
    index = SourceIndex(_rootdir_of(path))
    rows = []
    lines = style.wrap(f"{verb} {relative(path)}: {count_of(len(entries), 'entry', 'entries')}")
    for entry in entries:
        is_gone = entry.test is not None and index.lacks(entry.test)
        rows.append({**fields_of(entry), "gone": is_gone})
        lines += ["", *_entry_lines(entry, style, is_gone=is_gone)]
    return CommandResult(data={"file": str(path), "entries": rows}, text="\n".join(lines))


def _entry_lines(entry: QuarantineEntry, style: Style, *, is_gone: bool) -> list[str]:
    state: str = entry.state
    if is_gone:
        state += ", and its test is gone"
    lines = style.wrap(entry.test or "(outside the tests)")
    lines += style.wrap(entry.signature, first="  ")
    lines += style.wrap(f"{state}; until {entry.until}; {entry.owner}: {entry.reason}", first="  ")
    return lines
