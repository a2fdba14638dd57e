"""`diagnose` and `run --investigate`, on real processes."""

import json
import os
import re
import signal
import sys

import pytest
from harness import XDIST, needs_program, paste, wait_until
from searches import run_search, start_search

TEST = "test_it.py::test_it"


def diagnose(project, *args):
    """Return the answer of `diagnose --json` for TEST. It must leave the project as it was."""
    files_before = sorted(project.path.rglob("*"))
    result = run_search(project, "diagnose", TEST, "--json", *args)
    assert result.status == 0
    assert sorted(project.path.rglob("*")) == files_before
    return json.loads(result.out)


def assert_command_fails(project, answer):
    assert f"FAILED {TEST}" in paste(project, answer["command"]).out


@pytest.mark.slow
@needs_program("git")
@pytest.mark.essential
def test_two_victims_of_one_polluter_are_one_answer_with_one_patch(project):
    source = project.suite("""
        RATES = {}
        def test_b(): RATES["tea"] = 5
        def test_it(): assert not RATES
        def test_c(): assert "tea" not in RATES
    """)
    project.run()
    before = source.read_bytes()

    result = run_search(project, "diagnose", "--fix")

    assert result.status == 0
    assert source.read_bytes() == before
    assert result.out.count(" fails: order") == 1
    assert "culprit: test_it.py::test_b also: It breaks test_it.py::test_c too." in result.said
    assert "test_it.RATES['tea']: unset -> 5, at test_it.py:3" in result.said
    first, second = result.report["diagnoses"]
    assert first["patch"] == second["patch"] == (project.reports / "fix.patch").read_text()
    assert "patch.dict(RATES)" in (project.reports / "report.html").read_text()
    assert_command_fails(project, first)
    assert paste(project, result.out.rpartition("To make these edits: ")[2]).status == 0
    assert project.run().status == 0


@pytest.mark.slow
def test_no_patch_is_offered_that_breaks_a_test_which_relies_on_the_leak(project):
    project.suite("""
        CART = [object()]
        def test_it(): assert len(CART) == 1
        def test_b(): CART.append(object())
        def test_c(): assert len(CART) == 2
    """)
    answer = diagnose(project, "--fix")
    assert answer["cause"] == "order"
    assert answer["culprit"] == "test_it.py::test_b"
    assert answer["patch"] is None
    assert "breaks test_it.py::test_c in the usual order" in answer["patch_summary"]


@pytest.mark.slow
def test_needs_earlier_test(project):
    project.suite("""
        def test_a(): os.environ["API_TOKEN"] = "hunter2"
        def test_it(): assert "API_TOKEN" in os.environ
    """)
    answer = diagnose(project)
    assert answer["cause"] == "needs-earlier-test"
    assert answer["culprit"] == "test_it.py::test_a"
    assert "API_TOKEN: unset -> (hidden)" in answer["state"][0]
    assert_command_fails(project, answer)


@pytest.mark.slow
def test_not_repeatable_by_a_folder_that_an_earlier_run_has_left(project):
    project.suite("def test_it(): os.mkdir('out')")
    assert project.run().status == 0
    assert project.run().status == 1
    project.env["TEARDOWN_SENTINEL_VIEW"] = "copy"  # test_views.py has a case for the overlay
    answer = json.loads(run_search(project, "diagnose", "--json").out)
    assert answer["cause"] == "not-repeatable"
    assert answer["culprit"] is None
    assert answer["state"] == ["folder out: created, at test_it.py:2"]
    assert "what earlier runs have left (out)" in answer["summary"]
    assert (project.path / "out").is_dir()
    assert_command_fails(project, answer)


#: For each source of chance: an assertion that depends on it, and what sets it in a command.
SOURCES_OF_CHANCE = {
    "hash-seed": ("list({'a', 'b'}) == ['a', 'b']", "PYTHONHASHSEED="),
    "random-seed": ("random.Random().random() < 0.6", "random-seed="),
    "urandom": ("uuid.uuid4().int % 100", "urandom="),
    "clock": ("time.strftime('%m-%d', time.gmtime()) != '02-29'", "clock="),
    "timezone": ("time.localtime(0).tm_year == 1970", "TZ="),
    "file-order": ("os.listdir('/') == sorted(os.listdir('/'))", "file-order="),
}


