"""Kills, cut journals and damaged input. benchmarks/stress.py does more of the same."""

import contextlib
import io
import json
import os
import random
import shutil
from pathlib import Path

import pytest
from faults import kill_at_random
from harness import XDIST

from pytest_teardown_sentinel.analysis.assemble import analyse
from pytest_teardown_sentinel.cli.main import main
from pytest_teardown_sentinel.journal.reader import read_facts
from pytest_teardown_sentinel.render import junit, markdown
from pytest_teardown_sentinel.render.html import report_page

STORED = Path(__file__).parents[1] / "compat/stored/v1"
ROUNDS = int(os.environ.get("SENTINEL_FUZZ_ROUNDS", "150"))
ODD_VALUES = [None, True, -1, 0, 2**63, 1e308, "", "\0\ud800<", "x" * 5000, [], [[]], {}, {"e": 1}]


@pytest.mark.parametrize("seed", range(6))
def test_a_kill_at_a_random_moment(project, seed):
    assert kill_at_random(project, seed) != "incomplete"


def test_a_long_runs_journal_survives_a_crash(project):
    project.suite(
        "@pytest.mark.parametrize('n', range(4000))\ndef test_a(n): n < 3990 or segfault()"
    )
    counts = project.run("-q").report["counts"]
    assert (counts["passed"], counts["failed"], counts["not_run"]) == (3990, 1, 9)


