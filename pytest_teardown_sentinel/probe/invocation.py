"""Journals how pytest was asked to run: its parsed options, its selection, and its gates."""

from __future__ import annotations

import re
from collections.abc import Generator
from zlib import crc32

import pytest

from ..journal import events
from ..model.options import UNDOING, WRITING, Option
from ..system.secrets import masked_args
from ..system.stored_text import bounded_id
from . import private
from .context import Context

_active_key = pytest.StashKey[list[str]]()


def remember_active(config: pytest.Config) -> list[str]:
    """The outputs, workers and reruns that are on, before any plan overrides them."""
    active = [
        name
        for name in (*WRITING, *UNDOING)
        if name[:9] != "sentinel_" and config.getoption(name, None)
    ]
    return config.stash.setdefault(_active_key, active)


class Invocation:
    """Only in the main process."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._journal = context.journal
        self._narrowed = context.link.narrowed or bool(context.link.settings.order)
        self._gates: list[str] = []

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        config = session.config
        with self._context.shield:
            arguments = events.Arguments(options := _options(config), _distribution(config))
            arguments.coverage = config.pluginmanager.has_plugin("_cov")
            arguments.configured = _configured(config, {option.dest for option in options})
            if self._context.link.settings.quarantine != "off":
                arguments.configured.append("sentinel_quarantine")
            arguments.faulthandler_exits = bool(_ini(config, "faulthandler_exit_on_timeout"))
            self._journal.write(arguments)
            if config.getoption("lf", False) and hasattr(config, "cache"):
                self._narrowed |= bool(config.cache.get("cache/lastfailed", None))
            limits = {
                "coverage": private.coverage_limit(config) or None,
                "warnings": private.warnings_limit(config),
            }
            self._gates = [name for name, limit in limits.items() if limit is not None]
            for name in self._gates:
                self._journal.write(events.Policy(name))
            # Its gate looks only at green runs, but we can tell what it would say of any other.
            if private.fails_on_rerun_pass(config):
                self._journal.write(events.Policy("flaky", judged=True))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        option = session.config.getoption
        seed = option("randomly_seed", None)
        paths = [bounded_id(str(path)) for path in option("file_or_dir", ())]
        seed = seed if type(seed) is int else None
        self._journal.write(events.Selection(paths, seed, whole=not self._narrowed))
        return (yield)

    def pytest_terminal_summary(self, terminalreporter: object) -> None:
        """pytest counts warnings only in a green run, so in a red one we do."""
        config = self._context.config
        with self._context.shield:
            if "warnings" in self._gates:
                over = private.warnings_seen(terminalreporter) > (
                    private.warnings_limit(config) or 0
                )
                complete = not private.stopped_early(terminalreporter)
                failed = over and private.status_of(terminalreporter) != 0
                self._journal.write(events.Policy("warnings", complete or over, failed))

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        with self._context.shield:
            if "coverage" in self._gates and private.coverage_was_judged(session.config):
                self._journal.write(events.Policy("coverage", judged=True))


def _options(config: pytest.Config) -> list[Option]:
    parsed = private.parsed_options(config, [str(arg) for arg in config.invocation_params.args])
    words = iter(masked_args([word for _, some in parsed for word in some]))
    return [Option(dest, [next(words) for _ in some]) for dest, some in parsed]


def _ini(config: pytest.Config, name: str) -> object:
    try:
        return config.getini(name)
    except ValueError:  # its plugin is off, or older
        return None


def _configured(config: pytest.Config, given: set[str]) -> list[str]:
    """What would be on even without the command line. One that is in both counts as given."""
    active = remember_active(config)
    if not config.getoption("json_report", False):  # its file has a default
        active = [name for name in active if name != "json_report_file"]
    in_ini = ["log_file"] if _ini(config, "log_file") else []
    return list(dict.fromkeys([*(name for name in active if name not in given), *in_ini]))


def _distribution(config: pytest.Config) -> str:
    if not config.pluginmanager.has_plugin("dsession"):
        return ""
    specs = [str(spec) for spec in config.getoption("tx")]
    alike = all(re.fullmatch(r"(\d+\*)?popen(//id=[^/]*)?", spec) for spec in specs)
    if alike and config.getoption("dist") != "each":
        return "xdist"
    return f"{config.getoption('dist')}:{crc32(ascii(specs).encode()):08x}"  # a spec may be secret
