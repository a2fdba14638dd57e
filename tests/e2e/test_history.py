"""The store, on SQLite and PostgreSQL alike, and the answers that come from it."""

import itertools
import json
import os
import random
import subprocess
import sys
import uuid

import pytest
from formats import SAMPLES, needs_samples

from pytest_teardown_sentinel.cli.main import main
from pytest_teardown_sentinel.history import schema
from pytest_teardown_sentinel.history.alerts import state_of
from pytest_teardown_sentinel.history.databases import connect
from pytest_teardown_sentinel.history.flakiness import runs_of_each
from pytest_teardown_sentinel.history.identity import jobs_of

CONCLUSIONS = {".": "success", "F": "failure", "c": "cancelled", "s": "skipped", "p": None}
_ids = itertools.count(1)


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path):
    if request.param == "sqlite":
        yield str(tmp_path / "history.db")
        return
    if not (url := os.environ.get("SENTINEL_POSTGRES")):
        pytest.skip("no PostgreSQL: set SENTINEL_POSTGRES to the URL of a server")
    server, name = connect(url, create=False), f"test_{uuid.uuid4().hex}"
    server.execute(f"CREATE SCHEMA {name}")
    yield f"{url}{'&' if '?' in url else '?'}options=-csearch_path%3D{name}"
    server.execute(f"DROP SCHEMA {name} CASCADE")
    server.close()


class History:
    def __init__(self, database, folder, capsys):
        self.database, self.folder, self._capsys = database, folder, capsys

    def __call__(self, *args, status=0, json_output=True):
        self._capsys.readouterr()
        actual = main(
            ["history", *map(str, args), "--db", self.database, *["--json"] * json_output]
        )
        out, self.err = self._capsys.readouterr()
        assert actual == status, self.err
        return json.loads(out) if out and json_output else out

    def file(self, content):
        path = self.folder / f"{next(_ids)}.json"
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    def add(self, *records):
        return self("ingest", self.file(list(records)))

    def add_junit(self, outcomes, name="test_a", job="unit", commits=None):
        for number, outcome in enumerate(outcomes):
            options = ("--commit", commits or f"c{number}", "--time", 1000 + number, "--job", job)
            self("ingest", self.file(junit(name, outcome)), *options)


@pytest.fixture
def history(database, tmp_path, capsys):
    return History(database, tmp_path, capsys)


def junit(name, outcome):
    child = {".": "", "F": '<failure message="no"/>', "s": "<skipped/>"}[outcome]
    return f'<testsuite><testcase classname="m" name="{name}">{child}</testcase></testsuite>'


def job(name, number, outcome, line="boom", **more):
    return {
        "id": next(_ids),
        "name": name,
        "conclusion": CONCLUSIONS[outcome],
        "head_sha": f"c{number}",
        "head_branch": "main",
        "time": 1000 + number * 100,
        "runnerName": "r1",
        "failure_lines": [line] * bool(line),
        "failure_captures": [line] * bool(line),
    } | more


def jobs(name, outcomes, **more):
    return [job(name, n, outcome, **more) for n, outcome in enumerate(outcomes) if outcome != " "]


def test_four_of_ten(history):
    history.add_junit(".F..F.sF..F")
    (test,) = history("flaky")["tests"]
    assert (test["runs"], test["failures"], test["status"]) == (10, 4, "flaky")
    assert "4 of 10 runs, 17-69%" in history("flaky", json_output=False)


def test_flaky_broken_and_fixed(history):
    history.add_junit("...FFF", "test_broken")
    history.add_junit(".FFF..", "test_fixed")
    history.add_junit("F.", "test_one_commit", commits="c1")
    history.add_junit("FFF", "test_platform", "windows")
    history.add_junit("...", "test_platform", "linux")
    history.add_junit(".F.F.F" + "." * 12, "test_cured")
    assert {
        t["nodeid"][8:]: (t["status"], t["since_commit"]) for t in history("flaky")["tests"]
    } == {
        "broken": ("broken", "c3"),
        "fixed": ("fixed", None),
        "one_commit": ("flaky", None),
        "platform": ("broken", "c0"),
        "cured": ("fixed", None),
    }


