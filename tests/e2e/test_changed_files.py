"""A retry clears nothing if it used files that an earlier attempt had altered."""

import textwrap
from dataclasses import dataclass, field

import pytest
from checkouts import commit_all
from harness import XDIST

FLAKY = "def test_flaky(): assert not first_time()\n"
with_and_without_git = pytest.mark.parametrize("use_git", [True, False], ids=["git", "no git"])


@dataclass
class Checkout:
    """What a project holds before its first run."""

    files: dict[str, str] = field(default_factory=dict)
    conftest: str = ""
    tests: str = ""

    def write(self, project, *, use_git=True, first_test=""):
        for name, text in self.files.items():
            project.write(name, text)
        if self.conftest:
            project.conftest(self.conftest)
        project.suite(first_test + textwrap.dedent(self.tests))
        if use_git:
            commit_all(project)


#: Each has a test that fails once, and leaves the files so that it passes from then on.
SELF_MENDING = {
    "only looks for the file that it has made": Checkout(
        tests="""
        def test_it():
            was_there = pathlib.Path("prices.csv").exists()
            if not was_there:
                pathlib.Path("prices.csv").write_text("tea")
            assert was_there
        """
    ),
    "reads a committed file": Checkout(
        files={"schema.json": "old"},
        tests="""
        def test_it():
            old = pathlib.Path("schema.json").read_text()
            pathlib.Path("schema.json").write_text("new")
            assert old == "new"
        """,
    ),
    "imports ignored code": Checkout(
        files={".gitignore": "generated/\n", "generated/client.py": "VERSION = 1"},
        tests="""
        from generated import client
        def test_it():
            if client.VERSION != 22: pathlib.Path(client.__file__).write_text("VERSION = 22")
            assert client.VERSION == 22
        """,
    ),
    "runs a formatter": Checkout(
        files={"app.py": "x=1\n"},
        tests="""
        def test_it():
            script = "grep -q 'x = 1' app.py || { echo 'x = 1' > app.py; exit 1; }"
            subprocess.run(script, shell=True, check=True)
        """,
    ),
    "stages what it has regenerated": Checkout(
        files={"client.py": "VERSION = 1"},
        tests="""
        import client
        def test_it():
            pathlib.Path("client.py").write_text("VERSION = 22")
            subprocess.run(["git", "add", "client.py"])
            assert client.VERSION == 22
        """,
    ),
    "makes a script executable": Checkout(
        files={"tool.py": "pass"},
        tests="""
        def test_it():
            was_executable = os.stat("tool.py").st_mode & 0o100
            os.chmod("tool.py", 0o755)
            assert was_executable
        """,
    ),
    "adds a missing module": Checkout(
        files={"shop/cart.py": ""},
        tests="""
        def test_it():
            if not os.path.exists("shop/__init__.py"):
                pathlib.Path("shop/__init__.py").touch()
                assert False
        """,
    ),
    "records a snapshot through a program": Checkout(
        tests="""
        def test_it():
            script = "test -e golden.txt || { echo 3 > golden.txt; exit 1; }"
            assert subprocess.call(script, shell=True) == 0
        """,
    ),
    "deletes a stale file": Checkout(
        files={"old.page": ""},
        tests="""
        def test_it():
            stale = list(pathlib.Path().glob("*.page"))
            for page in stale: page.unlink()
            assert not stale
        """,
    ),
    "needs a folder that a later test makes": Checkout(
        files={".gitignore": "out/\n"},
        tests="""
        def test_it(): pathlib.Path("out/a.txt").write_text("")
        def test_later(): os.makedirs("out", exist_ok=True)
        """,
    ),
    "records a missing snapshot": Checkout(
        tests="""
        def test_it():
            golden = pathlib.Path("golden.yml")
            if not golden.exists():
                golden.write_text("total: 3")
                pytest.fail("recorded")
            assert golden.read_text() == "total: 3"
        """,
    ),
}
#: Each writes files too, but none that the flaky test beside it depends on.
HARMLESS = {
    "rewrites the same code": Checkout(
        files={"client.py": "A = 1"},
        tests="""
        import client
        def test_it(): pathlib.Path("client.py").write_text("A = 1")
        """,
    ),
    "overwrites committed output": Checkout(
        files={"timings.csv": "0"},
        tests="def test_it(): pathlib.Path('timings.csv').write_text(str(time.time()))",
    ),
    "generates missing code first": Checkout(
        files={".gitignore": "_version.py\n"},
        conftest="""
        if not os.path.exists("_version.py"): pathlib.Path("_version.py").write_text("V = 1")
        """,
        tests="import _version",
    ),
    "generates new code in each attempt": Checkout(
        files={"_version.py": "V = 0"},
        conftest="pathlib.Path('_version.py').write_text(f'V = {os.getpid()}')",
        tests="import _version",
    ),
    "a later test builds its own tables": Checkout(
        files={".gitignore": "parsetab.py\n"},
        tests="""
        def test_it():
            if not os.path.exists("parsetab.py"): pathlib.Path("parsetab.py").write_text("A = 1")
            import parsetab
        """,
    ),
    "saves a screenshot when it fails": Checkout(
        conftest="""
        def pytest_runtest_makereport(call):
            if call.excinfo: pathlib.Path("failure.png").write_text("pixels")
        def pytest_runtest_call(): subprocess.run("true")
        """,
    ),
    "shares a scratch database": Checkout(
        conftest="""
        import sqlite3
        @pytest.fixture(autouse=True)
        def database():
            connection = sqlite3.connect("test.db", isolation_level=None)
            connection.execute(f"create table t{time.time_ns()} (a)")
            connection.close()
        """,
        tests="def test_it(): pass",
    ),
}


