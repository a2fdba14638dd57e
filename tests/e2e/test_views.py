"""Trials get a private view of the checkout, and no kill costs the user anything."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import sysconfig
import textwrap
import venv
from functools import cache
from pathlib import Path

import psutil
import pytest
from checkouts import GIT, commit_all, git
from harness import PATIENCE, XDIST, is_running, paste, wait_until
from searches import finish_search

from pytest_teardown_sentinel.experiments.budget import Budget
from pytest_teardown_sentinel.experiments.locating import command_from_args
from pytest_teardown_sentinel.experiments.runner import TrialRunner
from pytest_teardown_sentinel.experiments.views.copy import MAX_BYTES
from pytest_teardown_sentinel.model.command import TrialSpec

#: The variable that chooses the kind of view.
VIEW = "TEARDOWN_SENTINEL_VIEW"
TEST = "test_it.py::test_it"
#: No capabilities and another uid, yet it can read whatever Python runs these tests.
AS_ORDINARY_USER = ("unshare", "--user", "--map-user=1000", "--map-group=1000")
IN_OWN_NAMESPACE = ("unshare", "--user", "--map-root-user", "--mount")
NO_VIEW = "The tests run in your checkout itself"

#: Gives a suite `pause()`, with which a trial waits for the `paused` fixture.
PAUSE = """
import socket
def pause():
    with socket.create_connection(("127.0.0.1", int(os.environ["PORT"]))) as connection:
        connection.recv(1)
