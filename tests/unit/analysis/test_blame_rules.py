"""Whom a finding names: an observed culprit, a suspected one, or nobody."""

import pytest
from journals import PID, ROOTDIR, STANDARD_LIBRARY, Journal, frame, nodeid, origin_in, thread

from pytest_teardown_sentinel.journal import events
from pytest_teardown_sentinel.model.sources import Frame

HELPER = frame("start_worker", f"{ROOTDIR}/helpers.py")
CONFTEST = f"{ROOTDIR}/conftest.py"


def assert_names(finding, test, basis):
    assert finding.culprit is not None
    assert finding.culprit.nodeid == nodeid(test)
    assert finding.culprit.basis == basis


def in_second_test():
    """Return a journal in which test_a has passed, and test_b is in its call."""
    journal = Journal()
    journal.pass_test("test_a")
    journal.begin_test("test_b")
    return journal


def hang_while_joining_threads(journal, *threads):
    """Finish the session, hang where Python joins threads, and return that finding."""
    journal.finish_session()
    journal.enter_phase("thread-join")
    journal.hang(*threads)
    return journal.finding("hang")


class TestCrashInATest:
    def test_the_first_test_is_observed(self):
        journal = Journal()
        journal.begin_test("test_a")
        journal.crash(thread(frame("test_a")))
        assert_names(journal.finding("crash"), "test_a", "observed")

    def test_a_later_test_is_suspected(self):
        journal = in_second_test()
        journal.crash(thread(frame("test_b")))
        crash = journal.finding("crash")
        assert_names(crash, "test_b", "suspected")
        assert "an earlier one may have" in crash.advice

    def test_a_later_test_that_was_bound_to_crash_is_observed(self):
        journal = in_second_test()
        journal.crash(thread(frame("test_b")), bound_to_crash=["test_b"])
        assert_names(journal.finding("crash"), "test_b", "observed")

    def test_a_test_that_sent_itself_the_signal_is_observed(self):
        journal = in_second_test()
        journal.add(events.Sent("SIGSEGV", origin_in("test_b")))
        journal.crash(thread(frame("test_b")))
        crash = journal.finding("crash")
        assert_names(crash, "test_b", "observed")
        assert crash.advice == ""

    def test_nobody_is_named_in_the_garbage_collector(self):
        journal = in_second_test()
        journal.crash(thread(frame("test_b"), collecting=True))
        crash = journal.finding("crash")
        assert crash.culprit is None
        assert crash.victim == nodeid("test_b")

    def test_nobody_is_named_for_a_damaged_heap(self):
        journal = in_second_test()
        journal.crash(thread(frame("test_b")), signal="SIGABRT", words=["double free detected"])
        assert journal.finding("crash").culprit is None

    def test_nobody_is_named_for_sigbus_even_in_the_first_test(self):
        journal = Journal()
        journal.begin_test("test_a")
        journal.crash(thread(frame("test_a")), signal="SIGBUS")
        assert journal.finding("crash").culprit is None

    def test_nobody_is_named_if_the_thread_was_asleep(self):
        journal = in_second_test()
        asleep = [Frame("clock_nanosleep", library="/lib/libc.so.6")]
        journal.crash(thread(frame("test_b"), native=asleep))
        assert journal.finding("crash").culprit is None

    def test_the_only_test_that_leaked_a_thread_is_suspected(self):
        journal = Journal()
        with journal.test("test_a"):
            journal.leak("poller", by=origin_in("test_a"))
        journal.begin_test("test_b")
        journal.crash(thread(frame("test_b")))
        crash = journal.finding("crash")
        assert_names(crash, "test_a", "suspected")
        assert crash.victim == nodeid("test_b")

    def test_nobody_is_named_if_two_tests_leaked_threads(self):
        journal = Journal()
        for test in ("test_a", "test_b"):
            with journal.test(test):
                journal.leak("poller", by=origin_in(test))
        journal.begin_test("test_c")
        journal.crash(thread(frame("test_c")))
        assert journal.finding("crash").culprit is None


class TestCrashInALeakedThread:
    def crash_of_thread_from(self, origin):
        journal = Journal()
        with journal.test("test_a"):
            poller = journal.leak("poller", by=origin)
        journal.begin_test("test_b")
        journal.crash(thread(frame("poll"), of=poller), thread(frame("test_b")))
        return journal.finding("crash")

    def test_the_test_that_started_it_itself_is_observed(self):
        assert_names(self.crash_of_thread_from(origin_in("test_a")), "test_a", "observed")

    def test_the_test_that_started_it_through_shared_code_is_suspected(self):
        assert_names(self.crash_of_thread_from(origin_in("test_a", HELPER)), "test_a", "suspected")