@pytest.mark.slow
@pytest.mark.parametrize("cause", SOURCES_OF_CHANCE)
def test_a_source_of_chance(project, cause):
    assertion, setting = SOURCES_OF_CHANCE[cause]
    project.suite(f"import random, uuid\ndef test_it(): assert {assertion}")
    answer = diagnose(project)
    assert answer["cause"] == cause.replace("urandom", "random-seed")
    assert answer["culprit"] is None
    assert answer["state"] == []
    assert setting in answer["command"]
    assert_command_fails(project, answer)


@pytest.mark.slow
def test_a_zone_that_only_moves_the_local_hour_is_not_the_cause(project):
    # The first date that is tried has this hour in Los Angeles, and none has it in UTC.
    project.suite("""
        import datetime
        def test_it(): assert f"{datetime.datetime.now():%m-%d %H}" != "01-31 04"
    """)
    answer = diagnose(project)
    assert answer["cause"] == "clock"
    assert_command_fails(project, answer)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs RUSAGE_THREAD")
def test_timing(project):
    # A real race could go either way on a busy machine. This thread fails only if it sleeps between
    # two lines, which the kernel counts apart from losing the processor to others.
    project.suite("""
        from resource import RUSAGE_THREAD, getrusage
        sys.setswitchinterval(1000)  # so that it never sleeps to let the main thread run
        def work(sleeps):
            before = getrusage(RUSAGE_THREAD).ru_nvcsw
            sleeps.append(getrusage(RUSAGE_THREAD).ru_nvcsw - before)
        def test_it():
            sleeps = []
            thread = threading.Thread(target=work, args=[sleeps])
            thread.start()
            thread.join()
            assert sleeps == [0]
    """)
    answer = diagnose(project)
    assert answer["cause"] == "timing"
    assert answer["location"] == project.line_of("sleeps.append")
    assert re.fullmatch(r"It fails if `work` is \d ms late.", answer["summary"])
    assert_command_fails(project, answer)


@pytest.mark.slow
def test_shared_resource(project):
    project.suite("""
        def use_lock():
            open("lock", "x").close()
            os.remove("lock")
        def test_other(): use_lock()
        def test_it(): use_lock()
    """)
    answer = diagnose(project, "--", *XDIST)
    assert answer["cause"] == "shared-resource"
    assert answer["culprit"] == "test_it.py::test_other"
    assert answer["state"] == ["file lock: both use it"]
    assert_command_fails(project, answer)


@pytest.mark.slow
def test_always_fails(project):
    project.suite("def test_it(): assert False")
    answer = diagnose(project)
    assert answer["cause"] == "always-fails"
    assert answer["culprit"] is None
    assert_command_fails(project, answer)


@pytest.mark.slow
def test_hypothesis_gets_its_example_and_no_advice_to_seed(project):
    project.suite("""
        from hypothesis import given, settings, strategies
        @settings(max_examples=3, deadline=None, database=None)
        @given(strategies.sampled_from(range(8)))
        def test_it(n): assert n != 7
    """)
    answer = diagnose(project)
    assert answer["cause"] == "random-seed"
    assert answer["example"] == "test_it(n=7)"
    assert "Do not set a seed" in answer["advice"]


@pytest.mark.slow
@pytest.mark.essential
def test_investigate_puts_the_answer_in_the_report_and_keeps_the_status(project):
    project.suite("""
        DIRT = []
        def test_a(): DIRT.append(1)
        def test_it(): assert not DIRT
    """)
    result = run_search(project, "run", "--investigate=3600")
    assert result.ending == ("test-failure", 1)
    (diagnosis,) = result.report["diagnoses"]
    assert diagnosis["cause"] == "order"
    assert diagnosis["culprit"] == "test_it.py::test_a"
    assert "DIRT" in (project.reports / "summary.md").read_text()
    assert "DIRT" in (project.reports / "report.html").read_text()


def test_ctrl_c_gives_what_is_known(project):
    project.suite("""
        def test_it():
            if first_time("trial 1") or first_time("trial 2") or first_time("trial 3"):
                return
            pathlib.Path(os.environ["SCRATCH"], "waiting").touch()
            forever()
    """)
    running = start_search(project, "diagnose", TEST)
    wait_until((project.scratch / "waiting").exists)
    os.killpg(running.pid, signal.SIGINT)
    result = running.finish()
    assert result.status == 130
    assert "and passed" in result.said
    assert "try: Run `diagnose` again with a larger --budget." in result.said


def test_an_unknown_test_is_refused_with_the_nearest_one(project):
    project.suite("def test_it(): pass")
    result = project.cli("diagnose", "test_it.py::test_is")
    assert result.status == 2
    (message,) = result.err.splitlines()
    assert f"is it {TEST}?" in message
