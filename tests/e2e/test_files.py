"""The files that a run leaves, also when things go wrong."""

import json
import os
import sys

import pytest
from formats import valid_junit, valid_report
from harness import KEPT_RUNS, NO_NATIVE_STACKS, ON, PATIENCE, only

GREEN_XML = (
    '<testsuites><testsuite name="old" tests="1"><testcase name="x"/></testsuite></testsuites>'
)


# The report folder


def test_the_folder_has_the_report_its_summary_and_the_journal(project):
    project.suite("def test_a(): crash_after_python()")
    result = project.run()
    assert (project.reports / ".gitignore").read_text() == "*\n"
    assert "teardown-failure" in (project.reports / "summary.md").read_text()
    assert (project.reports / "runs" / result.report["run_id"] / "main.jsonl").exists()

    assert json.loads(project.cli("report", "--json").out) == result.report
    from_a_subfolder = project.cli("report", cwd=project.reports / "runs")
    assert "SIGSEGV" in from_a_subfolder.out


def test_a_folder_with_other_files_is_not_hidden_from_git(project):
    project.run("--sentinel-dir=.")
    assert (project.path / "report.json").exists()
    assert not (project.path / ".gitignore").exists()


def test_the_summary_does_not_call_an_expected_failure_skipped(project):
    project.suite("""
        @pytest.mark.xfail
        def test_a(): assert False
    """)
    assert project.run().ending == ("passed", 0)
    assert "(1 xfailed;" in (project.reports / "summary.md").read_text()


def test_two_runs_at_once(project):
    project.suite("""
        def test_a():
            ready()
            assert sys.stdin.readline() == "pass"
    """)
    passing = project.start("-s")
    failing = project.start("-s")
    passing.wait_ready()
    failing.wait_ready()
    for running, word in ((passing, b"pass"), (failing, b"fail")):
        running.process.stdin.write(word)
        running.process.stdin.close()
    assert passing.process.wait(PATIENCE) == 0
    assert failing.process.wait(PATIENCE) == 1

    reports = [
        valid_report(path.read_text()) for path in project.reports.glob("runs/*/report.json")
    ]
    assert sorted(report["verdict"] for report in reports) == ["passed", "test-failure"]
    # Either may stand at the top of the folder, but all files there are of the same run.
    latest = valid_report((project.reports / "report.json").read_text())
    assert latest in reports
    assert latest["run_id"] in (project.reports / "sentinel.xml").read_text()
    assert latest["verdict"] in (project.reports / "summary.md").read_text()


def test_old_runs_are_pruned_but_not_a_live_one(project):
    project.suite("""
        def test_a():
            pass
        def test_waits():
            ready()
            sys.stdin.read()
    """)
    runs = project.reports / "runs"
    project.start("-s", "-k", "waits").wait_ready()
    live_run = only(os.listdir(runs))
    for number in range(KEPT_RUNS + 5):
        (runs / f"29990101-000000-{number:09}").mkdir()
    (runs / "not-a-run").mkdir()

    own_run = project.run("-k", "test_a").report["run_id"]
    spared = {live_run, own_run, "not-a-run"}
    left = set(os.listdir(runs))
    assert spared <= left
    assert len(left - spared) == KEPT_RUNS


def test_a_test_that_deletes_the_folder(project):
    project.suite("""
        import shutil
        def supervisor_has_the_journal_open():
            descriptors = pathlib.Path(f"/proc/{os.getppid()}/fd").iterdir()
            return any(os.path.realpath(link).endswith("main.jsonl") for link in descriptors)
        def test_a():
            while not supervisor_has_the_journal_open():
                time.sleep(0.01)
        def test_b(): shutil.rmtree("sentinel-reports")
        def test_c(): pass
    """)
    result = project.run()
    assert result.ending == ("passed", 0)
    assert result.counts == {"passed": 3}


@pytest.mark.parametrize(("body", "status"), [("pass", 0), ("assert False", 1)])
def test_an_unwritable_folder_is_one_warning(project, body, status):
    project.suite(f"def test_a(): {body}")
    result = project.run("--sentinel-dir=test_it.py/reports")
    assert result.status == status
    assert "cannot write to" in only(result.err.splitlines())


