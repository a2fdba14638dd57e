"""Every use of a private API of pytest, pluggy, xdist or the standard library.

Each function gives an empty answer when the API has changed, so that only its feature is lost.
"""

from __future__ import annotations

import argparse
import contextlib
import sys
import threading
from collections.abc import Callable, Iterator
from types import FrameType, ModuleType
from typing import Any

import pytest

from ..system.processes import await_exit
from .differences import safe_repr


def _callers_of_prepareconfig() -> Iterator[FrameType]:
    """The frames above the innermost `_prepareconfig`, so an in-process pytester is its own run."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_name != "_prepareconfig":
        frame = frame.f_back
    while frame and (frame := frame.f_back):
        yield frame


def pytest_is_the_program() -> bool:
    """True under `pytest` and `python -m pytest`, false under `pytest.main()`."""
    for frame in _callers_of_prepareconfig():
        if frame.f_globals.get("__name__") != "_pytest.config":
            break
        if frame.f_code.co_name in ("console_main", "_console_main"):
            return True
    return False


def is_hosted() -> bool:
    """Whether a script of the user's called pytest. It must not be started again, and may go on."""
    for frame in _callers_of_prepareconfig():
        module = str(frame.f_globals.get("__name__")).partition(".")[0]
        path = frame.f_code.co_filename.replace("\\", "/").split("/")
        program = path[-2] if path[-1] == "__main__.py" and path[1:] else path[-1]
        known = ("_pytest", "runpy", "pytest", "py.test", "coverage", "cProfile", "profile")
        if module not in known and program.removesuffix(".py").removesuffix(".exe") not in known:
            return path != ["<string>"] or frame.f_back is None  # cProfile runs such a string
    return False


def inside_a_session() -> bool:
    """Whether a test of another pytest in this process has called this one."""
    return any(f.f_code.co_name == "wrap_session" for f in _callers_of_prepareconfig())


def before_joining_threads(function: Callable[[], None]) -> None:
    """The first that Python does when the program is over. If it is past that, it is now."""
    try:
        threading._register_atexit(function)  # type: ignore[attr-defined]
    except AttributeError:
        pass
    except RuntimeError:
        function()


def raw_ini(config: pytest.Config, name: str) -> object:
    return getattr(getattr(config, "_inicfg", {}).get(name), "value", None)


def thread_target(thread: object) -> object:
    return getattr(thread, "_target", None) or getattr(thread, "function", None)


def queue_methods(module: ModuleType) -> list[tuple[type, str, str]]:
    """Each kind of queue, with the methods that add and take one item."""
    kinds = [getattr(module, name) for name in ("Queue", "LifoQueue", "PriorityQueue")]
    return [(kind, "_put", "_get") for kind in kinds if {"_put", "_get"} <= vars(kind).keys()]


def timeout_actions(module: ModuleType) -> list[str]:
    """What pytest-timeout calls when a test's time is up."""
    return [name for name in ("timeout_sigalrm", "timeout_timer") if hasattr(module, name)]


def all_tasks() -> list[Any]:
    """The unfinished ones of every event loop."""
    tasks = sys.modules.get("asyncio.tasks")
    known = getattr(tasks, "_all_tasks", None) or getattr(tasks, "_scheduled_tasks", ())
    found = {*known}
    with contextlib.suppress(RuntimeError):
        found |= tasks.all_tasks() if tasks else set()
    return [task for task in found if not task.done()]


def task_canceller(module: ModuleType) -> str | None:
    """What asyncio's runner calls for the tasks that are left when its loop closes."""
    return "_cancel_all_tasks" if hasattr(module, "_cancel_all_tasks") else None


def status_methods(popen: type) -> list[str]:
    """Those that set `returncode`."""
    names = ("_wait", "_internal_poll") if sys.platform == "win32" else ("_handle_exitstatus",)
    return [name for name in names if hasattr(popen, name)]


def signal_handler_reader() -> Callable[[int], object]:
    """`signal.getsignal` takes ten times as long, to turn its answer into an enum."""
    return sys.modules["_signal"].getsignal  # type: ignore[no-any-return]


