"""`teardown-sentinel history`: fills the history, and asks it what is flaky or keeps failing."""

from __future__ import annotations

import argparse
import shutil
import tempfile
import time
from pathlib import Path

from ..finish.attempts import stored_report
from ..history import flakiness, ingest, page, priorities, text, timeline
from ..history.alerts import find_alerts, on_branch
from ..history.store import AddedCounts, Store, id_of, open_store
from ..history.triage import triage
from ..model.errors import InputError
from ..model.history import HistoryRun
from ..model.nodeids import junit_names, without_group
from ..model.structs import fields_of
from ..model.text import count_of
from ..model.times import parse_time
from ..readers.codeowners import CodeOwners
from ..render.style import one_line
from ..system import files
from .arguments import BAD_INPUT, Commands, Handler, add_command, add_database, add_group, at_least
from .console import CommandResult, Console

_DEFAULT_BRANCH_HELP = "default: main, master, or else the busiest"
_MARKDOWN_HELP = "print Markdown, ready to post"
_SECONDS_PER_DAY = 86_400


def register(commands: Commands) -> None:
    """Declare the command, its subcommands and their arguments."""
    summary = "what is flaky, what keeps failing, and whether a failure is yours"
    group = add_group(
        commands,
        "history",
        summary=summary,
        description=f"Says {summary}.",
        examples=["history ingest sentinel-reports", "history flaky"],
    )
    _register_ingest(group)
    _register_flaky(group)
    _register_show(group)
    _register_alerts(group)
    _register_triage(group)
    _register_html(group)
    _register_prune(group)


def _add_subcommand(
    group: Commands, name: str, handle: Handler, *, summary: str, example: str
) -> argparse.ArgumentParser:
    parser = add_command(group, name, handle, summary, example)
    add_database(parser)
    return parser


def _warn_of_unknown_branch(branch: str | None, runs: list[HistoryRun], console: Console) -> None:
    """Warn if no run is on the branch, since a misspelt one would look like a healthy one."""
    if branch and runs and all(run.branch != branch for run in runs):
        console.warn(f"the history has no run on branch {branch}.")


def _register_ingest(group: Commands) -> None:
    parser = _add_subcommand(
        group,
        "ingest",
        _handle_ingest,
        summary="add reports, JUnit files and job records",
        example="history ingest artifacts/",
    )
    parser.add_argument("paths", metavar="PATH", nargs="+", type=Path, help="files or folders")
    for name in ("commit", "branch", "job"):
        parser.add_argument(
            f"--{name}", help=f"the {name} of these runs, in place of what the files say"
        )
    parser.add_argument(
        "--time", type=_point_in_time, help="when they ran: ISO 8601, or seconds since 1970"
    )


def _point_in_time(value: str) -> float:
    seconds = parse_time(value)
    if seconds is None:
        message = f"expected a time such as 2026-01-31T12:00:00Z, got {value!r}"
        raise argparse.ArgumentTypeError(message)
    return seconds


def _handle_ingest(arguments: argparse.Namespace, console: Console) -> CommandResult:
    """Add every file that can be read. If any cannot, say so and exit as for bad input."""
    given = ingest.RunOverrides(arguments.commit, arguments.branch, arguments.job, arguments.time)
    paths = ingest.files_of(arguments.paths)
    added = AddedCounts()
    problems = []
    used_any = False
    with open_store(arguments.db, create=True) as store:
        for number, path in enumerate(paths, start=1):
            try:
                runs, remark = _read_for_ingest(path, given, store, added)
            except InputError as error:
                # A folder of artifacts holds all sorts of files, but a named one was meant.
                if isinstance(error, ingest.UnrelatedFile) and path not in arguments.paths:
                    continue
                problems.append(f"{path}: {error}")
                console.error(f"skipped {path}: {error}")
                continue
            store.add(runs, added)
            used_any = True
            if remark:
                console.warn(f"{path}: {remark}.")
            console.progress(f"{number:,} of {len(paths):,} files ...")
    if not used_any and not problems:
        raise InputError("found no report, JUnit file or job record there")
    return CommandResult(
        data={**fields_of(added), "skipped": problems},
        text=f"Added {count_of(added.runs, 'run')}, {count_of(added.jobs, 'job record')} "
        f"and {count_of(added.tests, 'test result')}.",
        status=BAD_INPUT if problems else 0,
    )


