"""The detector of asyncio tasks, which includes anyio's on that back end."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from typing import Any

from ...model.leak_rules import LeakMark
from ...model.structs import replace
from .. import frames
from ..context import Context
from ..owners import LiveOrigin, Owner, Owners
from . import private
from .detector import DURING_ATTRIBUTE, ORIGIN_ATTRIBUTE, Detector, OnFound, Tracked

#: How many frames may lie between our wrapper and the line that asked for the task.
_CREATE_DEPTH = 3


class AsyncioTask(Tracked):
    """An `asyncio.Task`. It is held weakly, so that it is collected when it would be without us."""

    kind = "task"
    ends_by_itself = False  # its loop stands still between tests

    def __init__(self, task: Any, origin: LiveOrigin, started: float) -> None:
        super().__init__(origin, started)
        self._task = weakref.ref(task)
        self._name = ""

    def is_alive(self) -> bool:
        task = self._task()
        if task is None or task.done():
            return False
        # The task's own name is seldom more than "Task-7".
        coroutine_name = getattr(task.get_coro(), "__qualname__", None)
        self._name = str(coroutine_name or task.get_name())
        return True

    def is_on(self, loop: object) -> bool:
        """Return True if the task belongs to this event loop."""
        task = self._task()
        return task is not None and task.get_loop() is loop

    def name(self) -> str:
        return self._name

    def marks(self) -> list[LeakMark]:
        cancelling = getattr(self._task(), "cancelling", None)  # new in Python 3.11
        if cancelling is not None and cancelling():
            return ["cancelled"]
        return []

    def stack(self) -> frames.RawStack:
        task = self._task()
        if task is None:
            return []
        return frames.awaited(task.get_coro())


class TaskDetector(Detector):
    """Wraps `create_task` of asyncio's loops, once asyncio is imported.

    `judge_now` is `Tracker.judge_now`, for the tasks that are about to be cancelled.
    """

    def __init__(
        self,
        context: Context,
        owners: Owners,
        found: OnFound,
        judge_now: Callable[[Callable[[Tracked], bool]], None],
    ) -> None:
        self._context = context
        self._owners = owners
        self._found = found
        self._judge_now = judge_now
        self._last_answer: tuple[LiveOrigin | None, bool] = (None, False)
        """The latest origin, and whether it is the user's. One line may make millions of tasks."""
        context.on_import.patch(private.EVENT_LOOP_MODULE, self._watch_loops)
        context.on_import.patch(private.RUNNER_MODULE, self._watch_runners)

    def _watch_loops(self, module: Any) -> None:
        context = self._context
        original = module.BaseEventLoop.create_task

        @functools.wraps(original)
        def create_task(loop: Any, *args: object, **kwargs: object) -> Any:
            __tracebackhide__ = True
            task = original(loop, *args, **kwargs)
            with context.shield:
                if loop.is_running():  # else it is most likely the task that runs the test
                    setattr(task, DURING_ATTRIBUTE, self._owners.running_test())
                    origin = self._origin_of_new_task(module.tasks.current_task(loop))
                    if origin is not None:
                        setattr(task, ORIGIN_ATTRIBUTE, origin)
                        self._found(AsyncioTask(task, origin, context.journal.now()))
            return task

        context.patches.replace(module.BaseEventLoop, "create_task", create_task)

    def _origin_of_new_task(self, parent_task: object) -> LiveOrigin | None:
        """Return who is creating a task, or None if it is a framework's own.

        A task is a framework's if no line of the user's has asked for it.
        """
        origin = self._owners.repeated_origin(_CREATE_DEPTH)
        inherited: LiveOrigin | None = getattr(parent_task, ORIGIN_ATTRIBUTE, None)
        if inherited is not None and inherited.owner is not origin.owner:
            # The parent task has run on into another's turn, and most likely works for its own.
            ancestor = inherited.parent or inherited
            return replace(origin, owner=inherited.owner, certain=False, parent=ancestor)

        last_origin, is_users = self._last_answer
        if origin is not last_origin:
            # The user's code that runs the loop is on the stack of every task, so it is no sign.
            is_users = self._has_users_code(private.frames_inside_loop(origin.stack), origin.owner)
            self._last_answer = (origin, is_users)
        return origin if is_users else None

    def _watch_runners(self, module: Any) -> None:
        """Judge a loop's tasks before a plugin closes it. That cancels them, and hides the leak."""
        name = private.task_canceller(module)
        if name is None:
            return
        original = getattr(module, name)

        def cancel_all(loop: Any) -> None:
            __tracebackhide__ = True
            with self._context.shield:
                if self._is_plugin_calling():
                    self._judge_now(functools.partial(_is_task_on, loop))
            original(loop)

        self._context.patches.replace(module, name, cancel_all)

    def _is_plugin_calling(self) -> bool:
        """Return True if neither the user's code nor a thread that we follow has made this call.

        When the user's own `asyncio.run` cancels its tasks, that is a proper clean-up.
        """
        origin = self._owners.origin()
        if not origin.certain or origin.parent is not None:
            return False
        return not self._has_users_code(origin.stack, origin.owner)

    def _has_users_code(self, stack: frames.RawStack, owner: Owner) -> bool:
        return any(self._owners.is_users(code.co_filename, owner) for code, _ in stack)


def _is_task_on(loop: object, tracked: Tracked) -> bool:
    return isinstance(tracked, AsyncioTask) and tracked.is_on(loop)