def loop_thread(loop: object) -> int | None:
    return getattr(loop, "_thread_id", None)


def started_by_debugger() -> bool:
    return "pydevd" in sys.modules or any(
        frame.f_globals.get("__name__") == "bdb" for frame in _callers_of_prepareconfig()
    )


def worker_input() -> dict[str, Any] | None:
    """In an xdist worker, what will become `config.workerinput` once the conftests have loaded."""
    for frame in _callers_of_prepareconfig():
        found = frame.f_globals.get("workerinput")
        return found if isinstance(found, dict) else None
    return None


def fixture_class() -> Any:
    """The class whose `finish(request)` tears one fixture down."""
    found = getattr(sys.modules.get("_pytest.fixtures"), "FixtureDef", None)
    return found if hasattr(found, "finish") else None


def replace_hook_function(implementation: Any, function: object) -> bool:
    try:
        implementation.function = function
    except AttributeError:
        return False
    return True


def worker_process(node: Any) -> Any:
    """The Popen of a worker that runs on this machine."""
    if not node.gateway.spec.popen or node.gateway.spec.via:
        return None
    return getattr(getattr(node.gateway, "_io", None), "popen", None)


def worker_exit_limit(config: pytest.Config) -> float:
    """How long xdist waits for its workers before it kills them."""
    manager = getattr(config.pluginmanager.get_plugin("dsession"), "nodemanager", None)
    return float(getattr(manager, "EXIT_TIMEOUT", 10))


def delay_kill(worker: Any, seconds: float | None) -> None:
    """Make execnet's kill of this Popen wait. A higher limit in xdist would slow other waits."""
    kill = worker.kill

    def wait_then_kill() -> None:
        await_exit(worker, seconds)
        kill()

    worker.kill = wait_then_kill


def subtest_being_reported() -> str:
    """Return the label of the subtest whose report is being made. It is empty for any other.

    pytest adds the label to the report only after the hooks that may change its outcome have run.
    """
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_name != "call_and_report":
        module = str(frame.f_globals.get("__name__"))
        if module in _SUBTEST_MODULES and (subtest := _subtest_in(frame)):
            message, parameters = subtest
            words = [f"{name}={safe_repr(value)}" for name, value in parameters.items()]
            if isinstance(message, str):
                words.insert(0, message)
            return ", ".join(words) or "(no label)"
        frame = frame.f_back
    return ""


_SUBTEST_MODULES = ("_pytest.subtests", "_pytest.unittest", "pytest_subtests.plugin")


def _subtest_in(frame: FrameType) -> tuple[object, dict[str, object]] | None:
    """Return the message and parameters of the subtest that this frame of pytest's reports."""
    if frame.f_code.co_name == "__exit__":  # the `subtests` fixture's
        manager = frame.f_locals.get("self")
        return getattr(manager, "msg", None), dict(getattr(manager, "kwargs", {}))
    if frame.f_code.co_name.endswith("addSubTest"):  # unittest's
        test = frame.f_locals.get("test")
        return getattr(test, "_message", None), dict(getattr(test, "params", {}))
    return None


def is_usage_error(error: BaseException) -> bool:
    return isinstance(error, pytest.UsageError) or type(error).__name__ == "ConftestImportFailure"


def thread_object(ident: int) -> object:
    """Unlike threading.current_thread(), this never invents a Thread for a foreign thread."""
    return getattr(threading, "_active", {}).get(ident)


def thread_frames() -> dict[int, FrameType]:
    return sys._current_frames()


def pool_work_item(module: ModuleType) -> Any:
    """The class of which a pool makes one for each job."""
    found = getattr(module, "_WorkItem", None)
    return found if isinstance(found, type) else None


def pool_jobs(thread: object) -> list[Any] | None:
    """The unfinished futures, if this thread manages a ProcessPoolExecutor (or loky's)."""
    pending = getattr(thread, "__dict__", {}).get("pending_work_items")
    return [item.future for item in list(pending.values())] if isinstance(pending, dict) else None


