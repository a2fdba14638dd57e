"""Reading what faulthandler, gdb and sample(1) print."""

import pytest

from pytest_teardown_sentinel.journal.events import Shipped, ThreadDump
from pytest_teardown_sentinel.model.sources import Frame
from pytest_teardown_sentinel.supervisor import dumps
from pytest_teardown_sentinel.supervisor.distributions import find_distributions
from pytest_teardown_sentinel.supervisor.linux.gdb import parse_backtraces
from pytest_teardown_sentinel.supervisor.macos.sample import parse_sample
from pytest_teardown_sentinel.system.procfs import Mapping

CRASH = """\
Fatal Python error: Segmentation fault

Thread 0x00000000000000ff (most recent call first):
  File "worker.py", line ??? in run

Current thread 0x0000000000000010 (most recent call first):
  Garbage-collecting
  File "test_it.py", line 7 in test_a
"""
ACCESS_VIOLATION = "Windows fatal exception: access violation\n\n"


def test_faulthandlers_threads():
    other, crashed = dumps.parse_faulthandler(CRASH)
    assert other == ThreadDump(ident=255, python=[Frame("run", "worker.py", None)])
    assert crashed.current
    assert crashed.collecting
    assert crashed.python == [Frame("test_a", "test_it.py", 7)]


@pytest.mark.parametrize(
    ("printed", "file"),
    [(r"caf\xe9.py", "café.py"), (r"\u4e2d.py", "中.py"), (r"C:\x64\a.py", r"C:\x64\a.py")],
)
def test_only_faulthandlers_own_escapes_are_undone(printed, file):
    (thread,) = dumps.parse_faulthandler(f'Thread 0x1\n  File "{printed}", line 1 in f\n')
    assert thread.python[0].file == file


def test_an_earlier_dump_is_no_part_of_the_crash():
    assert dumps.fatal_part("Thread 0x1\n" + CRASH, None) == CRASH


def test_the_signal_of_a_crash():
    assert dumps.fatal_signal(CRASH) == "SIGSEGV"


@pytest.mark.parametrize(("exit_code", "fatal"), [(0xC0000005, ACCESS_VIOLATION), (1, ""), (0, "")])
def test_a_windows_exception_was_fatal_only_if_it_is_the_exit_code(exit_code, fatal):
    assert dumps.fatal_part(ACCESS_VIOLATION * 2, exit_code) == fatal


def test_a_helper_that_died_half_way_gives_no_threads():
    assert dumps.parse_helper_output(b'[{"os_id": 1, "nat') == []


@pytest.mark.parametrize(
    ("file", "is_debugger"),
    [("/usr/lib/python3.12/pdb.py", True), (r"C:\Python\Lib\bdb.py", True), ("/app/pdb.py", False)],
)
def test_a_debugger_is_known_by_its_file(file, is_debugger):
    thread = ThreadDump(python=[Frame("interaction", file, 1)])
    assert dumps.is_in_debugger([thread]) == is_debugger


def test_gdbs_frames_get_the_library_at_their_address():
    text = (
        'Thread 2 (Thread 0x7f3a5b1ff6c0 (LWP 4712) "python"):\n'
        "#0  0x0000000000001800 in Link::drain (...) at link.cc:12\n"
        "#1  0x0000000000002000 in ?? ()\n"
    )
    library = Mapping(start=0x1000, end=0x2000, is_code_file=True, path="/lib/link.so")
    (thread,) = parse_backtraces(text, [library])
    assert thread.os_id == 4712
    assert thread.native == [Frame("Link::drain", "link.cc", 12, "/lib/link.so"), Frame("??")]


def test_of_samples_tree_the_busiest_branch_is_the_stack():
    (thread,) = parse_sample(
        "Call graph:\n"
        "    10 Thread_501\n"
        "    + 10 main  (in Python) + 40  [0x1006abf00]  main.c:734\n"
        "    +   7 drain  (in libpool.dylib) + 112  [0x1006abcc8]\n"
        "    +   3 other  (in libpool.dylib) + 16  [0x10254fa28]\n"
        "    +     3 deeper  (in libpool.dylib) + 16  [0x10254fa28]\n"
    )
    assert [frame.function for frame in thread.native] == ["drain", "main"]


def test_a_library_belongs_to_the_distribution_that_records_it(tmp_path):
    site = tmp_path / "site-packages"
    (site / "pool-1.2.dist-info").mkdir(parents=True)
    (site / "pool-1.2.dist-info" / "RECORD").write_text("pool/_core.so,sha256=x,1\n")
    library = f"{site.as_posix()}/pool/_core.so"
    unlisted = f"{site.as_posix()}/_core.so"
    assert find_distributions([library, unlisted, "/lib/libc.so"]) == [Shipped(library, "pool 1.2")]


@pytest.mark.parametrize(
    ("mapped", "library"),
    [("/Users/me/shop/libpool.dylib",) * 2, ("", "/Users/*/libpool.dylib")],
)
def test_a_path_that_sample_masks_is_looked_up_by_its_address(mapped, library):
    text = (
        "Call graph:\n"
        "    10 Thread_501\n"
        "    + 10 drain  (in libpool.dylib) + 112  [0x1006abcc8]\n\n"
        "Binary Images:\n"
        "  0x1006a0000 -  0x1006affff +libpool.dylib (0) <AB-CD> /Users/*/libpool.dylib\n"
    )
    (thread,) = parse_sample(text, {0x1006A0000: mapped}.get)
    assert thread.native[0].library == library