"""


@cache
def has_namespaces():
    """Return whether an ordinary user may have a mount namespace here."""
    if not shutil.which("unshare"):
        return False
    return subprocess.run([*AS_ORDINARY_USER, *IN_OWN_NAMESPACE, "true"]).returncode == 0


needs_namespaces = pytest.mark.skipif(not has_namespaces(), reason="user namespaces are refused")


class User:
    """Someone who runs our commands in a project, with a temporary folder of their own."""

    def __init__(self, project):
        self.project = project
        #: The command that runs ours, as `nohup` or `unshare` does.
        self.prefix = ()
        self.python = sys.executable
        self.view_kind = None
        self.temp = project.scratch / "temp"
        self.temp.mkdir()
        project.env["TMPDIR"] = str(self.temp)

    def start(self, *args, **options):
        command = (*self.prefix, self.python, "-m", "pytest_teardown_sentinel", *args)
        return self.project.launch(*command, **options)

    def run(self, *args, **options):
        return finish_search(self.start(*args, **options))

    def stress(self, *args, runs=2, **options):
        """Repeat the test. With two runs, the second shows whether the first left anything."""
        return self.run("stress", TEST, f"--runs={runs}", "--json", *args, **options)

    def failures(self, *args, **options):
        """Stress the test, and return how it failed. It must have run."""
        (row,) = json.loads(self.stress(*args, **options).out)["tests"]
        assert row["runs"] > 0
        return [failure["signature"] for failure in row["distinct"]]


@pytest.fixture
def plain_user(project):
    return User(project)


#: For a test of what privileges change. The others need each kind of view only once.
with_and_without_privileges = pytest.mark.parametrize(
    "user", ["overlay", "overlay-unprivileged", "copy", "copy-unprivileged"], indirect=True
)


@pytest.fixture(params=["overlay-unprivileged", "copy"])
def user(request, plain_user):
    """A user with each kind of view, either as whoever runs the tests or as an ordinary user."""
    if request.param != "copy" and not has_namespaces():
        pytest.skip("user namespaces are refused")
    plain_user.view_kind = request.param.removesuffix("-unprivileged")
    if request.param.endswith("-unprivileged"):
        plain_user.prefix = AS_ORDINARY_USER
    if plain_user.view_kind == "copy":
        plain_user.project.env[VIEW] = "copy"
    return plain_user


@pytest.fixture
def paused(project):
    """Return a function that waits for a trial's `pause()`.

    It returns a connection, and closing that lets the trial go on.
    """
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(PATIENCE)
        project.env["PORT"] = str(server.getsockname()[1])
        yield lambda: server.accept()[0]


def write_pausing_suite(project, source):
    project.suite(PAUSE + textwrap.dedent(source))


def contents(folder):
    """Return everything below a folder, in enough detail to show any write."""
    found = {}
    for path in folder.rglob("*"):
        status = path.lstat()
        found[path] = (status.st_mode, status.st_size, status.st_mtime_ns)
    return found


# The user's files


@with_and_without_privileges
def test_the_kind_of_view_is_the_one_that_these_tests_mean(user, project):
    project.suite(
        "def test_it(): pathlib.Path(os.environ['SCRATCH'], 'cwd').write_text(os.getcwd())"
    )
    result = user.stress(runs=1)
    assert NO_VIEW not in result.err
    trials_cwd = Path((project.scratch / "cwd").read_text())
    if user.view_kind == "overlay":
        assert trials_cwd == project.path
    else:
        assert trials_cwd != project.path


@with_and_without_privileges
def test_what_a_trial_does_reaches_neither_the_next_nor_the_user(user, project):
    outside = project.scratch / "production.json"
    outside.write_text("production")
    for name in ("stock.csv", "gone.txt", "data/old.txt", "locked/file", "staging.json"):
        project.write(name, "tea")
    (project.path / "current.json").symlink_to("staging.json")
    (project.path / "absolute").symlink_to(project.path / "stock.csv")
    project.suite(f"""
        import shutil
        def test_it():
            assert open("stock.csv").read() == open("current.json").read() == "tea"
            pathlib.Path("absolute").write_text("jam")
            assert open("stock.csv").read() == "jam"
            open("out.toml", "x").close()
            os.remove("gone.txt")
            os.remove("data/old.txt")
            os.rmdir("data")
            os.symlink({str(project.scratch)!r}, "data")
            os.remove("current.json")
            os.symlink({str(outside)!r}, "current.json")
            open("locked/new", "x").close()
            os.chmod("locked", 0)
            subprocess.run("mkdir out && echo 1 > out/page", shell=True, check=True)
    """)
    before = contents(project.path)
    assert user.failures(runs=3) == []
    assert contents(project.path) == before
    assert outside.read_text() == "production"
    assert list(user.temp.iterdir()) == []


def test_what_the_user_saves_meanwhile_stays_and_the_next_trial_sees_it(user, project, paused):
    project.write("notes.txt", "old")
    project.write("draft.txt", "")
    source = """
        def test_it():
            if first_time():
                pathlib.Path("notes.txt").write_text("the trial's")
                pause()
            else:
                assert open("notes.txt").read() == "new"
                assert os.path.exists("added.txt")
                assert not os.path.exists("draft.txt")
    """
    write_pausing_suite(project, source)
    running = user.start("stress", TEST, "--runs=2")
    with paused():
        project.write("notes.txt", "new")
        project.write("added.txt", "")
        (project.path / "draft.txt").unlink()
        saved = contents(project.path)
    assert running.finish().status == 0
    assert contents(project.path) == saved


def test_the_view_covers_the_repository_and_paths_lead_out_of_it(user, project):
    (project.path.parent / "beside.txt").write_text("found")
    project.write("service/pytest.ini", "[pytest]\n")
    project.suite(
        """
        def test_it():
            open("../shared.txt", "x").close()
            assert open("../../beside.txt").read() == "found"
        """,
        "service/test_it.py",
    )
    commit_all(project)
    assert user.failures(cwd=project.path / "service") == []
    assert not (project.path / "shared.txt").exists()


def test_a_project_that_is_its_own_virtual_environment_is_in_the_view(user, project):
    project.write("service/pytest.ini", "[pytest]\n")
    project.write("service/pyvenv.cfg", "")
    project.suite("def test_it(): open('out', 'x').close()", "service/test_it.py")
    commit_all(project)
    assert user.failures(cwd=project.path / "service") == []


def test_collection_is_in_a_view_even_from_a_folder_below_the_rootdir(user, project):
    project.conftest("pathlib.Path(__file__).with_name('collected').touch()")
    project.suite("def test_it(): pass", "tests/test_it.py")
    before = contents(project.path)
    assert user.failures(cwd=project.path / "tests", runs=1) == []
    assert contents(project.path) == before


@pytest.mark.parametrize("is_worktree", [False, True], ids=["repository", "worktree"])
def test_a_commit_by_a_test_does_not_reach_the_repository(user, project, is_worktree):
    project.suite(f"""
        def test_it():
            subprocess.run([*{GIT!r}, "commit", "--allow-empty", "-m", "trial"], check=True)
            assert subprocess.check_output(["git", "rev-list", "--count", "HEAD"]) == b"2\\n"
    """)
    commit_all(project)
    cwd = project.path
    if is_worktree:
        cwd = project.path.with_name("worktree")
        git(project, "worktree", "add", "-q", cwd)
    objects = git(project, "count-objects")
    assert user.failures(cwd=cwd) == []
    assert git(project, "rev-list", "--count", "--all") == "1\n"
    assert git(project, "count-objects") == objects


def test_git_sees_no_edit_in_a_view(user, project):
    project.suite("""
        def test_it():
            subprocess.run(["git", "diff-index", "--quiet", "HEAD"], check=True)
    """)
    os.utime(project.path / "test_it.py", (1e9, 1e9))  # git reads a file as young as its index
    commit_all(project)
    assert project.launch(*user.prefix, "git", "update-index", "--refresh").finish().status == 0
    assert user.failures(runs=1) == []


def test_a_temporary_folder_in_the_checkout_is_not_used(user, project):
    (project.path / "tmp").mkdir()
    project.suite("def test_it(tmp_path): open('out', 'x').close()")
    before = contents(project.path)
    assert user.failures(env={"TMPDIR": str(project.path / "tmp")}) == []
    assert contents(project.path) == before


def test_a_path_with_commas_colons_and_spaces(user, project):
    project.path = project.path.rename(project.path.with_name("a,b:c d=\\e"))
    project.suite("def test_it(): open('out', 'x').close()")
    assert user.failures() == []
    assert not (project.path / "out").exists()


# A test that passes plainly passes in a view


@pytest.mark.parametrize(
    "body",
    [
        "os.rename('data', 'moved')",
        "(tmp_path / 'draft').touch(); os.replace(tmp_path / 'draft', 'data/file')",
    ],
    ids=["folder", "from-tmp"],
)
def test_a_rename_works(user, project, body):
    project.write("data/file", "")
    project.suite(f"def test_it(tmp_path): {body}")
    before = contents(project.path)
    assert user.failures("--", "--tb=no") == []
    assert contents(project.path) == before


def test_a_socket_in_the_checkout_is_connected(user, project, monkeypatch):
    project.suite("""
        import socket
        def test_it():
            with socket.socket(socket.AF_UNIX) as client: client.connect("server.sock")
            open("out", "x").close()
    """)
    monkeypatch.chdir(project.path)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("server.sock")
        server.listen()
        assert user.failures() == []


@needs_namespaces
@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
@with_and_without_privileges
def test_a_file_of_another_user_can_be_written(user, project):
    shared = project.write("shared.log", "")
    shared.chmod(0o666)
    os.chown(shared, 1234, 1234)
    project.suite(
        "def test_it(): subprocess.run('echo 1 2>&- >>shared.log', shell=True, check=True)"
    )
    assert user.failures() == []
    assert shared.read_text() == ""


@with_and_without_privileges
def test_modes_and_times_are_kept(user, project):
    script = project.write("bin/tool", "#!/bin/sh\n")
    script.chmod(0o755)
    os.utime(script, (1000, 1000))
    os.utime(script.parent, (2000, 2000))
    script.parent.chmod(0o555)
    project.path.chmod(0o750)
    project.suite("""
        def test_it():
            subprocess.run("bin/tool", check=True)
            assert os.stat("bin/tool").st_mtime == 1000
            assert os.stat("bin").st_mtime == 2000
            assert os.stat("bin").st_mode & 0o777 == 0o555
            assert os.stat(".").st_mode & 0o777 == 0o750
    """)
    assert user.failures(runs=1) == []
    assert list(user.temp.iterdir()) == []


@needs_namespaces
def test_a_mount_below_the_checkout_is_seen(plain_user, project):
    (project.path / "volume").mkdir()
    script = 'mount -t tmpfs none volume && touch volume/data && exec "$@"'
    plain_user.prefix = (*IN_OWN_NAMESPACE, "sh", "-c", script, "sh")
    project.suite("def test_it(): os.remove('volume/data')")
    assert plain_user.failures() == []


@needs_namespaces
def test_an_overlay_does_not_spread_to_the_users_mounts(plain_user, project, paused):
    script = 'mount --make-rshared / && exec "$@"'
    plain_user.prefix = (*IN_OWN_NAMESPACE, "sh", "-c", script, "sh")
    write_pausing_suite(project, "def test_it(): pause()")
    running = plain_user.start("stress", TEST, "--runs=1")
    with paused():
        trial = psutil.Process(running.pid).children(recursive=True)[-1]
        assert str(project.path) in Path(f"/proc/{trial.pid}/mountinfo").read_text()
        assert str(project.path) not in Path(f"/proc/{running.pid}/mountinfo").read_text()


@needs_namespaces
@pytest.mark.parametrize(
    "script",
    [
        "echo 0 > /proc/sys/user/max_mnt_namespaces",
        "cd $SCRATCH && mkdir l u w && "
        "mount -t overlay -o userxattr,lowerdir=l,upperdir=u,workdir=w none temp",
    ],
    ids=["namespaces-refused", "temporary-folder-on-overlayfs"],
)
def test_a_copy_stands_in_where_no_overlay_can_be_mounted(plain_user, project, script):
    plain_user.prefix = (*IN_OWN_NAMESPACE, "sh", "-c", f'({script}) && exec "$@"', "sh")
    project.suite(f"""
        def test_it():
            assert os.getcwd() != {str(project.path)!r}
            open("out", "x").close()
    """)
    assert plain_user.failures() == []


@pytest.mark.slow
@pytest.mark.parametrize("user", ["overlay-unprivileged"], indirect=True)
def test_a_file_that_the_failed_run_left_at_home_is_found_and_kept(user, project, tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    project.path = project.path.rename(home / "shop")
    project.env["HOME"] = str(home)
    project.suite("""
        def test_a(): (pathlib.Path.home() / ".shoprc").write_text(str(os.getpid()))
        def test_it(): assert not (pathlib.Path.home() / ".shoprc").exists()
    """)
    project.run()
    left = (home / ".shoprc").read_text()
    answer = json.loads(user.run("diagnose", "--json").out)
    assert answer["culprit"] == "test_it.py::test_a"
    assert answer["state"] == ["file ~/.shoprc: created, at test_it.py:2"]
    assert "what earlier runs have left (~/.shoprc)" in answer["summary"]
    assert (home / ".shoprc").read_text() == left


# Imports and paths

#: The .pth file of each way to make an editable install. A link in site-packages needs none.
INSTALLS = {
    "pth": "{checkout}/src\n",
    "finder": "import editable_finder\n",
    "link": "",
}
FINDER = """
import importlib.util, sys
class Finder:
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        if name == "shop":
            return importlib.util.spec_from_file_location(name, {init!r})
