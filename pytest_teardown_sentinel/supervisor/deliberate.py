"""Reads from the source whether a crash or a wait had to happen, whatever earlier tests have done.

`ctypes.string_at(0)` faults in any process. `ctypes.string_at(address)` may be reading what
another test freed, and `if closed: os.abort()` may be acting on what another test closed.
`with lock:` may be waiting for what another test never released.
"""

from __future__ import annotations

import ast
import warnings
from collections.abc import Iterable, Sequence

from ..journal.events import Step, ThreadDump
from ..model.sources import Frame, portable
from ..system.real import read_file

#: With literal arguments, nothing that another test has done decides whether these fault.
_FAULTING = {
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
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_WAYS_OUT = (ast.If, ast.Match, ast.Return)


def bound_to_crash(threads: Sequence[ThreadDump], step: Step | None) -> list[str]:
    """Return the names of the functions, in this crash, that crash whatever has run before."""
    if step and step.origin and any(map(_registers_a_fault, step.origin.frames[:1])):
        return [step.name]
    for thread in threads:
        if thread.current:
            return _crashing_chain(thread.python)
    return []


def mark_lock_takers(threads: Sequence[ThreadDump]) -> None:
    """Set `takes_lock` on each thread whose innermost line is such as `with lock:`."""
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

    The innermost makes a faulting call on no condition, and each of the others calls the one
    before it on no condition.
    """
    bound: list[str] = []
    for frame in frames:
        if portable(frame.file or "").endswith("ctypes/__init__.py"):
            continue
        calls = _unconditional_calls(frame)
        if bound:
            crashes = any(_last_name(call) == bound[-1] for call in calls)
        else:
            crashes = any(_always_faults(call) for call in calls)
        if not crashes:
            break
        bound.append(frame.function)
    return bound


def _registers_a_fault(frame: Frame) -> bool:
    """Return whether the frame's line is one such as `atexit.register(os.abort)`."""
    for node in _nodes_of(frame):
        if not isinstance(node, ast.Call) or not _spans(node, frame.line):
            continue
        if _last_name(node) == "register" and node.args:
            return _always_faults(ast.Call(node.args[0], node.args[1:], node.keywords))
    return False


def _last_name(call: ast.Call) -> str:
    return ast.unparse(call.func).rpartition(".")[2]


def _always_faults(call: ast.Call) -> bool:
    if ast.unparse(call.func) not in _FAULTING:
        return False
    arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
    return all(isinstance(argument, ast.Constant) for argument in arguments)


def _unconditional_calls(frame: Frame) -> list[ast.Call]:
    """Return the calls on the frame's line that its function makes every time."""
    calls = []
    for statement in _body_of(frame):
        is_simple = isinstance(statement, ast.Expr | ast.Assign | ast.Return)
        if is_simple and _spans(statement, frame.line):
            value = getattr(statement, "value", None)
            if isinstance(value, ast.Call):
                calls.append(value)
        if any(isinstance(node, _WAYS_OUT) for node in ast.walk(statement)):
            break
    return calls


def _body_of(frame: Frame) -> list[ast.stmt]:
    """Return the statements of the frame's function, or none if it cannot be found."""
    for node in _nodes_of(frame):
        if not isinstance(node, _FUNCTIONS) or not _spans(node, frame.line):
            continue
        if getattr(node, "name", "<lambda>") != frame.function:
            continue
        if isinstance(node, ast.Lambda):
            return [ast.copy_location(ast.Return(node.body), node)]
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
    return line is not None and node.lineno <= line <= (node.end_lineno or node.lineno)
