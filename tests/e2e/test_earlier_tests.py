"""A failure or a hang is joined to what an earlier test has left, from that one run."""

import sys

import pytest
from harness import XDIST, blamed, only

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="descriptors are read from /proc")
STUCK_TEARDOWN = ("--sentinel-teardown-timeout=1", "--sentinel-native-stacks=off")


def victims(result):
    """Return the suspect of each test that a warning calls a victim, both without their file."""
    found = {}
    for finding in result.findings:
        if finding["victim"]:
            assert finding["severity"] == "warning"
            found[finding["victim"].partition("::")[2]] = blamed(finding).name
    return found


def test_patches_and_variables(project):
    project.write(
        "shop.py",
        """
        import os
        LIMIT = 5
        def rate(): return 20
        def limit(): return LIMIT
        def mode(): return os.environ.get("SHOP_TOKEN")
    """,
    )
    project.suite("""
        from unittest import mock
        import shop
        def test_mocks(): mock.patch("shop.rate", return_value=0).start()
        def test_replaces(): mock.patch("shop.LIMIT", 0).start()
        def test_sets(): os.environ["SHOP_TOKEN"] = "hunter2hunter2"
        def test_tidy(monkeypatch):
            monkeypatch.setenv("OTHER", "1")
            patch = mock.patch("shop.mode")
            patch.start()
            patch.stop()
        def test_leaves_a_common_name(): mock.patch("webbrowser.get").start()
        def test_unrelated(): assert dict(os.environ).get("a") == 1
        def test_own_patch():
            with mock.patch("shop.rate"):
                assert shop.rate() == 20
        def test_calls(): assert shop.rate() == 20
        def test_uses(): assert shop.limit() == 5
        def test_reads(): assert not shop.mode()
    """)
    result = project.run("--tb=no")
    assert victims(result) == {
        "test_calls": "test_mocks",
        "test_uses": "test_replaces",
        "test_reads": "test_sets",
    }
    assert "the patch of shop.rate in place, and a later test that failed called" in result.said
    assert f"suspect: test_it.py::test_sets at {project.line_of('hunter2')}" in result.said
    assert "hunter2" not in str(result.report["findings"])


def test_what_nothing_suffers_from_is_a_note(project):
    project.suite("""
        from unittest import mock
        @pytest.fixture(scope="module")
        def region():
            os.environ["REGION"] = "eu"
            mock.patch("os.getlogin").start()
        def test_a(region): os.environ["MODE"] = "sale"
        def test_b(): mock.patch("os.nice").start()
    """)
    result = project.run()
    assert result.findings == []
    assert sorted(note["summary"] for note in result.notes) == [
        "A test left environment variable MODE set",
        "A test left the patch of os.nice in place",
    ]


@linux_only
def test_event_loops(project):
    project.suite("""
        import asyncio, socket
        server = socket.create_server(("127.0.0.1", 0))
        client = []
        asyncio.set_event_loop(asyncio.new_event_loop())
        async def connect(): client.extend(await asyncio.open_connection(*server.getsockname()))
        async def close(): client[1].close()
        def test_connects(): asyncio.run(connect())
        def test_between(): pass
        def test_no_loop(): asyncio.get_event_loop()
        def test_reuses(): asyncio.run(close())

        @pytest.fixture(scope="module")
        def driver():
            asyncio.events._set_running_loop(asyncio.new_event_loop())
            yield
            asyncio.events._set_running_loop(None)
        def test_drives(driver): pass
        def test_runs(): asyncio.run(asyncio.sleep(0))
    """)
    assert victims(project.run()) == {
        "test_no_loop": "test_connects",
        "test_reuses": "test_connects",
        "test_runs": "driver",
    }


@linux_only
def test_descriptors(project):
    project.ini("filterwarnings = error")
    project.suite("""
        import gc, socket, sqlite3
        gc.disable()
        kept = []
        def test_drops():
            cycle = [socket.socket()]
            cycle.append(cycle)
        def test_listens(): kept.append(socket.create_server(("127.0.0.1", 0)))
        def test_locks():
            kept.append(sqlite3.connect("shop.db"))
            kept[-1].execute("begin exclusive")
        def test_holds_no_lock(): kept.append(open("log.txt", "w"))
        def test_collects(): gc.collect()
        def test_binds():
            with socket.socket() as other:
                other.bind(kept[0].getsockname())
        def test_writes():
            kept.append(sqlite3.connect("shop.db", timeout=0))
            kept[-1].execute("create table t (n)")
        def test_unrelated(): assert False
    """)
    assert victims(project.run()) == {
        "test_collects": "test_drops",
        "test_binds": "test_listens",
        "test_writes": "test_locks",
    }


def test_threads(project):
    project.ini("filterwarnings = error")
    project.suite("""
        go = threading.Event()
        def fail_later():
            go.wait()
            raise ValueError("late")
        def poll():
            while True:
                time.sleep(0.01)
        late = threading.Thread(target=fail_later)
        def test_starts(): late.start()
        def test_polls(): threading.Thread(target=poll, daemon=True).start()
        def test_idle(): threading.Thread(target=threading.Event().wait, daemon=True).start()
        def test_meanwhile():
            go.set()
            late.join()
        def test_patches(monkeypatch):
            called = threading.Event()
            monkeypatch.setattr(time, "sleep", lambda seconds: called.set())
            assert not called.wait()
    """)
    result = project.run()
    assert victims(result) == {"test_meanwhile": "test_starts", "test_patches": "test_polls"}
    assert {advice["action"] for advice in result.report["markers"]} == {"fix"}