def test_a_report_folder_with_a_retry_is_one_run(history, project):
    project.suite(
        "def test_a(): assert not first_time()\ndef test_b(): atexit.register(os._exit, 9)"
    )
    ci = {"GITLAB_CI": "1", "CI_COMMIT_SHA": "abc1234", "CI_JOB_NAME": "unit 1/2", "TOKEN": "hush"}
    project.run("--junitxml=out.xml", env=ci)
    assert history("ingest", project.path)["runs"] == 1
    assert "hush" not in json.dumps(project.run("--lf", env=ci).report)
    assert history("ingest", project.path)["runs"] == 0
    found = history("flaky")
    assert [(t["nodeid"], t["runs"], t["recent"]) for t in found["tests"]] == [
        ("test_it.py::test_a", 1, "f")
    ]
    assert [(t["jobs"], t["culprit"]) for t in found["teardown"]] == [
        (["unit"], "test_it.py::test_b (observed)")
    ]
    assert history("triage", "--commit", "abc")["failures"][0]["category"] == "teardown"


def test_the_shapes_of_job_records(history):
    rest = [
        job("a", n, ".", steps=[{"name": "x", "number": 1, "conclusion": "success"}])
        for n in range(9)
    ]
    pages = (json.dumps({"total_count": 4, "jobs": rest[n : n + 2]}) for n in (0, 2))
    gh = {
        "headSha": "c1",
        "jobs": [
            {"databaseId": 7, "name": "b", "conclusion": "", "startedAt": "0001-01-01T00:00:00Z"}
        ],
    }
    inputs = {
        "".join(pages): 4,
        json.dumps({"action": "completed", "workflow_job": rest[4]}): 1,
        "\ufeff" + "\r\n".join(map(json.dumps, rest[4:6])): 1,
        json.dumps(gh): 1,
        json.dumps(rest[6:])[20:-20]: 1,
    }
    assert [history("ingest", history.file(text))["jobs"] for text in inputs] == list(
        inputs.values()
    )
    assert "kept 1 whole record" in history.err


def test_a_bad_file_does_not_stop_the_rest(history):
    bad, good = history.file(junit("a", ".")[:-20]), history.file(junit("a", "."))
    assert history("ingest", bad, "absent.xml", good, status=2)["tests"] == 1
    assert f"{bad}: it is cut off" in history.err
    assert "absent.xml" in history.err


def test_hostile_text_and_addresses(history):
    name = "x'); DROP TABLE sentinel_runs; -- \0 \ud800 %s ? `<b>`"
    history.add(*jobs(name, "FF", line="by a.b@example.org", authorEmail="c@example.org"))
    answer = history("alerts")
    assert answer["failing"][0]["job"].startswith("x'); DROP")
    assert "@example" not in json.dumps(answer)
    assert "`` x')" in history("alerts", "--markdown", json_output=False)


def test_twenty_writers_and_a_kill_lose_and_double_nothing(history):
    paths = [history.file(jobs(f"job{n}", "F" * 40)) for n in range(12)]
    command = [sys.executable, "-m", "pytest_teardown_sentinel", "history", "ingest", "--json"]
    dying = (
        "import os, sys; from pytest_teardown_sentinel.history.store import Store; "
        "insert = Store._insert; Store._insert = lambda *a: (insert(*a), os.kill(os.getpid(), 9)); "
        "from pytest_teardown_sentinel.cli.main import main; main(sys.argv[1:])"
    )
    commands = [[sys.executable, "-c", dying, *command[3:]], *[command] * 20]
    writers = [
        subprocess.Popen(
            [*one, "--db", history.database, *random.Random(n).sample(paths, 12)],
            stdout=subprocess.PIPE,
        )
        for n, one in enumerate(commands)
    ]
    outputs = [writer.communicate()[0] for writer in writers]
    assert [writer.returncode for writer in writers] == [-9] + [0] * 20
    assert sum(json.loads(output)["jobs"] for output in outputs[1:]) == 480
    assert [one["commits"] for one in history("alerts")["failing"]] == [40] * 12


def test_migrations_keep_the_data_and_a_newer_schema_is_refused(history, monkeypatch):
    history.add_junit("F.F")
    before = history("flaky")
    with monkeypatch.context() as later_release:
        step = "ALTER TABLE sentinel_runs ADD COLUMN extra TEXT"
        later_release.setattr(schema, "MIGRATIONS", (*schema.MIGRATIONS, step))
        assert history("flaky") == before
    history("ingest", history.file(junit("b", "F")), status=2)
    assert "upgrade" in history.err
    monkeypatch.setattr(schema, "MIGRATIONS", (*schema.MIGRATIONS, step))
    assert history("flaky") == before


