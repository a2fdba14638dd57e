"""What the supervisor tells the user: notices about a slow process, and at last the report.

This is the supervisor's only way into `finish` and the renderers. They take longer to import than
all the rest of it, so `loop` loads this module once the tests have begun.
"""

from __future__ import annotations

from ..analysis.exits.hangs import waiting_line
from ..analysis.progress import describe_activity, describe_process
from ..analysis.threads import to_stacks
from ..finish.close import close_attempt
from ..journal.facts import Facts
from ..render import stacks
from ..render.style import defuse, one_line
from ..system.output import say
from .deadlines import SlowNotice
from .dumps import is_in_debugger
from .watched import WatchedProcess


class SupervisorReporter:
    """Puts the facts of one attempt into words."""

    def __init__(self, facts: Facts, attempt_folder: str) -> None:
        self._facts = facts
        self._folder = attempt_folder

    def give_notice(self, watched: WatchedProcess, notice: SlowNotice) -> None:
        """Tell the user where a slow test, teardown step or exit is. The process goes on."""
        if notice.limit_name == "exit":
            self._say_what_exit_waits_for(watched)
        elif self._facts.info.role != "silent":
            self._show_stacks(watched, notice)

    def write_report(self, *, journal_failed: bool) -> int | None:
        """Publish the report, and return the status to exit with, or None for pytest's own."""
        return close_attempt(self._facts, self._folder, journal_failed=journal_failed)

    def _say_what_exit_waits_for(self, watched: WatchedProcess) -> None:
        """Print one line about the thread, child or handler that keeps a process from exiting."""
        facts = self._facts
        _announce(waiting_line(facts, watched.process, watched.alive_ids(), facts.sources()))

    def _show_stacks(self, watched: WatchedProcess, notice: SlowNotice) -> None:
        """Print where a slow test or step is, its stacks, and the option that would end it."""
        threads = watched.read_stacks_gently()
        if is_in_debugger(threads):
            return
        process = watched.process
        subject = describe_process(self._facts, process)
        _announce(
            f"{subject} has taken {notice.seconds:g} s so far, {describe_activity(process)}. "
            f"Still waiting; --sentinel-{notice.limit_name}-timeout sets a limit."
        )
        shown = to_stacks(process, threads, self._facts.sources(), {watched.pid})
        for line in stacks.folded(shown):
            say(defuse(f"  {line}"), error=True)


def _announce(text: str) -> None:
    """Print a line of our own, after ending the one that pytest may have begun."""
    line = defuse(one_line(f"teardown-sentinel: {text}"))
    say(f"\n{line}", error=True)
