"""Every use of a private API of pytest, pluggy, other plugins or the standard library.

When a new release of one of those breaks us, this is the place to look. Where it can, a function
gives an empty answer if its API has gone, so that only one feature is lost. The caller may tell the
user so with `Context.lose_feature`.

Call these as `private.name(...)`, which lets our tests stand in for a missing API. The plugin loads
this package before it knows whether it is switched on, so it must stay cheap to import.
"""

from .command_line import parsed_options
from .other_plugins import (
    coverage_limit,
    coverage_was_judged,
    delay_kill,
    fails_on_rerun_pass,
    has_xdist_workers,
    is_local_worker,
    measures_coverage,
    node_of_report,
    timeout_actions,
    worker_exit_limit,
    worker_id,
    worker_output,
    worker_process,
)
from .pytest_internals import (
    PYTEST_IMPLEMENTATION,
    PYTEST_PACKAGES,
    cache_has_failures,
    crash_message,
    doctest_failures,
    fixture_class,
    is_early_stop,
    is_usage_error,
    is_usual_stream,
    move_cache,
    raw_ini,
    redirect_junit,
    replace_hook_function,
    session_status,
    stopped_early,
    subtest_being_reported,
    warnings_limit,
    warnings_seen,
)
from .startup import (
    inside_a_session,
    is_hosted,
    pytest_is_the_program,
    started_by_debugger,
    worker_input,
)
from .stdlib_internals import (
    all_tasks,
    before_joining_threads,
    empty_partial,
    frame_above,
    is_held_lock,
    lock_owner,
    thread_frames,
)

__all__ = [
    "PYTEST_IMPLEMENTATION",
    "PYTEST_PACKAGES",
    "all_tasks",
    "before_joining_threads",
    "cache_has_failures",
    "coverage_limit",
    "coverage_was_judged",
    "crash_message",
    "delay_kill",
    "doctest_failures",
    "empty_partial",
    "fails_on_rerun_pass",
    "fixture_class",
    "frame_above",
    "has_xdist_workers",
    "inside_a_session",
    "is_early_stop",
    "is_held_lock",
    "is_hosted",
    "is_local_worker",
    "is_usage_error",
    "is_usual_stream",
    "lock_owner",
    "measures_coverage",
    "move_cache",
    "node_of_report",
    "parsed_options",
    "pytest_is_the_program",
    "raw_ini",
    "redirect_junit",
    "replace_hook_function",
    "session_status",
    "started_by_debugger",
    "stopped_early",
    "subtest_being_reported",
    "thread_frames",
    "timeout_actions",
    "warnings_limit",
    "warnings_seen",
    "worker_exit_limit",
    "worker_id",
    "worker_input",
    "worker_output",
    "worker_process",
]