sys.meta_path.append(Finder)
"""


@pytest.mark.parametrize("install", INSTALLS)
def test_an_editable_install_is_imported_from_the_view(user, project, install):
    init = project.write("src/shop/__init__.py", "")
    project.write("src/shop/export.py", "def save(name): open(__file__ + name, 'x').close()")
    environment = project.path / ".venv"
    venv.create(environment, symlinks=True)
    (packages,) = environment.glob("lib/*/site-packages")
    ours = f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})\n"
    (packages / "ours.pth").write_text(ours)
    (packages / "shop.pth").write_text(INSTALLS[install].format(checkout=project.path))
    (packages / "editable_finder.py").write_text(FINDER.format(init=str(init)))
    if install == "link":
        (packages / "shop").symlink_to(init.parent)
    user.python = environment / "bin/python"
    project.suite("""
        from shop.export import save
        def test_it():
            save(".own")
            child = "from shop.export import save; save('.child')"
            subprocess.run([sys.executable, "-c", child], check=True, cwd="/")
            assert os.path.exists("src/shop/export.py.own")
            assert os.path.exists("src/shop/export.py.child")
    """)
    before = contents(project.path / "src")
    assert user.failures() == []
    assert contents(project.path / "src") == before


def test_paths_in_arguments_variables_and_ids_lead_into_the_view(user, project):
    project.write("data/a.json", "")
    project.write("lib/sitecustomize.py", "import os; os.environ['CUSTOMIZED'] = __file__")
    alias = project.scratch / "alias"
    alias.symlink_to(project.path)
    project.conftest("def pytest_addoption(parser): parser.addoption('--out')")
    project.suite("""
        FILES = [str(pathlib.Path("data/a.json").resolve())]
        @pytest.mark.parametrize("file", FILES, ids=FILES)
        def test_it(request, file):
            os.remove(file)
            open(request.config.getoption("out"), "x").close()
            open(os.environ["DATABASE"].removeprefix("sqlite:///"), "x").close()
            open(os.environ["BY_LINK"], "x").close()
            open(os.environ["CUSTOMIZED"] + ".out", "x").close()
    """)
    variables = {
        "DATABASE": f"sqlite:///{project.path}/db",
        "BY_LINK": f"{alias}/linked",
        "PYTHONPATH": f"{project.scratch}:{project.path}/lib",
        "PYTHONDONTWRITEBYTECODE": "1",  # our own command loads that sitecustomize too
    }
    before = contents(project.path)
    result = user.stress("--", f"--out={project.path}/out", project.path, env=variables)
    (row,) = json.loads(result.out)["tests"]
    assert row["nodeid"] == f"{TEST}[{project.path}/data/a.json]"
    assert row["runs"] == 2
    assert row["failures"] == 0
    assert contents(project.path) == before


def test_an_answer_names_real_paths(user, project):
    project.conftest("def pytest_addoption(parser): parser.addoption('--data')")
    project.suite("def test_it(): raise KeyError(os.getcwd())")
    result = user.stress("--", f"--data={project.path}/data", runs=1)
    (failure,) = json.loads(result.out)["tests"][0]["distinct"]
    assert f"--data={project.path}/data" in failure["command"]
    assert str(user.temp) not in result.out
    assert str(user.temp) not in result.err
    assert f"FAILED {TEST}" in paste(project, failure["command"]).out


def test_bytecode_is_compiled_once_and_never_stale(user, project):
    project.write("steady.py", "")
    project.write("generated.py", "VALUE = 1")
    project.suite("""
        import importlib, importlib.util
        def test_it():
            is_compiled = os.path.exists(importlib.util.cache_from_source("steady.py"))
            import steady, generated
            if first_time():
                assert not is_compiled
            else:
                assert is_compiled
            assert generated.VALUE == 1
            status = os.stat("generated.py")
            pathlib.Path("generated.py").write_text("VALUE = 2")
            os.utime("generated.py", ns=(status.st_atime_ns, status.st_mtime_ns))
            os.remove(generated.__cached__)
            importlib.reload(generated)
    """)
    assert user.failures() == []


# The runner


@pytest.fixture(params=["auto", "copy"])
def run_trial(request, project, monkeypatch):
    """Return a function that runs pytest once in a view of the project, and returns the trial."""
    monkeypatch.setenv(VIEW, request.param)

    def run(*args, workers=False):
        monkeypatch.chdir(project.path)
        for name, value in project.env.items():
            monkeypatch.setenv(name, value)
        command = command_from_args(args, project.reports)
        with TrialRunner(command, Budget(print), recorded={}) as runner:
            return runner.fresh(TrialSpec(("test_it.py::test_it",), workers=workers))

    return run


def test_a_trial_lists_its_changes(run_trial, project):
    for name in ("edited", "removed", "opened", "old/file", "remade/file"):
        project.write(name, "tea")
    project.suite("""
        import shutil
        def test_it():
            pathlib.Path("edited").write_text("jam")
            open("opened", "r+").close()
            os.remove("removed")
            shutil.rmtree("old")
            shutil.rmtree("remade")
            os.mkdir("remade")
            os.mkdir("new")
            open("new/file", "x").close()
    """)
    changes = run_trial().changes
    assert {os.path.relpath(change.path, project.path): change.how for change in changes} == {
        "edited": "changed",
        "removed": "deleted",
        "old": "deleted",
        "remade/file": "deleted",
        "new": "created",
        "new/file": "created",
    }


def test_workers_import_from_the_view(run_trial, project):
    project.write("src/shop.py", "def save(): open(__file__ + '.out', 'x').close()")
    project.suite("import shop\ndef test_it(): shop.save()")
    project.env["PYTHONPATH"] += f":{project.path}/src"
    trial = run_trial(*XDIST, workers=True)
    assert [change.path for change in trial.changes] == [f"{project.path}/src/shop.py.out"]


def test_a_crash_has_its_native_stack_and_the_real_rootdir(run_trial, project):
    pytest.importorskip("pystack")
    project.suite("def test_it(): segfault()")
    report = run_trial().report
    assert report.rootdir == str(project.path)
    assert "native" in [stack.kind for stack in report.errors[0].stacks]


# Where there is no view


def test_past_the_size_limit_nothing_is_undone_and_that_is_said_first(plain_user, project):
    with open(project.path / "sparse.bin", "wb") as file:
        file.truncate(MAX_BYTES + 1)
    project.suite("def test_it(): open('log', 'a').write('.')")
    result = plain_user.stress(env={VIEW: "copy"})
    assert f"{NO_VIEW} (it has more than 1 GiB to copy)" in result.err.splitlines()[0]
    assert (project.path / "log").read_text() == ".."


@pytest.mark.slow
def test_investigate_says_once_that_there_is_no_view(plain_user, project):
    # One fault for `bisect` and one for `diagnose`, each of a kind that is soon explained.
    project.suite("""
        atexit.register(os._exit, 9)
        DIRT = []
        def test_a(): DIRT.append(1)
        def test_it(): assert not DIRT
    """)
    result = plain_user.run("run", "--retries=0", "--investigate=3600", env={VIEW: "off"})
    assert len(result.report["diagnoses"]) == 1
    assert result.err.count(NO_VIEW) == 1


def test_an_unknown_kind_of_view(plain_user, project):
    result = plain_user.stress(env={VIEW: "tent"})
    assert result.status == 2
    assert "expected auto, copy, off" in result.err


# Kills

#: A test that has spoilt a file and started a daemon when it pauses.
STUCK = """
def test_it():
    pathlib.Path("stock.csv").write_text("sold out")
    os.system("setsid env -i sleep 987 & echo $! > $SCRATCH/daemon")
    pause()