def test_a_journal_cut_at_any_byte(tmp_path):
    run = shutil.copytree(STORED / "run", tmp_path / "run")
    whole, results = (run / "main.jsonl").read_bytes(), 0
    for length in range(0, len(whole), max(len(whole) // ROUNDS, 1)):
        (run / "main.jsonl").write_bytes(whole[:length])
        report = analyse(read_facts(run))
        assert report.verdict not in ("passed", "flaky")
        assert len(report.tests) - report.counts.not_run >= results
        results = len(report.tests) - report.counts.not_run
    assert results == 5


def damage(chance, data):
    """Either bytes are cut, changed or repeated, or the JSON stays valid with odd values in it."""
    if chance.random() < 0.6:
        with contextlib.suppress(ValueError):
            lines = [data] if data.startswith(b"{\n") else data.splitlines()
            values = [json.loads(line) for line in lines]
            for _ in range(1 + len(values) // 10):
                _replace_something(chance, chance.choice(values))
            return "".join(json.dumps(value) + "\n" for value in values).encode()
    start = chance.randrange(len(data))
    end = start + chance.choice([1, 5, 100, len(data)])
    return (
        data[:start] + chance.choice([b"", chance.randbytes(3), data[start:end] * 3]) + data[end:]
    )


def _replace_something(chance, value):
    key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if isinstance(value[key], dict | list) and value[key] and chance.random() < 0.85:
        _replace_something(chance, value[key])
    else:
        value[key] = chance.choice(ODD_VALUES)


def ends_cleanly(*args):
    """With a result or one clear error. Any other exception fails the test."""
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main([str(arg) for arg in args])
    return status != 2 or bool(out.tell()) or "error: " in err.getvalue()


def test_fuzzed_journals(tmp_path):
    run = shutil.copytree(STORED / "run", tmp_path / "run")
    for seed in range(ROUNDS):
        for name in ("main.jsonl", "supervisor.jsonl"):
            (run / name).write_bytes(
                damage(random.Random(seed), (STORED / "run" / name).read_bytes())
            )
        report = analyse(read_facts(run))
        assert all(
            render(report)
            for render in (
                junit.render,
                markdown.summary,
                lambda one: junit.sidecar([("", one)]),
                report_page.render,
            )
        )


JOB = {
    "id": 1,
    "name": "a (1, 2, b)",
    "conclusion": "failure",
    "head_sha": "c1",
    "time": "2026-01-01T00:00:00Z",
    "run_attempt": 1,
    "failure_lines": ["x"],
    "steps": [{"number": 1}],
}
INPUTS = {
    "report": (STORED / "report.json").read_bytes(),
    "jobs": "".join(json.dumps(JOB | {"id": n}) + "\n" for n in range(3)).encode(),
    "junit": b'<testsuite name="pytest" tests="1"><testcase classname="a" name="b" time="1">'
    b'<error message="failed on teardown with &quot;x&quot;">y</error></testcase></testsuite>',
    "log": b"2026-01-01T00:00:00Z + pytest\nFAILED a.py::b - c\n1 passed in 1s\nexit code 139\n",
}


@pytest.mark.parametrize("kind", INPUTS)
def test_fuzzed_input(tmp_path, kind):
    file, database = tmp_path / "input", ("--db", tmp_path / "history.db")
    for seed in range(ROUNDS // 3):
        file.write_bytes(damage(random.Random(seed), INPUTS[kind]))
        assert ends_cleanly("history", "ingest", file, *database)
        assert ends_cleanly(
            "reconcile", file, *["--exit-code=1"] * (kind != "report"), "-o", tmp_path / "out"
        )
        assert ends_cleanly("report" if kind == "report" else "explain", file)
    for command in (
        ["flaky"],
        ["alerts"],
        ["triage", "--commit=c1"],
        ["html", "-o", tmp_path / "out"],
    ):
        assert ends_cleanly("history", *command, *database)


def test_a_fuzzed_quarantine_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    whole = (STORED.parent / "v2/sentinel-quarantine.toml").read_bytes()
    odd = ["1", "true", "[]", "{}", '""', "1979-05-27T07:32:00Z", "nan", '"\\u0000"', "[[1]]"]
    file, test = tmp_path / "sentinel-quarantine.toml", "test_it.py::test_known"
    for seed in range(ROUNDS):
        chance, lines = random.Random(seed), whole.decode().splitlines()
        number = chance.randrange(len(lines))
        lines[number] = f"{lines[number].partition(' = ')[0]} = {chance.choice(odd)}"
        file.write_bytes(damage(chance, whole) if seed % 2 else "\n".join(lines).encode())
        assert ends_cleanly("quarantine", "list")
        assert ends_cleanly("quarantine", "remove", test)


@pytest.mark.parametrize("args", [(), XDIST], ids=["serial", "xdist"])
def test_living_with_other_plugins_and_warnings_as_errors(project, args):
    project.ini(
        "filterwarnings =",
        "  error",
        "  ignore:Unknown config option",  # an old pytest-asyncio lacks the last one
        "asyncio_mode = auto",
        "asyncio_default_fixture_loop_scope = function",
    )
    project.suite("""
        import asyncio
        @pytest.fixture
        async def resource(): yield await asyncio.to_thread(int)
        async def test_async(resource): await (await asyncio.create_subprocess_exec("true")).wait()
        def test_flaky(): assert not first_time(str(os.getsid(0)))
        def test_bad(): assert False
    """)
    options = ("--cov=.", "--timeout=50", "--reruns=1", "-p", "randomly", *args)
    autoload = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": ""}
    plain, ours = project.run(*options, way=(), env=autoload), project.run(*options, env=autoload)
    assert all("1 failed, 2 passed, 2 rerun" in result.out for result in (plain, ours))
    assert (ours.ending, ours.findings) == (("test-failure", plain.status), [])


@pytest.mark.parametrize(
    ("missing", "lost"),
    [
        ("fixture_class", "fixture's teardown"),
        ("pool_work_item", "whose job"),
        ("spawn_method", "subprocess"),
        ("replace_hook_function", "name the hook"),
        ("worker_process", "xdist workers"),
    ],
)
def test_a_missing_private_api_loses_one_feature(project, missing, lost):
    project.write(
        "older.py",
        f"from pytest_teardown_sentinel.probe import private\nprivate.{missing} = lambda *_: None",
    )
    project.suite("import concurrent.futures.thread\ndef test_a(): subprocess.run('true')")
    parallel = XDIST * (missing == "worker_process")
    result = project.run(*parallel, way=("-p", "older", "-p", "teardown_sentinel"))
    assert result.ending == ("passed", 0)
    assert lost in result.report["notes"][0]