@with_and_without_git
@pytest.mark.parametrize("case", SELF_MENDING)
def test_run_stays_red_for_a_test_that_mends_its_own_input(project, case, use_git):
    SELF_MENDING[case].write(project, use_git=use_git)
    result = project.cli("run")
    assert result.ending == ("test-failure", 1)
    assert len(result.report["attempts"][-1]["changed_files"]) == 1
    assert "The retry proves nothing" in result.said


@pytest.mark.parametrize("case", SELF_MENDING)
def test_lf_stays_red_for_a_test_that_mends_its_own_input(project, case):
    SELF_MENDING[case].write(project)
    project.run()
    assert project.run("--lf").ending == ("test-failure", 1)


def test_a_file_that_a_worker_mends(project):
    SELF_MENDING["reads a committed file"].write(project)
    assert project.cli("run", "--", *XDIST).ending == ("test-failure", 1)


def test_a_file_in_a_submodule(project):
    project.write("vendor/schema.json", "old")
    commit_all(project, "vendor")
    project.suite("""
        SCHEMA = pathlib.Path("vendor/schema.json")
        def test_it(): assert SCHEMA.read_text() == "new"
        def test_later(): SCHEMA.write_text("new")
    """)
    commit_all(project)
    assert project.cli("run").ending == ("test-failure", 1)


def test_a_neighbours_file_in_a_monorepo(project):
    tests = SELF_MENDING["reads a committed file"].tests.replace("schema.json", "../schema.json")
    project.write("schema.json", "old")
    project.write("api/pytest.ini", "[pytest]\n")
    project.suite(tests, "api/test_it.py")
    commit_all(project)
    result = project.cli("run", cwd=project.path / "api")
    assert result.status == 1
    assert "The retry proves nothing" in result.said


def test_committing_the_new_content_is_a_fix(project):
    SELF_MENDING["reads a committed file"].write(project)
    project.run()
    commit_all(project)
    assert project.run("--lf").ending == ("passed", 0)


def test_regenerating_ignored_code_by_hand_is_a_fix(project):
    checkout = Checkout(
        files={".gitignore": "generated/\n", "generated/client.py": "VERSION = 1"},
        tests="""
        from generated import client
        def test_it(): assert client.VERSION == 22
        """,
    )
    checkout.write(project)
    project.run()
    project.write("generated/client.py", "VERSION = 22")
    assert project.run("--lf").ending == ("passed", 0)


@with_and_without_git
@pytest.mark.parametrize("case", HARMLESS)
def test_a_chance_failure_is_flaky_whatever_else_the_suite_writes(project, case, use_git):
    HARMLESS[case].write(project, use_git=use_git, first_test=FLAKY)
    assert project.cli("run").ending == ("flaky", 0)


def test_an_uncommitted_edit_is_what_the_run_began_with(project):
    tests = HARMLESS["rewrites the same code"].tests
    Checkout(files={"client.py": "A = 0"}, tests=tests).write(project, first_test=FLAKY)
    project.write("client.py", "A = 1")
    assert project.cli("run").ending == ("flaky", 0)
