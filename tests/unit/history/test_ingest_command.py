"""What `history ingest` reads, and what it does with bad input."""

import json
import os
from pathlib import Path

import pytest
from formats import SAMPLES, needs_samples
from history_records import job, jobs, junit, report
from in_process import check_command

from pytest_teardown_sentinel.history import schema
from pytest_teardown_sentinel.history.ingest import is_database

pytest_plugins = ["history_fixtures"]


def passing_jobs(count):
    steps = [{"name": "x", "number": 1, "conclusion": "success"}]
    return [job("a", commit, ".", steps=steps) for commit in range(count)]


def jobs_ingested(history, text):
    return history.ask("ingest", history.write(text))["jobs"]


def test_pages_of_the_rest_api_one_after_another(history):
    records = passing_jobs(4)
    first_page = json.dumps({"total_count": 4, "jobs": records[:2]})
    second_page = json.dumps({"total_count": 4, "jobs": records[2:]})
    assert jobs_ingested(history, first_page + second_page) == 4


def test_a_webhook_event(history):
    (record,) = passing_jobs(1)
    event = {"action": "completed", "workflow_job": record}
    assert jobs_ingested(history, json.dumps(event)) == 1


def test_json_lines_from_windows_of_which_one_is_known(history):
    known, new = passing_jobs(2)
    history.add(known)
    text = f"\ufeff{json.dumps(known)}\r\n{json.dumps(new)}"
    assert jobs_ingested(history, text) == 1


def test_the_output_of_gh_run_view(history):
    queued = {"databaseId": 7, "name": "b", "conclusion": "", "startedAt": "0001-01-01T00:00:00Z"}
    assert jobs_ingested(history, json.dumps({"headSha": "c1", "jobs": [queued]})) == 1


def test_a_list_that_is_cut_at_both_ends_gives_its_whole_records(history):
    fragment = json.dumps(passing_jobs(3))[20:-20]
    result = history.run("ingest", history.write(fragment), "--json")
    assert result.status == 0
    assert result.json["jobs"] == 1
    assert "kept 1 whole record" in result.err


def test_a_bad_file_does_not_stop_the_rest(history):
    cut_off = history.write(junit("a", ".")[:-20])
    whole = history.write(junit("a", "."))
    result = history.run("ingest", cut_off, "absent.xml", whole, "--json")
    assert result.status == 2
    assert result.json["tests"] == 1
    assert f"{cut_off}: it is cut off" in result.err
    assert "absent.xml" in result.err


def test_odd_characters_in_a_name_are_only_text(history):
    name = "x'); DROP TABLE sentinel_runs; -- \0 \ud800 %s ? `<b>`"
    history.add(*jobs(name, "FF"))
    (failing,) = history.ask("alerts")["failing"]
    assert failing["job"].startswith("x'); DROP")
    assert "`` x')" in history.text("alerts", "--markdown")


def test_addresses_in_job_records_are_not_kept(history):
    history.add(*jobs("a", "FF", line="by a.b@example.org", authorEmail="c@example.org"))
    alerts = history.text("alerts", "--json")
    assert "by " in alerts
    assert "@example" not in alerts


def test_another_database_is_merged_once_and_left_as_it_was(history, tmp_path):
    other = tmp_path / "other.db"
    its_runs = history.write(json.dumps([report(1, failed="a"), report(2)]))
    check_command(tmp_path, "history", "ingest", its_runs, "--db", other)
    history.add(report(3, failed="a"))

    assert history.ask("ingest", other)["runs"] == 2
    assert history.ask("ingest", other)["runs"] == 0

    (merged,) = history.flaky_tests()
    assert merged["recent"] == "F.F"
    (own,) = check_command(tmp_path, "history", "flaky", "--json", "--db", other).json["tests"]
    assert own["recent"] == "F."


@needs_samples
def test_public_samples(history):
    junit_files = list(SAMPLES.glob("junit/*.xml"))
    assert history.ask("ingest", SAMPLES / "ci")["jobs"] > 7
    assert history.ask("ingest", SAMPLES / "junit")["runs"] == len(junit_files)
    assert history.ask("ingest", SAMPLES.parent / "origin/job-records-fragment.txt")["jobs"] == 2


@pytest.mark.parametrize("scale", [1, 10**3, 10**6, 10**9])
def test_a_unix_time_in_any_unit(history, scale):
    history.ask("ingest", history.write(junit("a", "F")), "--time", 1_772_323_200 * scale)
    (test,) = history.flaky_tests()
    assert test["last_seen"] == "2026-03-01T00:00:00Z"


@pytest.mark.parametrize("number", [2026, 46082.5, 20260301, 202603011200, 20260301120000, -5])
def test_another_number_is_refused_as_a_time(history, number):
    result = history.run("ingest", history.write(json.dumps(job("a", 0, "F", time=number))))
    assert result.status == 2
    assert f"{number} is no time" in result.err


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_named_pipe_is_not_opened_to_see_if_it_is_a_database(tmp_path, monkeypatch):
    """Its writer would take that for the one reader, and the real one would wait for ever."""
    pipe = tmp_path / "jobs"
    os.mkfifo(pipe)
    with monkeypatch.context() as patched:
        patched.setattr(Path, "open", lambda *_: pytest.fail("the pipe was opened"))
        assert not is_database(pipe)


def test_a_read_only_history_of_an_earlier_release_is_merged(history, tmp_path, monkeypatch):
    old = tmp_path / "old.db"
    check_command(tmp_path, "history", "ingest", history.write(junit("a", "F")), "--db", old)
    old.chmod(0o444)
    content = old.read_bytes()
    later_migrations = (*schema.MIGRATIONS, "ALTER TABLE sentinel_runs ADD COLUMN extra TEXT")
    monkeypatch.setattr(schema, "MIGRATIONS", later_migrations)
    assert history.ask("ingest", old)["runs"] == 1
    assert old.read_bytes() == content