#: Fixtures whose teardown waits for what `test_leaves` has left, in `left_behind`.
WAITS = {
    "a job": """
        from concurrent.futures import ThreadPoolExecutor
        def left_behind(): forever()
        @pytest.fixture(scope="module")
        def shared():
            with ThreadPoolExecutor(2) as pool:
                yield pool
        def test_before(shared): shared.submit(int).result()
        def test_leaves(shared): shared.submit(left_behind)
    """,
    "a task of a server's": """
        import asyncio, socket
        serving = threading.Event()
        async def left_behind(reader, writer):
            if await reader.read(1):
                serving.set()
                await asyncio.Event().wait()
            writer.close()
        @pytest.fixture(scope="module")
        def shared():
            listener = socket.create_server(("127.0.0.1", 0))
            loop = asyncio.new_event_loop()
            loop.run_until_complete(asyncio.start_server(left_behind, sock=listener))
            thread = threading.Thread(target=loop.run_forever, daemon=True)
            thread.start()
            yield listener.getsockname()
            thread.join()
        def test_before(shared): pass
        def test_leaves(shared):
            with socket.create_connection(shared) as client:
                client.send(b"x")
                serving.wait()
    """,
    "a server's thread": """
        import socket, socketserver
        serving = threading.Event()
        def left_behind(*request):
            serving.set()
            forever()
        @pytest.fixture(scope="module")
        def shared():
            with socketserver.ThreadingTCPServer(("127.0.0.1", 0), left_behind) as server:
                threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
                yield server.server_address
                server.shutdown()
        def test_before(shared): pass
        def test_leaves(shared):
            socket.create_connection(shared).close()
            serving.wait()
    """,
}


@pytest.mark.parametrize("work", WAITS)
def test_a_fixture_that_waits_for_a_tests_work_is_not_the_culprit(project, work):
    project.suite(WAITS[work].rstrip(" ") + "        def test_after(shared): pass\n")
    finding = project.run(*STUCK_TEARDOWN).finding
    assert blamed(finding) == ("test_leaves", "suspected")
    focused = [stack for stack in finding["stacks"] if stack["focus"]]
    assert "left_behind" in str(focused)


@linux_only
def test_a_fixture_that_waits_on_a_server_to_which_a_test_left_a_connection(project):
    project.suite("""
        import socket
        kept = []
        @pytest.fixture(scope="module")
        def address():
            with socket.create_server(("127.0.0.1", 0)) as server:
                yield server.getsockname()
                kept[1].recv(1)
        @pytest.fixture(scope="session", autouse=True)
        def helper():
            with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE):
                yield
        def test_leaves(address): kept.append(socket.create_connection(address))
        def test_opens_the_fixtures_own(address): kept.append(socket.create_connection(address))
    """)
    result = project.run(*STUCK_TEARDOWN)
    assert blamed(only(result.findings)) == ("test_leaves", "suspected")


def test_a_connection_that_is_still_checked_out(project):
    pytest.importorskip("sqlalchemy")
    project.suite("""
        import sqlalchemy
        pool = {"poolclass": sqlalchemy.QueuePool, "pool_size": 1, "max_overflow": 0}
        engine = sqlalchemy.create_engine("sqlite://", pool_timeout=0, **pool)
        kept = []
        def test_tidy(): engine.connect().close()
        def test_keeps(): kept.append(engine.connect())
        def test_needs_one(): engine.connect()

        shop = sqlalchemy.create_engine("sqlite:///shop.db", connect_args={"timeout": 0})
        def run(engine, statement):
            kept.append(engine.connect())
            kept[-1].exec_driver_sql(statement)
        def test_reads(): run(shop, "create table t (n)")
        def test_writes(): run(shop, "insert into t values (1)")
        def test_reads_too(): run(shop, "select 1")
        def test_is_locked_out(): run(shop, "insert into t values (2)")
    """)
    assert victims(project.run()) == {
        "test_needs_one": "test_keeps",
        "test_is_locked_out": "test_writes",
    }


@pytest.mark.parametrize(
    ("parameters", "difference"),
    [("[WORKER]", "differ in value"), ("sorted('ab', reverse=WORKER == 'gw0')", "differ in order")],
)
def test_workers_that_collect_different_tests(project, parameters, difference):
    project.suite(f"""
        WORKER = os.environ["PYTEST_XDIST_WORKER"]
        def test_a(): pass
        @pytest.mark.parametrize("name", {parameters})
        def test_b(name): pass
    """)
    result = project.run(*XDIST)
    assert result.ending == ("test-failure", 1)
    summary = result.finding_of_kind("collection-mismatch")["summary"]
    assert f"the parameters of test_it.py::test_b {difference}" in summary
    failed = [test["nodeid"] for test in result.report["tests"] if test["outcome"] == "failed"]
    assert failed == ["(xdist collection)"]


def test_every_failure_of_a_test_is_kept(project):
    project.suite("""
        @pytest.fixture
        def table():
            yield
            raise RuntimeError("cannot " + "drop")
        def test_both(table): assert False
    """)
    (execution,) = only(project.run().report["tests"])["attempts"]
    assert execution["phase"] == "call"
    assert "--- Also failed: its teardown ---" in execution["text"]
    assert "cannot drop" in execution["text"]


@linux_only
def test_a_forked_child_that_lacks_a_librarys_threads(project, library):
    project.suite(f"""
        import ctypes, multiprocessing
        link = ctypes.CDLL({str(library)!r})
        def test_starts(): link.start_worker()
        @pytest.mark.sentinel_timeout(2)
        def test_forks():
            child = multiprocessing.get_context("fork").Process(target=link.wait_for_worker)
            child.start()
            child.join()
    """)
    hang = project.run().finding_of_kind("hang")
    assert "test_starts had started native threads" in hang["summary"]
    assert "forkserver" in hang["advice"]
    assert hang["victim"] == "test_it.py::test_forks"
    assert hang["culprit"] is None
