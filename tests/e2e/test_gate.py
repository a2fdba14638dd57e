"""The gate that fails a run for a leaked thread: ours, and pytest-threadleak's beside us."""

import pytest
from harness import ON, blamed, only, serial_and_in_a_worker
from suites import LEAK

THEIRS = ("-p", "threadleak")
GATES = {"ours": ON, "theirs first": (*THEIRS, *ON), "theirs last": (*ON, *THEIRS)}
every_gate = pytest.mark.parametrize("way", GATES.values(), ids=GATES)


@every_gate
@serial_and_in_a_worker
def test_a_run_that_fails_only_the_gate(project, way, args):
    project.suite(f"""
        def test_a(): {LEAK}
        def test_b(): pass
    """)
    result = project.run("--threadleak", "--sentinel-exit-code=0", *args, way=way)
    assert result.ending == ("teardown-failure", 1)
    assert result.outcomes == {"test_a": "passed", "test_b": "passed"}
    assert blamed(result.finding) == ("test_a", "observed")


@every_gate
def test_a_real_failure_is_never_replaced(project, way):
    project.suite(f"""
        def test_a():
            {LEAK}
            assert 1 == 2
    """)
    result = project.run("--threadleak", way=way)
    assert result.ending == ("test-failure", 1)
    assert "assert 1 == 2" in result.out
    assert result.report["tests"][0]["attempts"][0]["message"] == "assert 1 == 2"


def run_a_leak(project, ini, marker):
    """Run one test that leaks a daemon thread named "leaky", with these settings."""
    project.ini(ini)
    project.suite(f"""
        {marker}
        def test_a(): {LEAK}
    """)
    return project.run("--strict-markers", "--strict-config")


@pytest.mark.parametrize(
    ("ini", "marker"),
    [
        ("threadleak = true", ""),
        ("", "@pytest.mark.threadleak"),
        ("threadleak = true\nthreadleak_exclude = eaky", ""),  # not the start of the name
        ("threadleak_exclude_daemons = true", "@pytest.mark.threadleak(exclude_daemons=False)"),
    ],
)
def test_settings_under_which_a_leak_fails_the_run(project, ini, marker):
    result = run_a_leak(project, ini, marker)
    assert result.ending == ("teardown-failure", 1)
    assert blamed(only(result.findings)) == ("test_a", "observed")


@pytest.mark.parametrize(
    ("ini", "marker"),
    [
        ("threadleak = true", "@pytest.mark.threadleak(enabled=False)"),
        ("threadleak = true\nthreadleak_exclude = lea", ""),
        ("threadleak = true\nthreadleak_exclude_daemons = true", ""),
        ("", "@pytest.mark.threadleak(exclude='leaky')"),
        ("", "@pytest.mark.threadleak(exclude_daemons=True)"),
    ],
)
def test_settings_that_accept_a_leak(project, ini, marker):
    result = run_a_leak(project, ini, marker)
    assert result.ending == ("passed", 0)
    assert result.findings == []


@pytest.mark.parametrize(
    ("ini", "arguments", "message"),
    [
        ("threadleak_exclude = (", "", "threadleak_exclude: '(' is not a valid regex"),
        ("threadleak = maybe", "", "threadleak:"),
        ("", "False", "only keyword arguments"),
        ("", "enable=False", "no argument 'enable'"),
        ("", "enabled='no'", "must be True or False"),
        ("", "exclude='['", "not a valid regex"),
    ],
)
def test_mistakes_are_usage_errors(project, ini, arguments, message):
    project.ini(ini)
    project.suite(f"""
        @pytest.mark.threadleak({arguments})
        def test_a(): pass
    """)
    result = project.run()
    assert result.ending == ("usage-error", 4)
    assert message in result.err
