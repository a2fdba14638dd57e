"""The files that a run leaves, also when things go wrong."""

import json
import os
import sys

import pytest
from formats import SCHEMA, valid_junit, valid_report
from harness import ON

from pytest_teardown_sentinel.folder.listing import KEPT_RUNS
from pytest_teardown_sentinel.model import report as model
from pytest_teardown_sentinel.system.procfs import oom_kills

GREEN = '<testsuites><testsuite name="old" tests="1"><testcase name="x"/></testsuite></testsuites>'


def test_the_folder(project):
    project.suite("def test_a(): crash_after_python()")
    result = project.run()
    assert (project.reports / ".gitignore").read_text() == "*\n"
    assert "teardown-failure" in (project.reports / "summary.md").read_text()
    assert (project.reports / "runs" / result.report["run_id"] / "main.jsonl").exists()
    assert json.loads(project.cli("report", "--json").out) == result.report
    assert "SIGSEGV" in project.cli("report", cwd=project.reports / "runs").out


def test_a_folder_with_other_files_is_not_hidden_from_git(project):
    project.run("--sentinel-dir=.")
    assert not (project.path / ".gitignore").exists()


def test_pytests_own_xml_is_not_touched(project):
    project.suite("def test_a(): crash_after_python()")
    result = project.run("--junitxml=xml/out.xml")
    assert "hostname" in (project.path / "xml/out.xml").read_text()
    assert result.failure(project.path / "xml/out.sentinel.xml") is not None
    assert not (project.reports / "sentinel.xml").exists()


def test_the_sidecar_follows_a_path_that_a_conftest_sets(project):
    project.suite("def test_a(): pass")
    project.conftest("def pytest_configure(config): config.option.xmlpath = 'late.xml'")
    assert project.run().failure(project.path / "late.sentinel.xml") is None
    assert not (project.reports / "sentinel.xml").exists()


def test_results_replace_a_stale_green_xml_when_pytest_dies(project):
    project.write("out.xml", GREEN)
    project.suite("""
        def test_ok(): pass
        class TestIt:
            @pytest.mark.parametrize("n", ["a::b"])
            def test_bad(self, n): assert 1 == 2
        def test_dies(): segfault()
        def test_never(): pass
    """)
    project.run("--junitxml=out.xml")
    cases = valid_junit(project.path / "out.xml").findall("testcase")
    assert [(c.get("classname"), c.get("name"), [x.tag for x in c]) for c in cases] == [
        ("test_it", "test_ok", []),
        ("test_it.TestIt", "test_bad[a::b]", ["failure"]),
        ("test_it", "test_dies", ["failure"]),
        ("test_it", "test_never", ["skipped"]),
    ]


def test_a_death_before_any_test_leaves_no_green_xml(project):
    project.write("out.xml", GREEN)
    project.suite("segfault()")
    project.run("--junitxml=out.xml")
    assert valid_junit(project.path / "out.xml").get("failures") == "1"


def test_hostile_text_gives_valid_bounded_files(project):
    project.suite(r"""
        TEXT = "\x00\x1b[2J\x07\ud800 ]]> <b>&amp; ``` \uffff\r\n::error::x ##[error]y"
        @pytest.fixture(scope="module")
        def engine(): yield; raise OSError(TEXT + "x" * 3_000_000)
        def test_a(engine): raise OSError(TEXT + "y" * 3_000_000)
    """)
    project.suite(
        r"""
        from test_it import TEXT
        NAME = TEXT.replace("\ud800", "") + "z" * 100_000
        @pytest.mark.parametrize("n", [1, 2], ids=[NAME + n for n in "12"])
        def test_b(n): os._exit(0)
        """,
        "test_two.py",
    )
    project.ini("disable_test_id_escaping_and_forfeit_all_rights_to_community_support = true")
    result = project.run("--junitxml=out.xml")
    assert result.report["counts"] == {
        "passed": 0,
        "failed": 2,
        "flaky": 0,
        "skipped": 0,
        "not_run": 1,
    }
    assert result.failure(project.path / "out.sentinel.xml") is not None
    valid_junit(project.path / "out.xml")
    json.dumps(result.report, ensure_ascii=False).encode()
    for path in (*project.reports.glob("*.*"), *project.path.glob("*.xml")):
        assert path.stat().st_size < 150_000, path
    assert not set(result.out) & set("\x00\x1b\x07")
    assert "##[" not in result.out
    assert not any(line.lstrip().startswith("::") for line in result.out.splitlines())