def test_prune(history):
    history.add_junit("FF")
    history("ingest", history.file(junit("recent", "F")))
    assert history("prune", "--keep-days=30") == {"deleted": 2}
    assert [test["nodeid"] for test in history("flaky")["tests"]] == ["m::recent"]


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:hunter2@127.0.0.1:1/x",
        "postgresql://me:hunter2%zz@127.0.0.1:1/x",
        "postgresql://127.0.0.1:1/x?password=hunter2",
        "mysql://me:hunter2@127.0.0.1:1/x",
    ],
)
def test_a_password_is_never_printed(url, capsys):
    assert main(["history", "flaky", "--db", url]) == 2
    assert "hunter2" not in "".join(capsys.readouterr())


def test_a_file_that_is_no_database_is_left_alone(tmp_path, capsys):
    (tmp_path / "notes").write_text("my notes " * 50)
    assert main(["history", "ingest", str(tmp_path), "--db", str(tmp_path / "notes")]) == 2
    assert (tmp_path / "notes").read_text() == "my notes " * 50
    assert "not a database" in capsys.readouterr().err


def test_alerts(history):
    resharded = [
        job(
            f"test (gpu, {shard}, {2 + (n > 7)}, runner.{n})",
            n,
            "F" if shard == 1 and n > 3 else ".",
            "other",
        )
        for n in range(12)
        for shard in range(1, 3 + (n > 7))
    ]
    history.add(
        *jobs("broke", "........FcpF"),
        *jobs("broke too", "........FFFs"),
        *jobs("once", "...........F"),
        *jobs("mended", "....FFFF...."),
        *jobs("removed", "..FFFFF     "),
        *jobs("flaps", ".F.FF.F.FF.F"),
        *jobs("nightly", "F   F       ", line="late"),
        *resharded,
        job("broke", 1, ".", time=99_999, run_attempt=2),
        job("mended", 12, "F", head_branch="topic"),
    )
    found = history("alerts", "--since", "c6")
    assert {one["job"]: one["since_commit"] for one in found["failing"]} == {
        "broke": "c8",
        "broke too": "c8",
        "nightly": "c0",
        "test (gpu)": "c4",
    }
    assert (found["started"], found["stopped"], found["gone"]) == (
        ["broke", "broke too"],
        ["mended"],
        ["removed"],
    )
    assert [(one["job"], one["new"]) for one in found["flapping"]] == [("flaps", False)]
    assert [group["jobs"] for group in found["groups"]] == [["broke", "broke too"]]
    history("alerts", "--since", "c99", status=2)


def test_a_flapping_job_makes_few_notices():
    chance, ours, theirs = random.Random(1), 0, 0
    for _ in range(10):
        runs = [chance.random() < 0.4 for _ in range(200)]
        states = [
            state_of([(f, False) for f in runs[max(n - 50, 0) : n]]).name for n in range(1, 201)
        ]
        ours += sum(a != b for a, b in itertools.pairwise(states))
        theirs += sum(a != b for a, b in itertools.pairwise(map(all, itertools.pairwise(runs))))
    assert ours * 5 <= theirs


def test_triage(history):
    mine = {"head_branch": "mine"}
    history.add(
        *jobs("trunk", ".FF"), job("trunk", 5, "F", **mine),
        *jobs("differs", ".FF"), job("differs", 5, "F", "another way", **mine),
        *jobs("flaky", "F.."), job("flaky", 5, "F", **mine),
        *jobs("regressed", "FF."), job("regressed", 5, "F", **mine),
        *jobs("pushed twice", "..."), *(job("pushed twice", n, "F", **mine) for n in (4, 5)),
        *jobs("silent", "F..", line=None), job("silent", 5, "F", None, **mine),
        job("rerun", 5, "F", **mine), job("rerun", 5, ".", run_attempt=2, **mine),
        job("no runner", 5, "F", None, runnerName="", **mine),
        job("denied", 5, "F", "##[error]Forbidden", **mine),
        job("green", 5, ".", **mine),
    )  # fmt: skip
    assert {
        one["job"]: one["category"] for one in history("triage", "--commit", "c5")["failures"]
    } == {
        "trunk": "broken-trunk",
        **dict.fromkeys(("differs", "regressed", "pushed twice"), "new"),
        **dict.fromkeys(("flaky", "rerun"), "flaky"),
        **dict.fromkeys(("no runner", "denied"), "infra"),
        "silent": "unknown",
    }


