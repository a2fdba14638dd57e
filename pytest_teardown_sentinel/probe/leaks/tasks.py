"""The detector of asyncio tasks, which includes anyio's on that back end."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from typing import Any

from ...model.structs import replace
from .. import frames, private
from ..context import Context
from ..owners import Origin, Owners
from .detector import Detector, Tracked

_ORIGIN = "_teardown_sentinel_origin"


class Task(Tracked):
    kind = "task"
    ends_by_itself = False  # its loop stands still between tests

    def __init__(self, task: Any, origin: Origin, started: float) -> None:
        super().__init__(origin, started)
        self._task = weakref.ref(task)
        self._name = ""

    def alive(self) -> bool:
        task = self._task()
        if task is None or task.done():
            return False
        self._name = str(getattr(task.get_coro(), "__qualname__", None) or task.get_name())
        return True

    def is_on(self, loop: object) -> bool:
        task = self._task()
        return task is not None and task.get_loop() is loop

    def name(self) -> str:
        return self._name

    def marks(self) -> list[str]:
        cancelling = getattr(self._task(), "cancelling", lambda: 0)
        return ["cancelled"] if cancelling() else []

    def stack(self) -> frames.RawStack:
        task = self._task()
        return frames.awaited(task.get_coro()) if task else []


class Tasks(Detector):
    def __init__(self, context: Context, owners: Owners, found: Callable[[Tracked], None]) -> None:
        super().__init__(context, owners, found)
        self._last: tuple[Origin, bool] | None = None
        context.on_import.patch("asyncio.base_events", self._watch_loops)
        context.on_import.patch("asyncio.runners", self._watch_runners)

    def _watch_loops(self, module: Any) -> None:
        context, original = self._context, module.BaseEventLoop.create_task

        @functools.wraps(original)
        def create_task(loop: Any, *args: object, **kwargs: object) -> Any:
            __tracebackhide__ = True
            task = original(loop, *args, **kwargs)
            with context.shield:
                if loop.is_running() and (origin := self._origin(module.tasks.current_task(loop))):
                    setattr(task, _ORIGIN, origin)
                    self._found(Task(task, origin, context.journal.now()))
            return task

        context.patches.replace(module.BaseEventLoop, "create_task", create_task)

    def _origin(self, parent: Any) -> Origin | None:
        """None for a framework's own task, which no line of the user's has asked for."""
        origin = self._owners.repeated_origin(3)
        if self._last is None or self._last[0] is not origin:
            files = (code.co_filename for code, _ in _inside_the_loop(origin.stack))
            self._last = origin, any(self._owners.is_users(file, origin.owner) for file in files)
        inherited: Origin | None = getattr(parent, _ORIGIN, None)
        if inherited and inherited.owner is not origin.owner:  # it runs on in another's turn
            return replace(
                origin, owner=inherited.owner, certain=False, parent=inherited.parent or inherited
            )
        return origin if self._last[1] else None

    def _watch_runners(self, module: Any) -> None:
        """A plugin cancels what is left when it closes its loop, which would hide the leak."""
        if (name := private.task_canceller(module)) is None:
            return
        context, original = self._context, getattr(module, name)

        def cancel_all(loop: Any) -> None:
            __tracebackhide__ = True
            with context.shield:
                origin = self._owners.origin()
                files = (code.co_filename for code, _ in origin.stack)
                if (
                    origin.certain
                    and not origin.parent
                    and not any(self._owners.is_users(file, origin.owner) for file in files)
                ):
                    self.judge_now(lambda one: isinstance(one, Task) and one.is_on(loop))
            original(loop)

        context.patches.replace(module, name, cancel_all)


def _inside_the_loop(stack: frames.RawStack) -> frames.RawStack:
    names = [code.co_name for code, _ in stack]
    return stack[: names.index("_run_once")] if "_run_once" in names else stack
