"""teardown-sentinel history"""

from __future__ import annotations

import argparse
import shutil
import tempfile
import time
from pathlib import Path

from ..finish.attempts import stored_report
from ..history import flakiness, ingest, page, priorities, text, timeline
from ..history.alerts import find_alerts, on_branch
from ..history.store import Added, Store, id_of, open_store
from ..history.triage import triage
from ..model.errors import InputError
from ..model.history import HistoryRun
from ..model.nodeids import junit_names
from ..model.structs import fields_of
from ..model.text import count_of
from ..model.times import parse_time
from ..readers.codeowners import CodeOwners
from ..render.style import defuse, one_line
from ..system import files
from ..system.output import say, warn
from .common import (
    Commands,
    Handler,
    add_command,
    add_database,
    at_least,
    show,
    show_json,
    style_for,
)

_BRANCH = "default: main, master, or else the busiest"


def register(commands: Commands) -> None:
    summary = "what is flaky, what keeps failing, and whether a failure is yours"
    example = "example:\n  teardown-sentinel history ingest sentinel-reports\n"
    example += "  teardown-sentinel history flaky"
    parser = commands.add_parser(
        "history", help=summary, description=f"Says {summary}.", epilog=example
    )
    subcommands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(handle: Handler, summary: str, example: str) -> argparse.ArgumentParser:
        parser = add_command(subcommands, example.split()[0], handle, summary, f"history {example}")
        add_database(parser)
        return parser

    add = command(
        _ingest, "add reports, JUnit files and job records", "ingest artifacts/"
    ).add_argument
    add("paths", metavar="PATH", nargs="+", type=Path, help="files or folders")
    for name in ("commit", "branch", "job"):
        add(f"--{name}", help=f"the {name} of these runs, in place of what the files say")
    add("--time", type=_time, help="when they ran: ISO 8601, or seconds since 1970")

    add = command(
        _flaky, "rank flaky tests and teardown failures", "flaky --branch main"
    ).add_argument
    add("--branch", help="only this branch (default: all)")
    add(
        "--limit",
        metavar="N",
        type=at_least(1),
        default=20,
        help="of each kind, in text (default: 20)",
    )

    add = command(_show, "tell one test's story", "show tests/test_a.py::test_b").add_argument
    add("nodeid", metavar="NODEID", help="or a teardown failure's signature")
    add = command(
        _alerts, "list the jobs that keep failing", "alerts --since 4c87c8e --markdown"
    ).add_argument
    add("--branch", help=_BRANCH)
    add(
        "--window",
        metavar="N",
        type=at_least(1),
        default=50,
        help="commits to look at (default: 50)",
    )
    add("--since", metavar="SHA", help="also say what changed after this commit")
    add("--markdown", action="store_true", help="print Markdown, ready to post")

    add = command(
        _triage, "say whether each failure on a commit is its doing", "triage --commit 4c87c8e"
    ).add_argument
    add("--commit", metavar="SHA", required=True)
    add("--markdown", action="store_true", help="print Markdown, ready to post")
    add("--base", metavar="SHA", help="its merge base (default: the trunk's last commit before it)")

    add = command(_html, "write the history as one page", "html -o history.html").add_argument
    add("-o", "--output", metavar="FILE", type=Path, required=True)
    add("--branch", help=f"of the grid and the alerts ({_BRANCH})")
    add("--window", metavar="N", type=at_least(1), default=50, help="commits to show (default: 50)")

    add = command(_prune, "delete old runs", "prune --keep-days 90").add_argument
    add("--keep-days", metavar="N", type=at_least(0), required=True, help="delete what is older")


def _time(text: str) -> float:
    if (seconds := parse_time(text)) is None:
        raise argparse.ArgumentTypeError(
            f"expected a time such as 2026-01-31T12:00:00Z, got {text!r}"
        )
    return seconds


def _ingest(arguments: argparse.Namespace) -> int:
    given = ingest.Given(arguments.commit, arguments.branch, arguments.job, arguments.time)
    named: list[Path] = arguments.paths
    paths = ingest.files_of(named)
    added, problems, used, told = Added(), [], 0, time.monotonic()
    with open_store(arguments.db, create=True) as store:
        for number, path in enumerate(paths, 1):
            try:
                runs, remark = _read(path, given, store, added)
            except InputError as error:
                if path in named or not isinstance(error, ingest.UnrelatedFile):
                    problems.append(f"{path}: {error}")
                    say(
                        defuse(one_line(f"teardown-sentinel: error: skipped {problems[-1]}")),
                        error=True,
                    )
                continue
            store.add(runs, added)
            used += 1
            if remark:
                warn(one_line(f"{path}: {remark}."))
            if time.monotonic() > told + 2:
                told = time.monotonic()
                say(f"{number:,} of {len(paths):,} files ...", error=True)
    if not used and not problems:
        raise InputError("found no report, JUnit file or job record there")
    if arguments.json:
        show_json({**fields_of(added), "skipped": problems})
    else:
        runs_and_jobs = f"{count_of(added.runs, 'run')}, {count_of(added.jobs, 'job record')}"
        show(f"Added {runs_and_jobs} and {count_of(added.tests, 'test result')}.")
    return 2 if problems else 0


