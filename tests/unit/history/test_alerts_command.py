"""Which CI jobs `history alerts` reports, and how often it changes its mind."""

import itertools
import random

import pytest
from history_records import START, job, jobs, report

from pytest_teardown_sentinel.history.job_states import state_of
from pytest_teardown_sentinel.history.store import open_store

pytest_plugins = ["history_fixtures"]


def failing_since(alerts):
    return {failing["job"]: failing["since_commit"] for failing in alerts["failing"]}


def resharded_job():
    """Return a job whose first shard fails from c4 on, and which gains a third shard at c8."""
    records = []
    for commit in range(12):
        shards = 3 if commit >= 8 else 2
        for shard in range(1, shards + 1):
            name = f"test (gpu, {shard}, {shards}, runner.{commit})"
            outcome = "F" if shard == 1 and commit >= 4 else "."
            records.append(job(name, commit, outcome, line="other"))
    return records


@pytest.fixture
def busy_history(history):
    history.add(
        *jobs("broke", "........FcpF"),
        *jobs("broke too", "........FFFs"),
        *jobs("once", "...........F"),
        *jobs("mended", "....FFFF...."),
        *jobs("removed", "..FFFFF     "),
        *jobs("flaps", ".F.FF.F.FF.F"),
        *jobs("nightly", "F   F       ", line="late"),
        *resharded_job(),
        job("broke", 1, ".", time=START + 99_999, run_attempt=2),  # a late rerun of an old commit
        job("mended", 12, "F", head_branch="topic"),
    )
    return history


def test_jobs_that_keep_failing(busy_history):
    alerts = busy_history.ask("alerts", "--since", "c6")
    assert failing_since(alerts) == {
        "broke": "c8",
        "broke too": "c8",
        "nightly": None,  # it was failing when the history began
        "test (gpu)": "c4",
    }
    assert [group["jobs"] for group in alerts["groups"]] == [["broke", "broke too"]]


def test_what_has_changed_since_a_commit(busy_history):
    alerts = busy_history.ask("alerts", "--since", "c6")
    assert alerts["started"] == ["broke", "broke too"]
    assert alerts["stopped"] == ["mended"]
    assert alerts["gone"] == ["removed"]
    (flapping,) = alerts["flapping"]
    assert flapping["job"] == "flaps"
    assert not flapping["new"]


def test_an_unknown_commit_is_refused(busy_history):
    result = busy_history.run("alerts", "--since", "c99")
    assert result.status == 2
    assert "c99" in result.err


def test_only_a_job_that_failed_when_last_seen_is_gone(history):
    history.add(*jobs("lint", "." * 14), *jobs("mended", ".F.F..."), *jobs("red", "....FFF"))
    assert history.ask("alerts")["gone"] == ["red"]


def test_a_time_limit_is_a_failure_and_an_early_cancellation_is_not(history):
    def timed_job(name, commit, outcome, minutes):
        return job(name, commit, outcome, started_at=START, completed_at=START + 60 * minutes)

    for commit in (0, 1):
        history.add(timed_job("slow", commit, ".", minutes=10))
        history.add(timed_job("superseded", commit, ".", minutes=10))
    for commit in (2, 3):
        history.add(timed_job("slow", commit, "c", minutes=30))
        history.add(timed_job("superseded", commit, "c", minutes=7))
    assert failing_since(history.ask("alerts")) == {"slow": "c2"}


def leg_report(commit, leg, verdict):
    """Return the report of one leg of the matrix job "legs", which does not say which leg it is."""
    return {
        "schema_version": 1,
        "run_id": f"{commit}{leg}",
        "verdict": verdict,
        "build": {"commit": f"c{commit}", "job": "legs", "run": str(commit), "attempt": 1},
        "attempts": [{"verdict": verdict, "started": str(START + commit * 100 + leg)}],
    }


def test_a_matrix_leg_is_no_rerun_and_a_skipped_shard_clears_nothing(history):
    for commit in (0, 1):
        history.add(leg_report(commit, 0, "aborted"))
        history.add(leg_report(commit, 1, "passed"))
    history.add(
        *jobs("a (1, 2)", "FFs"),
        *jobs("a (2, 2)", "..."),
        job("CI / legs (x)", 0, "F", line=None),
    )
    assert list(failing_since(history.ask("alerts"))) == ["a", "legs"]
    assert {name for name, _ in history.triage("c0")} == {"a", "legs"}


def count_changes(states):
    return sum(before != after for before, after in itertools.pairwise(states))


