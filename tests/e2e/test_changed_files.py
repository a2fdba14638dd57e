"""A retry clears nothing if it used files that an earlier attempt had altered."""

import pytest
from harness import XDIST

FLAKY = "def test_flaky(): assert not first_time()\n"
#: name: (the files that the project begins with, a test that fails once and mends them)
SELF_MENDING = {
    "reads a committed file": (
        {"schema.json": "old"},
        """
        def test_it():
            old = pathlib.Path("schema.json").read_text()
            pathlib.Path("schema.json").write_text("new")
            assert old == "new"
        """,
    ),
    "imports ignored code": (
        {".gitignore": "generated/\n", "generated/client.py": "VERSION = 1"},
        """
        from generated import client
        def test_it():
            if client.VERSION != 22: pathlib.Path(client.__file__).write_text("VERSION = 22")
            assert client.VERSION == 22
        """,
    ),
    "runs a formatter": (
        {"app.py": "x=1\n"},
        """
        def test_it():
            script = "grep -q 'x = 1' app.py || { echo 'x = 1' > app.py; exit 1; }"
            subprocess.run(script, shell=True, check=True)
        """,
    ),
    "stages what it has regenerated": (
        {"client.py": "VERSION = 1"},
        """
        import client
        def test_it():
            pathlib.Path("client.py").write_text("VERSION = 22")
            subprocess.run(["git", "add", "client.py"])
            assert client.VERSION == 22
        """,
    ),
    "makes a script executable": (
        {"tool.py": "pass"},
        """
        def test_it():
            was_executable = os.stat("tool.py").st_mode & 0o100
            os.chmod("tool.py", 0o755)
            assert was_executable
        """,
    ),
    "adds a missing module": (
        {"shop/cart.py": ""},
        """
        def test_it():
            if not os.path.exists("shop/__init__.py"):
                pathlib.Path("shop/__init__.py").touch()
                assert False
        """,
    ),
    "records a snapshot through a program": (
        {},
        """
        def test_it():
            script = "test -e golden.txt || { echo 3 > golden.txt; exit 1; }"
            assert subprocess.call(script, shell=True) == 0
        """,
    ),
    "deletes a stale file": (
        {"old.page": ""},
        """
        def test_it():
            stale = list(pathlib.Path().glob("*.page"))
            for page in stale: page.unlink()
            assert not stale
        """,
    ),
    "needs a folder that a later test makes": (
        {".gitignore": "out/\n"},
        """
        def test_it(): pathlib.Path("out/a.txt").write_text("")
        def test_later(): os.makedirs("out", exist_ok=True)
        """,
    ),
    "records a missing snapshot": (
        {},
        """
        def test_it():
            golden = pathlib.Path("golden.yml")
            if not golden.exists():
                golden.write_text("total: 3")
                pytest.fail("recorded")
            assert golden.read_text() == "total: 3"
        """,
    ),
}
#: name: (the files that the project begins with, a conftest, the tests beside a flaky one)
HARMLESS = {
    "rewrites the same code": (
        {"client.py": "A = 1"},
        "",
        "import client\ndef test_it(): pathlib.Path('client.py').write_text('A = 1')",
    ),
    "overwrites committed output": (
        {"timings.csv": "0"},
        "",
        "def test_it(): pathlib.Path('timings.csv').write_text(str(time.time()))",
    ),
    "generates missing code first": (
        {".gitignore": "_version.py\n"},
        "if not os.path.exists('_version.py'): pathlib.Path('_version.py').write_text('V = 1')",
        "import _version",
    ),
    "generates new code in each attempt": (
        {"_version.py": "V = 0"},
        "pathlib.Path('_version.py').write_text(f'V = {os.getpid()}')",
        "import _version",
    ),
    "a later test builds its own tables": (
        {".gitignore": "parsetab.py\n"},
        "",
        """def test_it():
            if not os.path.exists("parsetab.py"): pathlib.Path("parsetab.py").write_text("A = 1")
            import parsetab
        """,
    ),
    "saves a screenshot when it fails": (
        {},
        """
        def pytest_runtest_makereport(call):
            if call.excinfo: pathlib.Path("failure.png").write_text("pixels")
        def pytest_runtest_call(): subprocess.run("true")
        """,
        "",
    ),
    "shares a scratch database": (
        {},
        """
        import sqlite3
        @pytest.fixture(autouse=True)
        def database():
            connection = sqlite3.connect("test.db", isolation_level=None)
            connection.execute(f"create table t{time.time_ns()} (a)")
            connection.close()
        """,
        "def test_it(): pass",
    ),
}