def process_work(process: object) -> tuple[object, list[object]]:
    """The function that a multiprocessing.Process is yet to run, and the objects that it gets."""
    target = getattr(process, "_target", None) or getattr(process, "run", None)
    given = [*getattr(process, "_args", ()), *getattr(process, "_kwargs", {}).values()]
    return target, [*given, *vars(process).values()]  # a subclass keeps them as attributes


def fork_server_of(process: object) -> int | None:
    """The pid of the fork server that started this multiprocessing.Process, if one did."""
    if getattr(getattr(process, "_popen", None), "method", None) != "forkserver":
        return None
    server = getattr(sys.modules.get("multiprocessing.forkserver"), "_forkserver", None)
    return getattr(server, "_forkserver_pid", None)


def spawn_method(popen: type) -> str | None:
    """Wrapping `__init__` instead would shift the stack level of Popen's own warnings."""
    return "_execute_child" if hasattr(popen, "_execute_child") else None


def redirect_junit(config: pytest.Config, path: str) -> None:
    for plugin in config.pluginmanager.get_plugins():
        if type(plugin).__name__ == "LogXML":
            plugin.__dict__["logfile"] = path


def move_cache(config: pytest.Config, folder: str) -> None:
    """`-o cache_dir=` would be an unknown option for those who disable the cache."""
    getattr(config, "_inicache", {})["cache_dir"] = folder


def parsed_options(config: pytest.Config, args: list[str]) -> list[tuple[str, list[str]]]:
    """Each option in `args` by its destination, with its values, as pytest's parser reads them."""
    if not any(arg[:1] in "-@" for arg in args):
        return []
    own: Any = getattr(config, "_parser", None)
    known = getattr(own, "optparser", None) or own._getparser()
    found: list[tuple[str, list[str]]] = []

    class Record(argparse.Action):
        def __call__(self, _: object, __: object, values: Any, name: str | None = None) -> None:
            given = values if isinstance(values, list) else [] if values is None else [values]
            joined = len(given) == 1 and str(name).startswith("--")
            found.append((self.dest, [f"{name}={given[0]}"] if joined else [str(name), *given]))

    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, fromfile_prefix_chars="@")
    parser.error = _refuse  # type: ignore[method-assign, assignment]
    names = {arg.partition("=")[0] for arg in args}
    for name, action in known._option_string_actions.items():  # adding them all would take 3 ms
        if len(name) == 2 or name in names or any(arg[:1] == "@" for arg in args):
            parser.add_argument(name, dest=action.dest, nargs=action.nargs, action=Record)
    parser.parse_known_args(args)
    return found


def _refuse(message: str) -> None:
    raise ValueError(message)


def coverage_limit(config: pytest.Config) -> float | None:
    plugin: Any = config.pluginmanager.get_plugin("_cov")
    active = plugin is not None and not getattr(plugin, "_disabled", False)
    return getattr(plugin.options, "cov_fail_under", None) if active else None


def coverage_was_judged(config: pytest.Config) -> bool:
    return getattr(config.pluginmanager.get_plugin("_cov"), "cov_total", None) is not None


def fails_on_rerun_pass(config: pytest.Config) -> bool:
    """Return True if pytest-rerunfailures' gate is on. It sees no rerun in an xdist worker."""
    is_on = bool(config.getoption("fail_on_flaky", False))
    return is_on and not config.pluginmanager.has_plugin("dsession")


def warnings_limit(config: pytest.Config) -> int | None:
    read = getattr(config.pluginmanager.get_plugin("terminalreporter"), "_get_max_warnings", None)
    return read() if read else None


def warnings_seen(terminalreporter: Any) -> int:
    return len(terminalreporter.stats.get("warnings", ()))


def status_of(terminalreporter: Any) -> int:
    return int(terminalreporter._session.exitstatus)


def stopped_early(terminalreporter: Any) -> bool:
    session = getattr(terminalreporter, "_session", None)
    return session is None or bool(session.shouldfail or session.shouldstop)