def _read_for_ingest(
    path: Path, given: ingest.RunOverrides, store: Store, added: AddedCounts
) -> tuple[list[HistoryRun], str | None]:
    """Return a file's runs, and any remark on it. Another history is merged in at once instead."""
    if not ingest.is_database(path):
        return ingest.read_runs(path, given, stored_report)
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copy(path, folder)  # opening it may migrate it
        with open_store(copy) as other:
            store.add_store(other, added)
    return [], None


def _register_flaky(group: Commands) -> None:
    parser = _add_subcommand(
        group,
        "flaky",
        _handle_flaky,
        summary="rank flaky tests and teardown failures",
        example="history flaky --branch main",
    )
    parser.add_argument("--branch", help="only this branch (default: all)")
    parser.add_argument(
        "--limit",
        metavar="N",
        type=at_least(1),
        default=20,
        help="of each kind, in text (default: 20)",
    )


def _handle_flaky(arguments: argparse.Namespace, console: Console) -> CommandResult:
    """Rank what has failed, the worst first."""
    with open_store(arguments.db) as store, store.transaction():
        runs = store.runs()
        _warn_of_unknown_branch(arguments.branch, runs, console)
        if arguments.branch is not None:
            runs = [run for run in runs if run.branch == arguments.branch]
        ranked = flakiness.rank(timeline.in_order(runs), store.test_sets())
    return CommandResult(data=ranked, text=text.flaky(ranked, console.style, arguments.limit))


def _register_show(group: Commands) -> None:
    parser = _add_subcommand(
        group,
        "show",
        _handle_show,
        summary="tell one test's story",
        example="history show tests/test_a.py::test_b",
    )
    parser.add_argument("nodeid", metavar="NODEID", help="or a teardown failure's signature")


def _handle_show(arguments: argparse.Namespace, console: Console) -> CommandResult:
    """Tell all that is known of one test or teardown failure."""
    # A test that came from a JUnit file is stored under its name there.
    nodeid = without_group(arguments.nodeid)
    names = {nodeid, ".".join(junit_names(nodeid))}
    with open_store(arguments.db) as store, store.transaction():
        runs = timeline.in_order(store.runs())
        ranked = flakiness.rank(runs, store.test_sets())
        all_stories = priorities.stories(ranked, runs, CodeOwners(Path()).from_top)
        stories = [story for story in all_stories if names & {story.record.key, story.name}]
        if not stories and not _has_ever_run(names, store):
            raise InputError(f"the history has no test {arguments.nodeid}")
    lines = []
    for story in stories:
        lines.append(one_line(story.name))
        lines += [f"  {one_line(line)}" for line in text.story(story)]
    return CommandResult(
        data={"tests": [_story_data(story) for story in stories]},
        text="\n".join(lines) or "It has never failed.",
    )


def _has_ever_run(names: set[str], store: Store) -> bool:
    ids = {id_of(name) for name in names}
    return any(not ids.isdisjoint(tests) for _, tests in store.test_sets())


def _story_data(story: priorities.Story) -> dict[str, object]:
    """Return a story's record as `history flaky --json` has it, with the story's details added."""
    data = fields_of(story.record)
    for name, value in fields_of(story).items():
        if name not in ("record", "name", "together"):
            data[name] = value
    return data


def _register_alerts(group: Commands) -> None:
    parser = _add_subcommand(
        group,
        "alerts",
        _handle_alerts,
        summary="list the jobs that keep failing",
        example="history alerts --since 4c87c8e --markdown",
    )
    parser.add_argument("--branch", help=_DEFAULT_BRANCH_HELP)
    parser.add_argument(
        "--window",
        metavar="N",
        type=at_least(1),
        default=50,
        help="commits to look at (default: 50)",
    )
    parser.add_argument("--since", metavar="SHA", help="also say what changed after this commit")
    parser.add_argument("--markdown", action="store_true", help=_MARKDOWN_HELP)


