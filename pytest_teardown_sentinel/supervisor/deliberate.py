"""Reads the source of a stack's frames, to tell whether an earlier test could be to blame.

`ctypes.string_at(0)` faults in any process, so there is no use in looking for a cause elsewhere.
But `ctypes.string_at(address)` may read what another test freed, `if closed: os.abort()` may act
on what another test closed, and `with lock:` may wait for what another test never released.

Take a crash in this test::

    def segfault():
        ctypes.string_at(0)

    def test_a():
        segfault()

The innermost frame makes a faulting call with literal arguments, and no `if` or `return` comes
before it. Its caller calls it just as surely. So `segfault` and `test_a` are bound to crash.

The supervisor does this, and not the analysis, because a report may be made where the source is
missing or has changed.
"""

from __future__ import annotations

import ast
import warnings
from collections.abc import Iterable, Sequence

from ..journal.events import Step, ThreadDump
from ..model.sources import Frame, portable
from ..system.real import read_file

#: With literal arguments, nothing that another test has done decides whether these fault.
_FAULTING_CALLS = {
    "os.abort",
    "ctypes.memmove",
    "ctypes.memset",
    "ctypes.string_at",
    "ctypes.wstring_at",
    "faulthandler._read_null",
    "faulthandler._sigabrt",
    "faulthandler._sigfpe",
    "faulthandler._sigsegv",
}
_FUNCTION_NODES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
#: After one of these, the rest of a function may not run.
_WAYS_OUT = (ast.If, ast.Match, ast.Return)


def bound_to_crash(threads: Sequence[ThreadDump], step: Step | None) -> list[str]:
    """Return the names of the functions, in this crash, that crash whatever has run before.

    `step` is the teardown, hook or atexit handler that the process was in, if any.
    """
    if step is not None and _was_registered_to_fault(step):
        return [step.name]
    for thread in threads:
        if thread.current:
            return _crashing_chain(thread.python)
    return []


def mark_lock_takers(threads: Sequence[ThreadDump]) -> None:
    """Set `takes_lock` on each thread whose innermost line looks like `with lock:`."""
    # A pool's many threads wait on the same line, and its file is parsed only once for them.
    answers: dict[tuple[str | None, int | None], bool] = {}
    for thread in threads:
        if not thread.python:
            continue
        frame = thread.python[0]
        place = (frame.file, frame.line)
        if place not in answers:
            answers[place] = _takes_lock(frame)
        thread.takes_lock = answers[place]


def _takes_lock(frame: Frame) -> bool:
    """Return True if the frame's line enters a named object, or calls an `acquire` method."""
    if portable(frame.file or "") == "threading.py":  # an event or a condition has a lock inside
        return False
    return any(_takes_lock_at(node, frame.line) for node in _nodes_of(frame))


def _takes_lock_at(node: ast.AST, line: int | None) -> bool:
    if isinstance(node, ast.withitem):
        entered = node.context_expr
        return isinstance(entered, ast.Name | ast.Attribute) and _spans(entered, line)
    if isinstance(node, ast.Call):
        return _spans(node, line) and _last_name(node) == "acquire"
    return False


def _crashing_chain(frames: Sequence[Frame]) -> list[str]:
    """Return the functions on a faulting thread's stack that always crash, innermost first.

    The innermost always makes a faulting call, and each of the others always calls the one before.
    """
    bound: list[str] = []
    for frame in frames:
        if portable(frame.file or "").endswith("ctypes/__init__.py"):
            continue  # `string_at` and its like are thin wrappers, so their caller counts
        calls = _unconditional_calls(frame)
        if bound:
            crashes = any(_last_name(call) == bound[-1] for call in calls)
        else:
            crashes = any(_always_faults(call) for call in calls)
        if not crashes:
            break
        bound.append(frame.function)
    return bound


def _was_registered_to_fault(step: Step) -> bool:
    """Return True if a step comes from a line such as `atexit.register(os.abort)`."""
    if step.origin is None or not step.origin.frames:
        return False
    frame = step.origin.frames[0]
    for node in _nodes_of(frame):
        if not isinstance(node, ast.Call) or not _spans(node, frame.line):
            continue
        if _last_name(node) == "register" and node.args:
            function, *arguments = node.args
            return _always_faults(ast.Call(function, arguments, node.keywords))
    return False


def _last_name(call: ast.Call) -> str:
    """Return the last part of the name that is called: "acquire" for `self.lock.acquire()`."""
    return ast.unparse(call.func).rpartition(".")[2]


def _always_faults(call: ast.Call) -> bool:
    """Return True for one of `_FAULTING_CALLS` with nothing but literals as arguments."""
    if ast.unparse(call.func) not in _FAULTING_CALLS:
        return False
    arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
    return all(isinstance(argument, ast.Constant) for argument in arguments)


def _unconditional_calls(frame: Frame) -> list[ast.Call]:
    """Return the calls on the frame's line that its function makes every time."""
    calls = []
    for statement in _body_of(frame):
        call = _outermost_call(statement)
        if call is not None and _spans(statement, frame.line):
            calls.append(call)
        if any(isinstance(node, _WAYS_OUT) for node in ast.walk(statement)):
            break
    return calls


def _outermost_call(statement: ast.stmt) -> ast.Call | None:
    """Return the call in a statement of the form `f()`, `x = f()` or `return f()`."""
    if not isinstance(statement, ast.Expr | ast.Assign | ast.Return):
        return None
    if not isinstance(statement.value, ast.Call):
        return None
    return statement.value


def _body_of(frame: Frame) -> list[ast.stmt]:
    """Return the statements of the frame's function, or none if it cannot be found."""
    for node in _nodes_of(frame):
        if not isinstance(node, _FUNCTION_NODES) or not _spans(node, frame.line):
            continue
        if isinstance(node, ast.Lambda):
            if frame.function == "<lambda>":
                return [ast.copy_location(ast.Return(node.body), node)]
        elif node.name == frame.function:
            return node.body
    return []


def _nodes_of(frame: Frame) -> Iterable[ast.AST]:
    """Return every node of the frame's file, or none if that cannot be read."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.walk(ast.parse(read_file(frame.file or "")))
    except (SyntaxError, ValueError, RecursionError):
        return ()


def _spans(node: ast.stmt | ast.expr, line: int | None) -> bool:
    """Return True if a line is one of those that a node is written on."""
    if line is None:
        return False
    last_line = node.end_lineno or node.lineno
    return node.lineno <= line <= last_line