class TestCrashInAnExitHandler:
    def crash_of_handler_from(self, origin, tests):
        journal = Journal()
        for test in tests:
            journal.pass_test(test)
        journal.finish_session()
        journal.enter_phase("atexit")
        journal.add(events.Step("atexit", "clean_up", origin=origin))
        journal.crash(thread(frame("clean_up")))
        return journal.finding("crash")

    def test_its_registrant_is_observed_if_no_other_test_ran(self):
        crash = self.crash_of_handler_from(origin_in("test_a"), tests=["test_a"])
        assert_names(crash, "test_a", "observed")

    def test_its_registrant_is_suspected_if_another_test_ran(self):
        crash = self.crash_of_handler_from(origin_in("test_a"), tests=["test_a", "test_b"])
        assert_names(crash, "test_a", "suspected")

    def test_nobody_is_named_if_a_library_registered_it_on_import(self):
        library = frame("<module>", f"{STANDARD_LIBRARY}/logging/__init__.py")
        crash = self.crash_of_handler_from(origin_in("test_a", library), tests=["test_a"])
        assert crash.culprit is None


class TestThreadThatBlocksTheExit:
    def journal_with_leak(self, **fields):
        """Return a journal in which test_a has leaked a non-daemon thread, and that thread."""
        journal = Journal()
        with journal.test("test_a"):
            worker = journal.leak("worker", by=origin_in("test_a"), joined_at_exit=True, **fields)
        return journal, worker

    def test_its_starter_is_observed(self):
        journal, _ = self.journal_with_leak()
        journal.pass_test("test_b")
        hang = hang_while_joining_threads(journal)
        assert hang.mechanism == "unjoined-thread"
        assert_names(hang, "test_a", "observed")

    def test_the_starter_of_a_worker_is_suspected_if_other_tests_followed(self):
        journal, _ = self.journal_with_leak(serves=True)
        journal.pass_test("test_b")
        assert_names(hang_while_joining_threads(journal), "test_a", "suspected")

    def test_the_starter_of_a_worker_is_observed_if_it_was_the_last_test(self):
        journal, _ = self.journal_with_leak(serves=True)
        assert_names(hang_while_joining_threads(journal), "test_a", "observed")

    def test_the_test_that_gave_a_worker_its_last_job_is_observed(self):
        journal, worker = self.journal_with_leak(serves=True)
        with journal.test("test_b"):
            journal.add(events.Handover(worker.key, origin_in("test_b")))
        assert_names(hang_while_joining_threads(journal), "test_b", "observed")

    def test_a_job_that_the_worker_has_finished_does_not_count(self):
        journal, worker = self.journal_with_leak(serves=True)
        with journal.test("test_b"):
            journal.add(events.Handover(worker.key, origin_in("test_b")))
        idle = thread(frame("get", f"{STANDARD_LIBRARY}/queue.py"), of=worker)
        assert_names(hang_while_joining_threads(journal, idle), "test_a", "suspected")

    def test_its_starter_is_suspected_if_it_waits_for_a_lock(self):
        journal, worker = self.journal_with_leak()
        journal.pass_test("test_b")
        waiting = thread(frame("work"), of=worker, takes_lock=True)
        assert_names(hang_while_joining_threads(journal, waiting), "test_a", "suspected")

    def test_the_submitter_of_a_pools_job_is_observed(self):
        journal, worker = self.journal_with_leak(pooled=True)
        with journal.test("test_b"):
            journal.add(events.PoolJob(worker.ident, origin_in("test_b")))
        hang = hang_while_joining_threads(journal)
        assert hang.mechanism == "stuck-pool-job"
        assert_names(hang, "test_b", "observed")


