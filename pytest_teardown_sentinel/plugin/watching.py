"""Installs the probe in a tested process: pytest's main one, or an xdist worker."""

from __future__ import annotations

import functools
import os
from typing import Any

import pytest

from ..folder.opening import OpenAttempt, move_sidecar
from ..folder.plans import read_plan
from ..journal import events
from ..model import layout
from ..model.attempt import AttemptInfo, Settings
from ..probe.context import Context, ProbeConfig
from ..probe.install import Probe
from ..probe.order import OrderEnforcer
from ..probe.plan import PlanFollower
from ..probe.xdist import probe_config_from
from ..system import files
from ..system.private_folder import shared_secrets_path
from ..system.real import real
from . import switch
from .attempt_info import junit_path
from .imports import plain_imports


def watch(
    config: pytest.Config,
    attempt: OpenAttempt,
    info: AttemptInfo,
    *,
    hosted: bool,
    plan_folder: str | None,
) -> None:
    """Install the probe in pytest's main process, to write into the attempt's folder."""
    switch.note_watching()
    probe_config = ProbeConfig(
        journal=os.path.join(attempt.folder, layout.MAIN + layout.JOURNAL),
        clock=attempt.clock,
        supervisor=attempt.supervisor,
        settings=info.settings,
        role=info.role,
        plan=plan_folder,
        narrowed=plan_folder is not None and read_plan(plan_folder).tests is not None,
        hosted=hosted,
        quarantine=info.quarantine,
        beside=info.supervision == "beside" and attempt.supervisor is not None,
        retry_started=info.started if info.may_be_retry else None,
        secrets_file=shared_secrets_path(attempt.run_id),
    )
    report_in_process = None
    if attempt.supervisor is None or probe_config.beside:
        report_in_process = functools.partial(_report_in_process, attempt)
    context = Probe(config, probe_config, report_in_process=report_in_process).context
    _apply_variations(context, info.settings)
    if info.role not in ("trial", "silent"):
        context.register(_SidecarMover(context, info))


def watch_without_recording(config: pytest.Config, settings: Settings) -> None:
    """Install a probe that writes nowhere, since the leak gate must work even then."""
    switch.note_watching()
    probe_config = ProbeConfig(os.devnull, real.clock(), None, settings)
    Probe(config, probe_config, report_in_process=lambda status, _: status)


def watch_worker(config: pytest.Config, worker_input: dict[str, Any]) -> None:
    """Install the probe in an xdist worker, if its controller is being watched."""
    switch.note_watching()
    probe_config = probe_config_from(worker_input)
    if probe_config is None:
        return
    context = Probe(config, probe_config, in_worker=True).context
    _apply_variations(context, probe_config.settings)
    follow_order(config, probe_config.settings)
    if probe_config.plan and probe_config.narrowed:
        PlanFollower(probe_config.plan, read_plan(probe_config.plan)).follow_in_worker(config)


def follow_order(config: pytest.Config, settings: Settings) -> None:
    """Apply --sentinel-order, if it is given."""
    if settings.order:
        config.pluginmanager.register(
            OrderEnforcer.from_option(settings.order), "teardown_sentinel.listed"
        )


def serve_forks(config: pytest.Config, info: AttemptInfo, plan_folder: str) -> None:
    """Make this pytest a fork server. It has no supervisor, and records nothing."""
    from ..probe import trials  # no ordinary run needs this

    switch.note_watching()
    context = Context(
        config, ProbeConfig(os.devnull, real.clock(), None, info.settings), in_worker=False
    )
    trials.serve_forks(context, info, plan_folder)


def _apply_variations(context: Context, settings: Settings) -> None:
    """Apply each --sentinel-vary."""
    if settings.vary:
        from ..probe import trials  # no ordinary run needs this

        trials.apply_variations(context, settings.vary)


def _report_in_process(
    attempt: OpenAttempt, status: int | None, journal_failure: Exception | None
) -> int | None:
    """Close the attempt as pytest returns, in place of a supervisor."""
    with plain_imports():
        from ..finish.close import close_in_process  # the stage "explaining" begins here

    return close_in_process(attempt, status, journal_failure)


class _SidecarMover:
    """Keeps the sidecar beside pytest's XML, which a conftest or a plugin may move."""

    def __init__(self, context: Context, info: AttemptInfo) -> None:
        self._context = context
        self._info = info

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        path = junit_path(config.getoption("xmlpath", None))
        if path == self._info.junit:
            return
        stamp = files.stamp(path) if path else None
        self._context.journal.write(events.Junit(path, stamp))
        move_sidecar(self._info, path)
