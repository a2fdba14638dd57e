"""Journals how pytest was asked to run: its parsed options, selection, gates and JUnit file.

A gate is anything that can fail a run whose tests all pass, such as a coverage threshold. A retry
must not turn a run green before each gate has had its say. The gates here are those that we know
exactly, and `finish_hooks` guesses at others.
"""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Generator
from zlib import crc32

import pytest

from ..journal import events
from ..model.options import UNDOING, WRITING, Option
from ..model.times import PYTESTS_TIMESTAMP
from ..system.secrets import masked_args
from ..system.stored_text import bounded_id
from . import private
from .context import Context

_ACTIVE_OPTIONS = pytest.StashKey[list[str]]()
#: pytest's JUnit file has its suite's attributes within so many characters.
_JUNIT_OPENING = 2_000
#: Matches a value of --tx for local workers with no settings of their own, such as "4*popen".
_PLAIN_WORKER_SPEC = r"(\d+\*)?popen(//id=[^/]*)?"


def remember_active_options(config: pytest.Config) -> list[str]:
    """Return the `dest` of each output, and of the coverage, workers and reruns, that is on.

    The first answer is kept, so a plan calls this before it overrides any of them.
    """
    active = []
    for dest in (*WRITING, *UNDOING):
        if not dest.startswith("sentinel_") and config.getoption(dest, None):
            active.append(dest)
    return config.stash.setdefault(_ACTIVE_OPTIONS, active)


class InvocationRecorder:
    """A plugin that journals the options, selection and gates. Only the main process has one."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._journal = context.journal
        self._is_narrowed = context.probe_config.narrowed or bool(
            context.probe_config.settings.order
        )
        """Something other than the arguments picks the tests."""
        self._gates: list[str] = []
        self._has_finished = False

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        """Journal the options, and the gates that they turn on."""
        config = session.config
        with self._context.shield:
            self._journal.write(describe_arguments(self._context))
            if config.getoption("lf", False) and private.cache_has_failures(config):
                self._is_narrowed = True
            self._gates = _gates_with_limits(config)
            for name in self._gates:
                self._journal.write(events.Policy(name))
            # This gate looks only at green runs, but we can tell what it would say of any other.
            if private.fails_on_rerun_pass(config):
                self._journal.write(events.Policy("flaky", judged=True))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        """Journal what has chosen the tests and their order."""
        self._journal.write(describe_selection(session.config, whole=not self._is_narrowed))
        return (yield)

    def pytest_terminal_summary(self, terminalreporter: object) -> None:
        """Journal what the limit on warnings says. pytest applies that only to a green run."""
        if "warnings" not in self._gates:
            return
        with self._context.shield:
            limit = private.warnings_limit(self._context.config) or 0
            is_over_limit = private.warnings_seen(terminalreporter) > limit
            ran_every_test = not private.stopped_early(terminalreporter)
            hidden_by_failure = is_over_limit and private.session_status(terminalreporter) != 0
            is_decided = ran_every_test or is_over_limit
            event = events.Policy("warnings", judged=is_decided, failed=hidden_by_failure)
            self._journal.write(event)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """Journal that the coverage threshold has had its say, if it has."""
        with self._context.shield:
            if "coverage" in self._gates and private.coverage_was_judged(session.config):
                self._journal.write(events.Policy("coverage", judged=True))
        self._has_finished = True

    @pytest.hookimpl(tryfirst=True)
    def pytest_unconfigure(self, config: pytest.Config) -> None:
        """Journal the timestamp of pytest's JUnit file, by which the history knows that file."""
        with self._context.shield:
            path = private.junit_file(config)
            # An unfinished session has written nothing, and a pipe must be left to its reader.
            if not self._has_finished or path is None or not os.path.isfile(path):
                return
            with open(path, encoding="utf-8", errors="replace") as file:
                opening_tags = file.read(_JUNIT_OPENING)
            if found := re.search(f'timestamp="({PYTESTS_TIMESTAMP})"', opening_tags):
                self._journal.write(events.JunitTime(found[1]))


def describe_arguments(context: Context) -> events.Arguments:
    """Return the event for how pytest has read its command line and its configuration."""
    config = context.config
    options = _masked_options(config)
    configured = _on_by_configuration(config, given={option.dest for option in options})
    if context.probe_config.settings.quarantine != "off":
        configured.append("sentinel_quarantine")
    return events.Arguments(
        options=options,
        distribution=_distribution(config),
        coverage=private.measures_coverage(config),
        configured=configured,
        faulthandler_exits=bool(_optional_ini(config, "faulthandler_exit_on_timeout")),
    )


def describe_selection(config: pytest.Config, *, whole: bool) -> events.SelectionMade:
    """Return the event for what has chosen the tests and their order."""
    paths = [bounded_id(str(path)) for path in config.getoption("file_or_dir", ())]
    seed = config.getoption("randomly_seed", None)
    if type(seed) is not int:  # pytest-randomly has not replaced a word such as "default"
        seed = None
    return events.SelectionMade(paths, seed, whole=whole)


def _gates_with_limits(config: pytest.Config) -> list[str]:
    """Return the names of the gates for which the user has set a limit."""
    gates = []
    if private.coverage_limit(config):  # a threshold of 0 fails nothing
        gates.append("coverage")
    if private.warnings_limit(config) is not None:
        gates.append("warnings")
    return gates


def _masked_options(config: pytest.Config) -> list[Option]:
    """Return the options of the command line, with their secrets masked."""
    args = [str(arg) for arg in config.invocation_params.args]
    parsed = private.parsed_options(config, args)
    # All are masked together, since one word may show that the next is a secret.
    all_words = []
    for _, words in parsed:
        all_words += words
    masked_words = iter(masked_args(all_words))
    options = []
    for dest, words in parsed:
        own_words = itertools.islice(masked_words, len(words))
        options.append(Option(dest, list(own_words)))
    return options


def _on_by_configuration(config: pytest.Config, given: set[str]) -> list[str]:
    """Return the `dest` of each active option that would be on even without the command line.

    One that is also `given` on the command line is left out, since we cannot tell.
    """
    configured = [dest for dest in remember_active_options(config) if dest not in given]
    if "json_report_file" in configured and not config.getoption("json_report", False):
        configured.remove("json_report_file")  # it has a default, even while its plugin is off
    if _optional_ini(config, "log_file") and "log_file" not in configured:
        configured.append("log_file")
    return configured


def _optional_ini(config: pytest.Config, name: str) -> object:
    """Return an ini setting, or None if its plugin is off or too old to have it."""
    try:
        return config.getini(name)
    except ValueError:
        return None


def _distribution(config: pytest.Config) -> str:
    """Return a text that is equal for two runs if their tests have the same kinds of worker.

    It is "" for a serial run, and "xdist" if it does not matter which worker gets a test.
    """
    if not private.has_xdist_workers(config):
        return ""
    mode = config.getoption("dist")
    specs = [str(spec) for spec in config.getoption("tx")]
    are_alike = all(re.fullmatch(_PLAIN_WORKER_SPEC, spec) for spec in specs)
    if are_alike and mode != "each":
        return "xdist"
    checksum = crc32(ascii(specs).encode())  # a spec may hold a secret
    return f"{mode}:{checksum:08x}"
