"""`report --ctrf`, which writes the Common Test Report Format."""

import json

from in_process import check_command


def test_a_run_with_a_retry_a_skip_and_a_fault_at_exit(project):
    project.suite("""
        def test_a(): assert not first_time()
        def test_b(): atexit.register(os._exit, 9)
        def test_c(): pytest.skip("no")
    """)
    project.cli("run")
    check_command(project.path, "report", "--ctrf=ctrf.json")
    results = json.loads((project.path / "ctrf.json").read_text())["results"]

    flaky, passed, skipped, session = results["tests"]
    assert flaky["name"] == "test_it.py::test_a"
    assert flaky["status"] == "passed"
    assert flaky["flaky"]
    assert passed["name"] == "test_it.py::test_b"
    assert passed["status"] == "passed"
    assert "flaky" not in passed
    assert skipped["name"] == "test_it.py::test_c"
    assert skipped["status"] == "skipped"
    assert not skipped["flaky"]
    assert (flaky["retries"], skipped["retries"]) == (1, 0)
    assert session["name"].endswith("session")
    assert session["status"] == "failed"
    assert "flaky" not in session

    summary = results["summary"]
    assert summary["tests"] == 4
    assert summary["failed"] == 1
    assert summary["start"] < summary["stop"]
    assert {type(number) for number in summary.values()} == {int}


def test_a_failed_test_does_not_hide_a_crash_at_exit(project):
    project.suite("def test_a(): atexit.register(segfault)\ndef test_b(): assert 0")
    project.run("--sentinel-native-stacks=off")
    check_command(project.path, "report", "--ctrf=ctrf.json")
    _, failed, session = json.loads((project.path / "ctrf.json").read_text())["results"]["tests"]
    assert (failed["status"], failed["retries"]) == ("failed", 0)
    assert session["status"] == "failed"
    assert "SIGSEGV" in session["message"]