@pytest.mark.parametrize(
    ("name", "without"),
    [
        (
            "cuda12.1 / test (default, 5, 6, linux.4x, slow)",
            "cuda12.1 / test (default, slow)",
        ),
        ("rspec 2/4", "rspec"),
        ("test (3.12, shard 2)", "test (3.12)"),
        ("test (shard 2 of 8)", "test"),
        ("test (3.12, ubuntu-latest)", "test (3.12, ubuntu-latest)"),
        ("python 3.10/3.11", "python 3.10/3.11"),
    ],
)
def test_shards_and_runners_are_one_job(name, without):
    seen = [(name, "c1"), ("cuda12.1 / test (default, 1, 6, linux.2x)", "c1")]
    assert jobs_of(seen)[name] == without


@needs_samples
def test_public_samples(history):
    assert history("ingest", SAMPLES / "ci")["jobs"] > 7
    assert history("ingest", SAMPLES / "junit")["runs"] == len(list(SAMPLES.glob("junit/*.xml")))
    assert history("ingest", SAMPLES.parent / "origin/job-records-fragment.txt")["jobs"] == 2


def test_what_is_broken_elsewhere_excuses_nothing(history):
    def test_run(name, number, outcome, branch="main"):
        options = ("--commit", f"c{number}", "--time", 1000 + number, "--job", name)
        history("ingest", history.file(junit("test_a", outcome)), *options, "--branch", branch)

    for number, outcome in enumerate(".FF ."):
        test_run("windows", number, "F")
        test_run("linux", number, *((outcome,) if outcome != " " else ("F", "inherits it")))
    test_run("linux", 5, "F", "mine")
    assert [one["category"] for one in history("triage", "--commit=c5")["failures"]] == ["new"]


def test_a_matrix_leg_is_no_rerun_and_a_skipped_shard_clears_nothing(history):
    for number, (leg, verdict) in itertools.product(range(2), enumerate(["aborted", "passed"])):
        build = {"commit": f"c{number}", "job": "legs", "run": str(number), "attempt": 1}
        attempt = {"verdict": verdict, "started": str(900 + number * 100 + leg)}
        report = {"schema_version": 1, "run_id": f"{number}{leg}", "verdict": verdict}
        history.add(report | {"build": build, "attempts": [attempt]})
    history.add(
        *jobs("a (1, 2)", "FFs"), *jobs("a (2, 2)", "..."), job("CI / legs (x)", 0, "F", None)
    )
    assert [one["job"] for one in history("alerts")["failing"]] == ["a", "legs"]
    assert {one["job"] for one in history("triage", "--commit=c0")["failures"]} == {"a", "legs"}


def test_junit_with_its_sidecar_or_its_report(history, project):
    project.suite("def test_a(): atexit.register(os._exit, 9)")
    project.run("--junitxml=out/j.xml")
    assert history("ingest", project.path / "out", "--commit=abc")["runs"] == 1
    assert history("triage", "--commit=abc")["failures"][0]["category"] == "teardown"
    assert history("ingest", project.path / "out/j.xml", project.reports)["runs"] == 0


@pytest.mark.parametrize("seed", range(10))
def test_the_runs_of_each_test_are_those_of_the_suites_that_hold_it(seed):
    chance = random.Random(seed)
    suites = [(3 << 2 * n, chance.sample(range(12), chance.randrange(12))) for n in range(20)]
    expected = {test: sum(runs for runs, tests in suites if test in tests) for test in range(8)}
    assert runs_of_each(set(range(8)), suites) == expected


def test_postgresql_is_left_nothing_that_a_pooler_would_hand_on():
    if not (url := os.environ.get("SENTINEL_POSTGRES")):
        pytest.skip("no PostgreSQL: set SENTINEL_POSTGRES to the URL of a server")
    server, name = connect(url, create=False), f"test_{uuid.uuid4().hex}"
    server.execute(f"CREATE DATABASE {name} ENCODING 'SQL_ASCII' LOCALE 'C' TEMPLATE template0")
    client = connect(f"{url}{'&' if '?' in url else '?'}dbname={name}", create=False)
    try:
        client.execute_many("SELECT ?::text", [["größe"]] * 10)
        assert list(client.execute("SELECT ?::text", ["größe"])) == [("größe",)]
        assert list(client.execute("SELECT name FROM pg_prepared_statements")) == []
    finally:
        client.close()
        server.execute(f"DROP DATABASE {name}")
        server.close()