def _read(
    path: Path, given: ingest.Given, store: Store, added: Added
) -> tuple[list[HistoryRun], str | None]:
    if not ingest.is_database(path):
        return ingest.read_runs(path, given, stored_report)
    # A copy, since opening it may migrate it.
    with tempfile.TemporaryDirectory() as folder, open_store(shutil.copy(path, folder)) as other:
        store.add_store(other, added)
    return [], None


def _show(arguments: argparse.Namespace) -> int:
    keys = {arguments.nodeid, ".".join(junit_names(arguments.nodeid))}
    with open_store(arguments.db) as store, store.transaction():
        runs = timeline.in_order(store.runs())
        ranked = flakiness.rank(runs, store.test_sets())
        stories = priorities.stories(ranked, runs, CodeOwners(Path()).from_top)
        stories = [one for one in stories if one.record.key in keys or one.name in keys]
        ids = set(map(id_of, keys))
        if not stories and all(ids.isdisjoint(tests) for _, tests in store.test_sets()):
            raise InputError(f"the history has no test {arguments.nodeid}")
    if arguments.json:
        show_json({"tests": [fields_of(one.record) | _details(one) for one in stories]})
        return 0
    lines = [line for one in stories for line in (one.name, *(f"  {t}" for t in text.story(one)))]
    show(defuse("\n".join(map(one_line, lines))) or "It has never failed.")
    return 0


def _details(story: priorities.Story) -> dict[str, object]:
    return {k: v for k, v in fields_of(story).items() if k not in ("record", "name", "together")}


def _runs(arguments: argparse.Namespace) -> list[HistoryRun]:
    with open_store(arguments.db) as store, store.transaction():
        return _checked(store.runs(), getattr(arguments, "branch", None))


def _checked(runs: list[HistoryRun], branch: str | None) -> list[HistoryRun]:
    if branch and runs and all(run.branch != branch for run in runs):
        warn(one_line(f"the history has no run on branch {branch}."))
    return runs


def _flaky(arguments: argparse.Namespace) -> int:
    with open_store(arguments.db) as store, store.transaction():
        runs = [
            run
            for run in _checked(store.runs(), arguments.branch)
            if arguments.branch in (None, run.branch)
        ]
        result = flakiness.rank(timeline.in_order(runs), store.test_sets())
    if arguments.json:
        show_json(result)
    else:
        show(text.flaky(result, style_for(arguments), arguments.limit))
    return 0


def _alerts(arguments: argparse.Namespace) -> int:
    alerts = find_alerts(_runs(arguments), arguments.branch, arguments.window, arguments.since)
    if arguments.json:
        show_json(alerts)
    elif arguments.markdown:
        show(text.alerts_markdown(alerts))
    else:
        show(text.alerts_text(alerts, style_for(arguments)))
    return 0


def _triage(arguments: argparse.Namespace) -> int:
    with open_store(arguments.db) as store, store.transaction():
        result = triage(store.runs(), arguments.commit, arguments.base, store.ran)
    if arguments.json:
        show_json(result)
    elif arguments.markdown:
        show(text.triage_markdown(result))
    else:
        show(text.triage(result, style_for(arguments)))
    return 0


def _html(arguments: argparse.Namespace) -> int:
    with open_store(arguments.db) as store, store.transaction():
        runs = _checked(store.runs(), arguments.branch)
        flaky = flakiness.rank(runs := timeline.in_order(runs), store.test_sets())
    stories = priorities.stories(flaky, runs, CodeOwners(Path()).from_top)
    alerts = find_alerts(runs, arguments.branch, arguments.window, None)
    _, runs = on_branch(runs, arguments.branch)
    commits = timeline.commits_of(runs)[-arguments.window :]
    shown = set(commits)
    grid = timeline.grid(run for run in runs if run.commit in shown)
    files.write_atomically(arguments.output, page.render(grid, commits, alerts, stories))
    if arguments.json:
        show_json({"output": str(arguments.output)})
    else:
        show(one_line(f"Wrote {arguments.output}."))
    return 0


def _prune(arguments: argparse.Namespace) -> int:
    with open_store(arguments.db) as store:
        deleted = store.prune(time.time() - arguments.keep_days * 86_400)
    if arguments.json:
        show_json({"deleted": deleted})
    else:
        show(f"Deleted {count_of(deleted, 'run')}.")
    return 0