def test_two_runs_at_once(project):
    project.suite("def test_a(): ready(); assert sys.stdin.readline() == 'pass'")
    runs = [project.start("-s") for _ in range(2)]
    for running in runs:
        running.wait_ready()
    for running, word in zip(runs, (b"pass", b"fail"), strict=True):
        running.process.stdin.write(word)
        running.process.stdin.close()
    assert [running.process.wait() for running in runs] == [0, 1]
    own = [valid_report(path.read_text()) for path in project.reports.glob("runs/*/report.json")]
    assert sorted(report["verdict"] for report in own) == ["passed", "test-failure"]
    latest = valid_report((project.reports / "report.json").read_text())
    assert latest in own
    assert latest["run_id"] in (project.reports / "sentinel.xml").read_text()
    assert latest["verdict"] in (project.reports / "summary.md").read_text()


def test_old_runs_are_pruned_but_not_a_live_one(project):
    project.suite("def test_a(): pass\ndef test_waits(): ready(); sys.stdin.read()")
    live = project.start("-s", "-k", "waits")
    live.wait_ready()
    (oldest,) = (project.reports / "runs").iterdir()
    for number in range(KEPT_RUNS + 5):
        (project.reports / f"runs/29990101-000000-{number:09}").mkdir()
    (project.reports / "runs/mine").mkdir()
    newest = project.run("-k", "test_a").report["run_id"]
    left = set(os.listdir(project.reports / "runs"))
    assert {oldest.name, newest, "mine"} <= left
    assert len(left) == KEPT_RUNS + 3


@pytest.mark.parametrize(("body", "status"), [("pass", 0), ("assert False", 1)])
def test_an_unwritable_folder_is_one_warning(project, body, status):
    project.suite(f"def test_a(): {body}")
    result = project.run("--sentinel-dir=test_it.py/reports")
    assert result.status == status
    assert result.err.count("\n") == 1
    assert "cannot write to" in result.err


@pytest.mark.parametrize("supervise", ["auto", "off"])
def test_a_disk_that_fills_up_is_one_warning(project, supervise):
    project.suite("@pytest.mark.parametrize('n', range(300))\ndef test_a(n): pass")
    limited = ("sh", "-c", 'ulimit -f 24; exec "$@"', "sh", sys.executable, "-B", "-m", "pytest")
    options = (*ON, "-p", "no:cacheprovider", f"--sentinel-supervise={supervise}")
    result = project.launch(*limited, *options).finish()
    assert (result.status, "300 passed" in result.out) == (0, True)
    assert result.err.count("\n") == 1
    assert result.failure().get("type") == "incomplete"


def test_a_test_that_deletes_the_folder(project):
    project.suite("""
        import shutil
        def test_a():
            fds = pathlib.Path(f"/proc/{os.getppid()}/fd")
            while not any(os.path.realpath(fd).endswith("main.jsonl") for fd in fds.iterdir()):
                time.sleep(0.01)
        def test_b(): shutil.rmtree("sentinel-reports")
        def test_c(): pass
    """)
    result = project.run()
    assert result.ending == ("passed", 0)
    assert result.report["counts"]["passed"] == 3


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "there is no report"),
        ("", "not valid JSON"),
        ("[" * 100_000, "nested too deeply"),
        ("{}", "not a teardown-sentinel report"),
        ('{"schema_version": 2}', "upgrade"),
        ('{"schema_version": 1, "run_id": "x", "verdict": 3}', "verdict: expected"),
    ],
    ids=range(6),
)
def test_report_names_what_is_wrong_with_its_input(project, content, cause):
    if content is not None:
        project.write("sentinel-reports/report.json", content)
    result = project.cli("report")
    assert (result.status, result.err.count("\n")) == (2, 1)
    assert cause in result.err


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_report_as_windows_saves_it(project, encoding):
    project.suite("def test_a(): pass")
    report = project.run().report
    (project.path / "saved.json").write_text(json.dumps(report, indent=1), encoding, newline="\r\n")
    assert json.loads(project.cli("report", "saved.json", "--json").out) == report


def test_the_schema_documents_every_field():
    for name, definition in {"Report": SCHEMA, **SCHEMA["$defs"]}.items():
        assert list(definition["properties"]) == list(
            getattr(
                model, {"CaseAttempt": "Execution", "Entry": "QuarantineEntry"}.get(name, name)
            ).FIELDS
        )
        assert all(entry["description"] for entry in definition["properties"].values())


@pytest.mark.parametrize(
    ("membership", "file"),
    [("0::/job", "job/memory.events"), ("4:memory:/x/y\n0::/", "memory/memory.oom_control")],
)
def test_the_cgroups_count_of_kills(project, membership, file):
    project.write(f"cgroup/{file}", "oom_kill_disable 0\noom 9\noom_kill 3\n")
    assert oom_kills(str(project.write("self", membership)), str(project.path / "cgroup")) == 3