def start_with(project, files, *, git):
    for name, text in files.items():
        project.write(name, text)
    if git:
        commit(project)


def commit(project, folder="."):
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for args in (["init", "-q"], ["add", "."], ["commit", "-qm", "all"]):
        assert project.launch("git", "-C", folder, *identity, *args).finish().status == 0


@pytest.mark.parametrize("git", [True, False], ids=["git", "no git"])
@pytest.mark.parametrize("kind", SELF_MENDING)
def test_run_stays_red_for_a_test_that_mends_its_own_input(project, kind, git):
    files, source = SELF_MENDING[kind]
    project.suite(source)
    start_with(project, files, git=git)
    result = project.cli("run")
    assert result.ending == ("test-failure", 1)
    assert len(result.report["attempts"][-1]["changed_files"]) == 1
    assert "The retry proves nothing" in result.said


@pytest.mark.parametrize("kind", SELF_MENDING)
def test_so_does_lf(project, kind):
    files, source = SELF_MENDING[kind]
    project.suite(source)
    start_with(project, files, git=True)
    project.run()
    assert project.run("--lf").ending == ("test-failure", 1)


def test_so_does_a_worker(project):
    files, source = SELF_MENDING["reads a committed file"]
    project.suite(source)
    start_with(project, files, git=True)
    assert project.cli("run", "--", *XDIST).ending == ("test-failure", 1)


def test_committing_the_new_content_is_a_fix(project):
    files, source = SELF_MENDING["reads a committed file"]
    project.suite(source)
    start_with(project, files, git=True)
    project.run()
    commit(project)
    assert project.run("--lf").ending == ("passed", 0)


def test_a_file_in_a_submodule(project):
    project.write("vendor/schema.json", "old")
    commit(project, "vendor")
    project.suite("""
        SCHEMA = pathlib.Path("vendor/schema.json")
        def test_it(): assert SCHEMA.read_text() == "new"
        def test_later(): SCHEMA.write_text("new")
    """)
    commit(project)
    assert project.cli("run").ending == ("test-failure", 1)


def test_a_neighbours_file_in_a_monorepo(project):
    project.write("api/pytest.ini", "[pytest]\n")
    source = SELF_MENDING["reads a committed file"][1].replace("schema.json", "../schema.json")
    project.suite(source, "api/test_it.py")
    start_with(project, {"schema.json": "old"}, git=True)
    assert project.cli("run", cwd=project.path / "api").status == 1


@pytest.mark.parametrize("git", [True, False], ids=["git", "no git"])
@pytest.mark.parametrize("kind", HARMLESS)
def test_a_chance_failure_is_flaky_whatever_else_the_suite_writes(project, kind, git):
    files, conftest, source = HARMLESS[kind]
    project.conftest(conftest)
    project.suite(FLAKY + source)
    start_with(project, files, git=git)
    assert project.cli("run").ending == ("flaky", 0)


def test_an_uncommitted_edit_is_what_the_run_began_with(project):
    files, _, source = HARMLESS["rewrites the same code"]
    project.suite(FLAKY + source)
    start_with(project, {"client.py": "A = 0"}, git=True)
    project.write("client.py", files["client.py"])
    assert project.cli("run").ending == ("flaky", 0)


def test_regenerating_ignored_code_by_hand_is_a_fix(project):
    project.suite("from generated import client\ndef test_it(): assert client.VERSION == 22")
    start_with(project, SELF_MENDING["imports ignored code"][0], git=True)
    project.run()
    project.write("generated/client.py", "VERSION = 22")
    assert project.run("--lf").ending == ("passed", 0)