def test_a_flapping_job_makes_far_fewer_notices_than_two_failures_in_a_row_would():
    chance = random.Random(1)
    our_notices = 0
    simple_notices = 0
    for _ in range(10):
        failed = [chance.random() < 0.4 for _ in range(200)]
        our_states = []
        for end in range(1, len(failed) + 1):
            window = failed[:end][-50:]
            our_states.append(state_of([(has_failed, False) for has_failed in window]).name)
        our_notices += count_changes(our_states)
        simple_notices += count_changes(all(pair) for pair in itertools.pairwise(failed))
    assert our_notices * 5 <= simple_notices


def test_a_break_from_before_the_window_keeps_its_commit(history):
    history.add(*jobs("a", "..FFFFFFFF"))
    (failing,) = history.ask("alerts", "--window=5")["failing"]
    assert failing["since_commit"] == "c2"
    assert failing["commits"] == 8


def test_a_commit_without_an_outcome_may_be_the_one_to_blame(history):
    history.add(*jobs("a", "..cFF"))
    assert failing_since(history.ask("alerts")) == {"a": None}
    assert "since a commit after c1, up to c3" in " ".join(history.text("alerts").split())


def test_an_alert_names_the_failure_that_stays_and_its_own_commit(history):
    history.add(
        *[report(commit, failed=failed) for commit, failed in enumerate(["", "a", "c", "ac"])]
    )
    (failing,) = history.ask("alerts")["failing"]
    assert failing["signature"] == "t.py::c"
    assert failing["since_commit"] == "c2"
    assert failing["commits"] == 3


def test_a_failure_that_another_has_hidden_is_not_blamed_on_the_commit_that_shows_it(history):
    history.add(report(0), report(1, failed="a", skipped="c"))
    history.add(report(2, failed="c"), report(3, failed="c"))
    (failing,) = history.ask("alerts")["failing"]
    assert failing["since_commit"] is None
    assert failing["last_passed_commit"] == "c0"


def test_one_red_commit_and_a_recovery_are_listed(history):
    history.add(*jobs("a", "....F"), *jobs("b", ".FF.."))
    alerts = history.ask("alerts")
    assert [red["job"] for red in alerts["red"]] == ["a"]
    assert alerts["recovered"] == [{"job": "b", "commit": "c3", "failed_commits": 2}]
    assert history.text("alerts").startswith("1 job failed last time on main.")


def github_job(name, commit, outcome, seconds=100):
    start = START + commit * 100
    times = {"started_at": start, "completed_at": start + seconds}
    return job(name, commit, outcome, workflow_name="CI", run_id=commit, html_url=name, **times)


@pytest.mark.parametrize("shown_as", ["test", "Unit tests"])
def test_a_job_with_reports_and_records_is_one_alert(history, shown_as):
    for commit in (1, 2):
        history.add(
            report(commit, failed="a", job="test", run=str(commit), python="3.12"),
            github_job(f"{shown_as} (3.12)", commit, "F"),
            github_job(f"{shown_as} (3.13)", commit, "F"),  # before pytest has started
            github_job("lint", commit, "F", seconds=20),
        )
    others = {f"CI / {shown_as} (3.13)", "CI / lint"}
    failing = {alert["job"]: alert for alert in history.ask("alerts")["failing"]}
    assert set(failing) == {"test", *others}
    assert failing["test"]["url"] == f"{shown_as} (3.12)"
    assert {name for name, _ in history.triage("c2")} == {"test", *others}


def test_the_records_speak_for_a_job_that_has_stopped_leaving_reports(history):
    history.add(*[report(commit, failed="a", job="test", run=str(commit)) for commit in (1, 2)])
    history.add(*[github_job("test", commit, "F") for commit in (1, 2, 3)])
    assert list(failing_since(history.ask("alerts"))) == ["CI / test"]


def test_numbered_jobs_are_shards_if_the_user_says_so(history, monkeypatch):
    history.add(*jobs("web (1)", ".F.F"), *jobs("web (2)", "..F."), *jobs("node (2)", "..F."))
    assert history.ask("alerts")["failing"] == []
    assert failing_since(history.ask("alerts", "--shards=web")) == {"web": "c1"}

    monkeypatch.setenv("TEARDOWN_SENTINEL_SHARDS", "api, web")
    with open_store(history.database) as store, store.transaction():
        assert {run.job for run in store.runs()} == {"web", "node (2)"}


def test_a_test_that_breaks_in_a_flapping_job_raises_one_alert(history):
    course = ["", "a", "", "a", "", "c", "c", "c", "c"]
    history.add(*[report(commit, failed=failed) for commit, failed in enumerate(course)])
    alerts = history.ask("alerts", "--since=c4")
    assert failing_since(alerts) == {"tests": "c5"}
    assert alerts["started"] == ["tests"]
    assert alerts["flapping"] == alerts["red"] == []
