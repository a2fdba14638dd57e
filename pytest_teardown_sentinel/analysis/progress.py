"""How far a process had come when its journal ends, as data and in words."""

from __future__ import annotations

from ..journal import events
from ..journal.facts import ExecutionFacts, Facts, ProcessFacts
from ..model.kinds import EXIT_PHASES, TEST_PHASES
from ..model.layout import MAIN
from ..model.signals import STOP_REQUESTS

_PHASE_WORDS = {
    "startup": "while pytest was starting",
    "collection": "during collection",
    "tests": "between two tests",
    "session-finish": "while the session was finishing",
    "unconfigure": "while pytest was unconfiguring",
    "thread-join": "while Python was joining threads",
    "atexit": "while Python was running atexit handlers",
    "finalize": "while Python was shutting down",
    "native-exit": "after Python had shut down",
}


def current_step(process: ProcessFacts) -> events.Step | None:
    return next((step for step in process.steps[::-1] if step.kind != "grace"), None)


def phase_of(process: ProcessFacts) -> str:
    step = current_step(process)
    return "fixture-teardown" if step and step.kind == "fixture" else process.phase


def unfinished_test(process: ProcessFacts) -> ExecutionFacts | None:
    running = process.running
    return running if running and not running.finished and process.phase in TEST_PHASES else None


def tests_were_done(process: ProcessFacts) -> bool:
    if process.closing is None:
        # Wrappers of the test loop run after the last test, but before the controller closes.
        step = current_step(process)
        return bool(step and step.name == "pytest_runtestloop" and process.timeline[2:])
    return unfinished_test(process) is None


def was_interrupted(facts: Facts) -> bool:
    hangs = [process.hang for process in facts.processes.values() if process.hang]
    if facts.deadline or any(hang.mid_run and not hang.ended for hang in hangs):
        return True
    if any(not hang.ended for hang in hangs):
        return False  # the signal only found it stuck
    if any(process.interrupt for process in facts.processes.values()):
        return True
    main = facts.main
    if any(error.exception == "BrokenPipeError" and not error.frames for error in main.errors):
        return True
    if main.exit and main.exit.signal in STOP_REQUESTS:
        return True
    # Python swallows a Ctrl-C that comes while it joins threads or runs atexit handlers.
    return main.phase in EXIT_PHASES and any(
        main.done and signal.t > main.done.t for signal in facts.signals
    )


def describe_step(step: events.Step) -> str:
    if step.kind == "fixture":
        return f"the teardown of {step.scope} fixture '{step.name}'"
    if step.kind == "setup":
        return f"the setup of {step.scope} fixture '{step.name}'"
    if step.kind == "atexit":
        return f"atexit handler {step.name}"
    return step.label


def where(process: ProcessFacts, phase: str | None = None) -> str:
    """A phrase such as "in the call of test_a.py::test_b"."""
    if step := current_step(process):
        return f"in {describe_step(step)}"
    if process.running and process.phase in TEST_PHASES:
        if process.running.finished:
            return "while wider fixtures were being torn down"
        part = "" if process.phase == "call" else f"the {process.phase} of "
        return f"in {part}{process.running.nodeid}"
    if process.collecting:
        return f"while collecting {process.collecting}"
    return _PHASE_WORDS.get(phase or process.phase, f"in phase {process.phase}")


def who(facts: Facts, process: ProcessFacts) -> str:
    if process.name != MAIN:
        return f"xdist worker {process.name}"
    return "the xdist controller" if len(facts.processes) > 1 else "pytest"


def sentence(text: str) -> str:
    return text if text.startswith(("pytest", "xdist", "os.")) else text[:1].upper() + text[1:]


_OBSTACLES = {
    "no-tool": "For native stacks, install pystack (our `native` extra) or gdb.",
    "refused": "ptrace was refused, so there are no native stacks. Allow it, as with "
    "`docker run --cap-add SYS_PTRACE`.",
    "off": "For native stacks, leave --sentinel-native-stacks at auto.",
    "terminal": "There are no native stacks, because stopping the host for them would send it to "
    "the shell's background. For those, run pytest itself.",
}


def missing_stacks_note(process: ProcessFacts) -> str | None:
    if any(thread.native for dump in process.dumps for thread in dump.threads):
        return None
    return next((_OBSTACLES[d.obstacle] for d in process.dumps if d.obstacle in _OBSTACLES), None)
