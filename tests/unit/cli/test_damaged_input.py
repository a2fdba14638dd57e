"""Whatever a command reads, it ends with a result or with one clear error."""

import contextlib
import io
import json
import random
from pathlib import Path

import pytest
from fuzzing import ROUNDS, damage

from pytest_teardown_sentinel.cli.main import main

STORED = Path(__file__).parents[2] / "compat/stored"
JOB = {
    "name": "a (1, 2, b)",
    "conclusion": "failure",
    "head_sha": "c1",
    "time": "2026-01-01T00:00:00Z",
    "run_attempt": 1,
    "failure_lines": ["x"],
    "steps": [{"number": 1}],
}
INPUTS = {
    "report": (STORED / "v1/report.json").read_bytes(),
    "jobs": "".join(json.dumps({"id": number} | JOB) + "\n" for number in range(3)).encode(),
    "junit": (
        b'<testsuite name="pytest" tests="1"><testcase classname="a" name="b" time="1">'
        b'<error message="failed on teardown with &quot;x&quot;">y</error></testcase></testsuite>'
    ),
    "log": b"2026-01-01T00:00:00Z + pytest\nFAILED a.py::b - c\n1 passed in 1s\nexit code 139\n",
}
ODD_TOML = ["1", "true", "[]", "{}", '""', "1979-05-27T07:32:00Z", "nan", '"\\u0000"', "[[1]]"]


def assert_ends_cleanly(*args):
    """Run a command in this process. It may refuse its input, but must then say why."""
    out = io.TextIOWrapper(io.BytesIO(), "utf-8")
    err = io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main([str(arg) for arg in args])
    # `reconcile` also exits with 2 if the run that it reads did, and then it prints a result.
    if status == 2 and out.tell() == 0:
        assert "error: " in err.getvalue()


@pytest.mark.parametrize("kind", INPUTS)
def test_damaged_results(tmp_path, kind):
    file = tmp_path / "input"
    database = ("--db", tmp_path / "history.db")
    output = ("-o", tmp_path / "out")
    for seed in range(ROUNDS // 3):  # each round runs three commands
        print("seed", seed)
        file.write_bytes(damage(random.Random(seed), INPUTS[kind]))
        assert_ends_cleanly("history", "ingest", file, *database)
        if kind == "report":
            assert_ends_cleanly("reconcile", file, *output)
            assert_ends_cleanly("report", file)
        else:
            assert_ends_cleanly("reconcile", file, "--exit-code=1", *output)
            assert_ends_cleanly("explain", file)

    assert_ends_cleanly("history", "flaky", *database)
    assert_ends_cleanly("history", "alerts", *database)
    assert_ends_cleanly("history", "triage", "--commit=c1", *database)
    assert_ends_cleanly("history", "html", *output, *database)


def with_an_odd_toml_value(chance, data):
    """Return TOML in which one line has a value of an unexpected type."""
    lines = data.decode().splitlines()
    number = chance.randrange(len(lines))
    key = lines[number].partition(" = ")[0]
    lines[number] = f"{key} = {chance.choice(ODD_TOML)}"
    return "\n".join(lines).encode()


@pytest.mark.parametrize("spoil", [damage, with_an_odd_toml_value])
def test_a_damaged_quarantine_file(tmp_path, monkeypatch, spoil):
    monkeypatch.chdir(tmp_path)
    whole = (STORED / "v2/sentinel-quarantine.toml").read_bytes()
    for seed in range(ROUNDS // 2):
        print("seed", seed)
        (tmp_path / "sentinel-quarantine.toml").write_bytes(spoil(random.Random(seed), whole))
        assert_ends_cleanly("quarantine", "list")
        assert_ends_cleanly("quarantine", "remove", "test_it.py::test_known")
