"""Says how far a process has come, as data and in words.

The supervisor asks these questions too, while the journal is still growing, and the first test
waits for its imports. So this module imports little.
"""

from __future__ import annotations

from ..journal import events
from ..journal.facts import Facts
from ..journal.process_facts import ExecutionFacts, ProcessFacts
from ..model.kinds import EXIT_PHASES, TEST_PHASES, Phase
from ..model.layout import MAIN
from ..model.signals import STOP_REQUESTS

#: "startup" and "collection".
_PHASES_BEFORE_TESTS = 2
_PHASE_WORDS: dict[Phase, str] = {
    "startup": "during start-up",
    "collection": "during collection",
    "tests": "between two tests",
    "session-finish": "while the session was finishing",
    "unconfigure": "during pytest_unconfigure",
    "thread-join": "while Python was joining threads",
    "atexit": "while Python was running atexit handlers",
    "finalize": "while Python was shutting down",
    "native-exit": "after Python had shut down",
}
#: Names that keep their small letter at the start of a sentence.
_LOWER_CASE_NAMES = ("pytest", "xdist", "os.")


def current_step(process: ProcessFacts) -> events.Step | None:
    """Return the innermost fixture, hook or atexit handler that a process is in.

    The probe's own wait for leaked threads is a step too, but it is nobody's code.
    """
    for step in reversed(process.steps):
        if step.kind != "grace":
            return step
    return None


def phase_of(process: ProcessFacts) -> Phase:
    """Return a process's phase, with the teardown of a fixture counted as a phase of its own."""
    step = current_step(process)
    if step and step.kind == "fixture":
        return "fixture-teardown"
    return process.phase


def unfinished_test(process: ProcessFacts) -> ExecutionFacts | None:
    """Return the test whose setup, call or own teardown a process is in."""
    running = process.running
    if running and not running.finished and process.phase in TEST_PHASES:
        return running
    return None


def tests_were_done(process: ProcessFacts) -> bool:
    """Return True if a process has no more tests to run. If it dies before, it dies *mid-run*."""
    if process.closing is not None:
        return unfinished_test(process) is None
    # Wrappers of the test loop run after the last test, but before the controller closes.
    step = current_step(process)
    if step is None or step.name != "pytest_runtestloop":
        return False
    return len(process.timeline) > _PHASES_BEFORE_TESTS


def is_hosted(process: ProcessFacts) -> bool:
    """Return True if another program, the *host*, called `pytest.main()` in this process."""
    return process.start is not None and process.start.hosted


def is_remote(process: ProcessFacts) -> bool:
    """Return True for an xdist worker on another machine, where no supervisor sees it."""
    return process.start is not None and not process.start.local


def returned_status(process: ProcessFacts) -> int | None:
    """Return the status that pytest returned, or None if it raised or never came that far."""
    return process.done.status if process.done else None


def exit_code_of(process: ProcessFacts) -> int | None:
    """Return a process's exit code. If nobody saw that, it is what was passed to `os._exit`."""
    end = process.exit
    if end is None:
        return None
    if end.code is not None or process.exit_call is None:
        return end.code
    if end.signal or end.overdue or process.hang or process.fault:
        return None  # that call is not what ended it
    if process.done and is_hosted(process):
        return None  # the call was the host's
    return process.exit_call.code


def is_closed_output(error: events.Raised) -> bool:
    """Return True if an error only means that the reader of pytest's output has gone."""
    return error.exception == "BrokenPipeError" and not error.frames


def was_interrupted(facts: Facts) -> bool:
    """Return True if the attempt was stopped early, as by Ctrl-C, a signal or the deadline."""
    if facts.deadline:
        return True
    processes = facts.processes.values()
    # These are hangs that a request to stop came upon, as opposed to those that we ended.
    found_stuck = [process.hang for process in processes if process.hang and not process.hang.ended]
    if found_stuck:
        # After the last test, the request cut nothing short: the hang is the whole story.
        return any(hang.mid_run for hang in found_stuck)
    if any(process.interrupted for process in processes):
        return True

    main = facts.main
    if any(is_closed_output(error) for error in main.errors):
        return True
    if main.exit and main.exit.signal in STOP_REQUESTS:
        return True
    # Python swallows a Ctrl-C that comes while it joins threads or runs atexit handlers.
    if main.done and main.phase in EXIT_PHASES:
        return any(signal.t > main.done.t for signal in facts.signals)
    return False


def describe_step(step: events.Step) -> str:
    """Return a phrase such as "the teardown of session fixture 'db'"."""
    if step.kind == "fixture":
        return f"the teardown of {step.scope} fixture '{step.name}'"
    if step.kind == "setup":
        return f"the setup of {step.scope} fixture '{step.name}'"
    if step.kind == "atexit":
        return f"atexit handler {step.name}"
    return step.label


def describe_activity(process: ProcessFacts, phase: Phase | None = None) -> str:
    """Return a phrase for what a process is doing, such as "in the setup of test_a.py::test_b".

    Pass `phase` if its stacks show a later one than its journal does.
    """
    if step := current_step(process):
        return f"in {describe_step(step)}"
    if process.running and process.phase in TEST_PHASES:
        if process.running.finished:
            return "while class, module or session fixtures were being torn down"
        if process.phase == "call":
            return f"in {process.running.nodeid}"
        return f"in the {process.phase} of {process.running.nodeid}"
    if process.collecting:
        return f"while collecting {process.collecting}"
    return _PHASE_WORDS.get(phase or process.phase, f"in phase {process.phase}")


def describe_process(facts: Facts, process: ProcessFacts) -> str:
    """Return what to call a process in a message, such as "xdist worker gw0"."""
    if process.name != MAIN:
        return f"xdist worker {process.name}"
    if len(facts.processes) > 1:
        return "the xdist controller"
    return "pytest"


def capitalized(text: str) -> str:
    """Return a text as the start of a sentence."""
    if text.startswith(_LOWER_CASE_NAMES):
        return text
    return text[:1].upper() + text[1:]