def _handle_alerts(arguments: argparse.Namespace, console: Console) -> CommandResult:
    """List the jobs that keep failing on one branch."""
    with open_store(arguments.db) as store, store.transaction():
        runs = store.runs()
    _warn_of_unknown_branch(arguments.branch, runs, console)
    alerts = find_alerts(runs, arguments.branch, arguments.window, arguments.since)
    if arguments.markdown:
        return CommandResult(data=alerts, text=text.alerts_markdown(alerts), is_document=True)
    return CommandResult(data=alerts, text=text.alerts_text(alerts, console.style))


def _register_triage(group: Commands) -> None:
    parser = _add_subcommand(
        group,
        "triage",
        _handle_triage,
        summary="say whether each failure on a commit is its doing",
        example="history triage --commit 4c87c8e",
    )
    parser.add_argument("--commit", metavar="SHA", required=True)
    parser.add_argument("--markdown", action="store_true", help=_MARKDOWN_HELP)
    parser.add_argument(
        "--base", metavar="SHA", help="its merge base (default: the trunk's last commit before it)"
    )


def _handle_triage(arguments: argparse.Namespace, console: Console) -> CommandResult:
    """Say for each failure on a commit whether that commit caused it."""
    with open_store(arguments.db) as store, store.transaction():
        result = triage(store.runs(), arguments.commit, arguments.base, store.ran)
    if arguments.markdown:
        return CommandResult(data=result, text=text.triage_markdown(result), is_document=True)
    return CommandResult(data=result, text=text.triage(result, console.style))


def _register_html(group: Commands) -> None:
    parser = _add_subcommand(
        group,
        "html",
        _handle_html,
        summary="write the history as one page",
        example="history html -o history.html",
    )
    parser.add_argument("-o", "--output", metavar="FILE", type=Path, required=True)
    parser.add_argument("--branch", help=f"of the grid and the alerts ({_DEFAULT_BRANCH_HELP})")
    parser.add_argument(
        "--window", metavar="N", type=at_least(1), default=50, help="commits to show (default: 50)"
    )


def _handle_html(arguments: argparse.Namespace, console: Console) -> CommandResult:
    """Write the page: what is flaky on any branch, and one branch's latest commits and alerts."""
    with open_store(arguments.db) as store, store.transaction():
        runs = timeline.in_order(store.runs())
        _warn_of_unknown_branch(arguments.branch, runs, console)
        ranked = flakiness.rank(runs, store.test_sets())
    stories = priorities.stories(ranked, runs, CodeOwners(Path()).from_top)
    alerts = find_alerts(runs, arguments.branch, arguments.window, None)
    _, branch_runs = on_branch(runs, arguments.branch)
    commits = timeline.commits_of(branch_runs)[-arguments.window :]
    shown = set(commits)
    grid = timeline.grid(run for run in branch_runs if run.commit in shown)
    files.write_atomically(arguments.output, page.render(grid, commits, alerts, stories))
    output = str(arguments.output)
    return CommandResult(data={"output": output}, text=f"Wrote {one_line(output)}.")


def _register_prune(group: Commands) -> None:
    parser = _add_subcommand(
        group,
        "prune",
        _handle_prune,
        summary="delete old runs",
        example="history prune --keep-days 90",
    )
    parser.add_argument(
        "--keep-days", metavar="N", type=at_least(0), required=True, help="delete what is older"
    )


def _handle_prune(arguments: argparse.Namespace, console: Console) -> CommandResult:
    """Delete the runs that are older than so many days."""
    with open_store(arguments.db) as store:
        deleted = store.prune(time.time() - arguments.keep_days * _SECONDS_PER_DAY)
    return CommandResult(data={"deleted": deleted}, text=f"Deleted {count_of(deleted, 'run')}.")