"""


@pytest.mark.parametrize(
    ("send", "signal_name", "expected_status"),
    [
        pytest.param(os.killpg, "SIGHUP", 130, id="closed terminal"),
        pytest.param(os.killpg, "SIGINT", 130, id="Ctrl-C"),
        pytest.param(os.kill, "SIGTERM", 130, id="SIGTERM"),
        pytest.param(os.kill, "SIGKILL", -signal.SIGKILL, id="SIGKILL"),
        pytest.param(os.killpg, "SIGKILL", -signal.SIGKILL, id="SIGKILL to the group"),
    ],
)
def test_a_kill_leaves_nothing_behind(user, project, paused, send, signal_name, expected_status):
    project.write("stock.csv", "not committed yet")
    write_pausing_suite(project, STUCK)
    before = contents(project.path)
    running = user.start("stress", TEST)
    with paused():
        family = [process.pid for process in psutil.Process(running.pid).children(recursive=True)]
        assert int((project.scratch / "daemon").read_text()) in family
        send(running.pid, signal.Signals[signal_name])
        status = running.finish().status
        # After any other signal, the command itself waits for the clean-up.
        if signal_name == "SIGKILL":
            wait_until(lambda: not any(map(is_running, family)))
        assert [pid for pid in family if is_running(pid)] == []
    assert status == expected_status
    assert list(user.temp.iterdir()) == []
    assert contents(project.path) == before


@pytest.mark.unmeasured  # the simulation has a sitecustomize.py of its own
@pytest.mark.skipif(sys.platform != "linux", reason="the simulation needs Linux")
def test_a_kill_on_simulated_macos_ends_an_orphan(plain_user, project, paused):
    tools = Path(__file__).parents[1] / "contract/macos"
    project.env["PYTHONPATH"] += f":{tools}"
    project.env |= {"REAL_PYTHON": sys.executable, "SIMULATED_PYTHON": str(tools / "python")}
    # Here the daemon keeps its environment, since on macOS that is how it is known to be ours.
    write_pausing_suite(project, STUCK.replace("env -i ", ""))
    running = plain_user.start("stress", TEST)
    with paused():
        daemon = int((project.scratch / "daemon").read_text())
        os.killpg(running.pid, signal.SIGKILL)
        wait_until(lambda: not any(plain_user.temp.iterdir()))
        assert not is_running(daemon)
    assert not (project.path / "stock.csv").exists()


def test_under_nohup_a_closed_terminal_stops_nothing(plain_user, project, paused):
    write_pausing_suite(project, "def test_it(): pause()")
    plain_user.prefix = ("nohup",)
    running = plain_user.start("stress", TEST, "--runs=1")
    with paused():
        os.killpg(running.pid, signal.SIGHUP)
    assert running.finish().status == 0


def test_a_daemon_of_an_unsupervised_trial_is_ended(plain_user, project):
    project.suite("""
        def test_it():
            os.system("setsid env -i sleep 987 & echo $! > $SCRATCH/daemon")
            os.kill(os.getppid(), signal.SIGKILL)  # the supervisor
    """)
    plain_user.stress(runs=1)
    assert not is_running(int((project.scratch / "daemon").read_text()))