@pytest.mark.parametrize("supervise", ["auto", "off"])
def test_a_disk_that_fills_up_is_one_warning(project, supervise):
    project.suite("""
        @pytest.mark.parametrize("n", range(300))
        def test_a(n): pass
    """)
    with_small_files = ("sh", "-c", 'ulimit -f 24; exec "$@"', "sh")
    without_caches = (sys.executable, "-B", "-m", "pytest", *ON, "-p", "no:cacheprovider")
    running = project.launch(
        *with_small_files, *without_caches, f"--sentinel-supervise={supervise}"
    )
    result = running.finish()
    assert result.status == 0
    assert "300 passed" in result.out
    assert len(result.err.splitlines()) == 1
    assert result.failure().get("type") == "incomplete"


# JUnit files


def test_pytests_own_xml_is_not_touched(project):
    project.suite("def test_a(): crash_after_python()")
    result = project.run("--junitxml=xml/out.xml", NO_NATIVE_STACKS)
    assert "hostname" in (project.path / "xml/out.xml").read_text()  # which we never write
    assert result.failure(project.path / "xml/out.sentinel.xml") is not None
    assert not (project.reports / "sentinel.xml").exists()


def test_the_sidecar_follows_a_path_that_a_conftest_sets(project):
    project.suite("def test_a(): pass")
    project.conftest("def pytest_configure(config): config.option.xmlpath = 'late.xml'")
    result = project.run()
    assert result.failure(project.path / "late.sentinel.xml") is None
    assert not (project.reports / "sentinel.xml").exists()


def test_results_replace_a_stale_green_xml_when_pytest_dies(project):
    project.write("out.xml", GREEN_XML)
    project.suite("""
        def test_ok(): pass
        class TestIt:
            @pytest.mark.parametrize("n", ["a::b"])
            def test_bad(self, n): assert 1 == 2
        def test_dies(): segfault()
        def test_never(): pass
    """)
    project.run("--junitxml=out.xml", NO_NATIVE_STACKS)
    rows = []
    for case in valid_junit(project.path / "out.xml").findall("testcase"):
        rows.append([case.get("classname"), case.get("name"), *(child.tag for child in case)])
    assert rows == [
        ["test_it", "test_ok"],
        ["test_it.TestIt", "test_bad[a::b]", "failure"],
        ["test_it", "test_dies", "failure"],
        ["test_it", "test_never", "skipped"],
    ]


def test_a_death_before_any_test_leaves_no_green_xml(project):
    project.write("out.xml", GREEN_XML)
    project.suite("segfault()")
    project.run("--junitxml=out.xml", NO_NATIVE_STACKS)
    assert valid_junit(project.path / "out.xml").get("failures") == "1"


def test_hostile_text_gives_valid_bounded_files(project):
    long_messages = r"""
        TEXT = "\x00\x1b[2J\x07\ud800 ]]> <b>&amp; ``` \uffff\r\n::error::x ##[error]y"
        @pytest.fixture(scope="module")
        def engine():
            yield
            raise OSError(TEXT + "x" * 3_000_000)
        def test_a(engine):
            raise OSError(TEXT + "y" * 3_000_000)
    """
    long_ids = r"""
        from test_it import TEXT
        NAME = TEXT.replace("\ud800", "") + "z" * 100_000
        @pytest.mark.parametrize("n", [1, 2], ids=[NAME + "1", NAME + "2"])
        def test_b(n): os._exit(0)
    """
    project.suite(long_messages)
    project.suite(long_ids, "test_two.py")
    project.ini("disable_test_id_escaping_and_forfeit_all_rights_to_community_support = true")
    result = project.run("--junitxml=out.xml")
    assert result.counts == {"failed": 2, "not_run": 1}

    assert result.failure(project.path / "out.sentinel.xml") is not None
    valid_junit(project.path / "out.xml")
    json.dumps(result.report, ensure_ascii=False).encode()  # a lone surrogate would raise
    for path in (*project.reports.glob("*.*"), *project.path.glob("*.xml")):
        assert path.stat().st_size < 150_000, path

    # Neither a terminal nor a CI runner finds a command in the output.
    for command_start in ("\x00", "\x1b", "\x07", "##["):
        assert command_start not in result.out
    for line in result.out.splitlines():
        assert not line.lstrip().startswith("::")
