"""The supervisor's back end comes to an end, whenever a signal or a death may arrive.

Each race is forced, in a script of its own, since a back end blocks signals and traces processes.
"""

import subprocess
import sys
import textwrap

import pytest
from harness import PATIENCE

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses the back end for Linux")

START_A_CHILD = """
import os, signal, sys, threading, time
from pytest_teardown_sentinel.journal import doorbell
from pytest_teardown_sentinel.model.signals import watched_signals
from pytest_teardown_sentinel.supervisor.backend import ProcessEnded, Tick
from pytest_teardown_sentinel.supervisor.linux import ptrace
from pytest_teardown_sentinel.supervisor.linux.backend import LinuxBackend
from pytest_teardown_sentinel.supervisor.relay import SignalRelay
from pytest_teardown_sentinel.system import processes

ready, say_ready = os.pipe()
child = os.fork()
if child == 0:
    processes.die_with_parent()
    for _ in range(int(sys.argv[1])):
        threading.Thread(target=threading.Event().wait, daemon=True).start()
    os.write(say_ready, b"!")
    threading.Event().wait()
os.read(ready, 1)
signal.pthread_sigmask(signal.SIG_BLOCK, watched_signals())
relay = SignalRelay(child_dies_with_us=False)
relay.set_child(child)
backend = LinuxBackend(child, relay)

def print_how_the_child_ends(on_tick):
    for happening in backend.happenings():
        if isinstance(happening, Tick):
            on_tick()
        elif isinstance(happening, ProcessEnded) and happening.pid == child:
            print(happening.signal)
"""


def output_of(script, *, threads=0):
    command = [sys.executable, "-c", START_A_CHILD + textwrap.dedent(script), str(threads)]
    output = subprocess.check_output(command, text=True, timeout=PATIENCE).strip()
    if output == "refused":
        pytest.skip("ptrace is not allowed here")
    return output


def test_slow_ticks_keep_neither_a_sigterm_nor_an_exit_waiting():
    script = """
        ticks = 0

        def last_until_the_next_tick():
            global ticks
            ticks += 1
            if ticks == 1:
                os.kill(os.getpid(), signal.SIGTERM)
            if ticks == 100:
                sys.exit("nothing but ticks")
            while signal.SIGALRM not in signal.sigpending():
                time.sleep(0.01)

        print_how_the_child_ends(last_until_the_next_tick)
    """
    assert output_of(script) == "SIGTERM"


@pytest.mark.parametrize("threads", [0, 1])
@pytest.mark.parametrize(
    "action", ["ptrace.detach(child, {})", "ptrace.let_signal_through(child, doorbell.DUMP_STACKS)"]
)
def test_a_process_that_is_killed_just_as_we_see_it_stop(action, threads):
    script = f"""
        if ptrace.kills_its_caller() or not ptrace.attach(child):
            print("refused")
            sys.exit()
        os.kill(child, doorbell.DUMP_STACKS)
        real_waitid = os.waitid
        real_waitid(os.P_PID, child, os.WSTOPPED | os.WNOWAIT)

        def waitid_and_kill(kind, thread_id, flags):
            news = real_waitid(kind, thread_id, flags)
            if thread_id == child:
                os.kill(child, signal.SIGKILL)
            return news

        os.waitid = waitid_and_kill
        {action}
        print_how_the_child_ends(on_tick=lambda: None)
    """
    assert output_of(script, threads=threads) == "SIGKILL"