class TestHangBeforeTheExit:
    def test_a_test_that_hangs_is_only_the_victim(self):
        journal = in_second_test()
        journal.hang(thread(frame("test_b")))
        hang = journal.finding("hang")
        assert hang.culprit is None
        assert hang.victim == nodeid("test_b")

    def test_the_earlier_test_whose_thread_holds_the_lock_is_suspected(self):
        journal = Journal()
        with journal.test("test_a"):
            holder = journal.leak("holder", by=origin_in("test_a"))
        journal.begin_test("test_b")
        journal.hang(thread(frame("test_b")), waits_for="a mutex", holder=holder.os_id)
        assert_names(journal.finding("hang"), "test_a", "suspected")

    def test_a_fixture_whose_teardown_hangs_is_suspected(self):
        journal = Journal()
        journal.pass_test("test_a")
        journal.add(events.Closing(), events.Step("fixture", "db", CONFTEST, scope="session"))
        journal.hang()
        culprit = journal.finding("hang").culprit
        assert culprit.fixture == "db"
        assert culprit.basis == "suspected"


class TestExitOrSignalInATest:
    def early_exit_from(self, *frames):
        journal = in_second_test()
        journal.add(events.ExitCall(list(frames), ident=PID, code=0), events.Exit(code=0))
        return journal.finding("early-exit")

    def test_the_test_that_calls_os_exit_is_observed(self):
        assert_names(self.early_exit_from(frame("test_b")), "test_b", "observed")

    def test_no_test_is_named_for_a_call_from_a_finalizer(self):
        culprit = self.early_exit_from(frame("__del__"), frame("test_b")).culprit
        assert culprit.nodeid is None
        assert culprit.basis == "suspected"

    def test_nobody_is_named_for_a_signal_from_outside(self):
        journal = in_second_test()
        journal.add(events.Signal("SIGTERM"), events.Exit(signal="SIGTERM"))
        killed = journal.finding("killed")
        assert killed.culprit is None
        assert killed.requested

    def killed_at_5_s_by_alarm(self, due):
        journal = Journal()
        with journal.test("test_a"):
            journal.add(events.StateLeft("alarm", "off", "on", origin_in("test_a"), due=due))
        journal.begin_test("test_b")
        journal.add(events.Exit(signal="SIGALRM", t=5.0))
        return journal.finding("killed")

    def test_the_test_that_left_the_alarm_is_observed(self):
        assert_names(self.killed_at_5_s_by_alarm(due=5.0), "test_a", "observed")

    def test_nobody_is_named_if_that_alarm_was_not_due(self):
        assert self.killed_at_5_s_by_alarm(due=60.0).culprit is None


class TestErrorInPytestItself:
    def error_after_a_test_left_the_directory(self, message):
        journal = Journal()
        with journal.test("test_a"):
            journal.add(events.StateLeft("cwd", ROOTDIR, "/gone", origin_in("test_a")))
        journal.add(events.Raised("FileNotFoundError", message, text="", frames=[]))
        journal.add(events.Exit(code=3))
        return journal.finding("hook-error")

    def test_the_test_whose_change_has_that_symptom_is_suspected(self):
        error = self.error_after_a_test_left_the_directory("No such file or directory: 'log.txt'")
        assert_names(error, "test_a", "suspected")

    def test_nobody_is_named_without_the_symptom(self):
        error = self.error_after_a_test_left_the_directory("No such file or directory: '/log.txt'")
        assert error.culprit is None


@pytest.mark.parametrize(
    ("origin", "basis"),
    [
        pytest.param(origin_in("test_a"), "observed", id="seen"),
        pytest.param(origin_in("test_a", certain=False), "suspected", id="start-not-seen"),
        pytest.param(origin_in("test_a", shared=True), "suspected", id="through-a-shared-worker"),
        pytest.param(origin_in("test_a", frame("<module>")), "suspected", id="on-import"),
    ],
)
def test_the_owner_of_a_leak_is_as_sure_as_its_origin(origin, basis):
    journal = Journal()
    with journal.test("test_a"):
        journal.leak("poller", by=origin)
    journal.finish_session()
    assert_names(journal.finding("thread-leak"), "test_a", basis)


def test_a_hung_async_test_is_shown_at_its_own_await():
    journal = in_second_test()
    tasks = [events.Task("other", [frame("poll")]), events.Task("own", [frame("test_b")])]
    journal.add(events.Inside(tasks=tasks))
    loop = thread(Frame("select", f"{STANDARD_LIBRARY}/selectors.py", 1))
    journal.hang(loop, spinning=False)
    hang = journal.finding("hang")
    assert "waiting for an `await`" in hang.summary
    assert [stack.thread for stack in hang.stacks if stack.focus] == ["MainThread", "task own"]
