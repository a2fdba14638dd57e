"""Follows our own report in a log, whose verdict replaces what pytest's lines suggest.

A report has these parts:

    ===== teardown-sentinel: test-failure =====         its banner
    ... (1 failed, 1 flaky; 2 attempts; exit status 1)  its tally
    Failed (1):                                         paragraphs, which `log_paragraphs` reads
      test_cart.py::test_total - assert 10 == 12
    Full report: sentinel-reports/report.html           its end
"""

from __future__ import annotations

import re

from ..model.verdicts import GREEN
from . import log_paragraphs
from .log_session import PytestOutput
from .log_signs import SignKeeper, Signs
from .log_text import MatchedLine


class OwnReport:
    """What a log has shown so far of the latest report that teardown-sentinel has printed."""

    def __init__(self, keeper: SignKeeper, pytest: PytestOutput) -> None:
        self._keeper = keeper
        self._pytest = pytest
        self._signs_at_banner: Signs | None = None
        """The signs to go back to when the report ends. None unless one is being printed."""
        self._uncounted_banner: MatchedLine | None = None
        """Its banner, if only the count of attempts in its tally can tell where its run began."""
        self._has_seen_banner = False
        self._is_red = False

    def see_banner(self, line: MatchedLine) -> None:
        """Take in our verdict on a run, or on the first attempt of one that goes on."""
        verdict, *ending = line.captures
        banner = line._replace(captures=[verdict])
        follows_pytest = self._pytest.awaits_verdict
        # `report` repeats a verdict, perhaps after other tests. `reconcile` gives a first one.
        is_repeated = self._has_seen_banner and not follows_pytest
        self._has_seen_banner = True
        self._uncounted_banner = None if is_repeated or self._keeper.is_in_run else banner
        if not follows_pytest and verdict not in GREEN:  # under -q, pytest may die without a word
            self._keeper.begin_attempt()
            follows_pytest = True
        attempts = 1 if follows_pytest else 0
        ends_run = ending == [" ("]  # the last line of `run`, which repeats its report's verdict
        if not ends_run:
            self._keeper.begin_report(attempts)
        self._keeper.see_verdict(banner, attempts)
        self._is_red = verdict not in GREEN
        self._signs_at_banner = self._keeper.signs.copy()

        self._pytest.end(is_green=verdict in GREEN)
        self._pytest.awaits_verdict = False
        if ending:  # the exit was watched, so a later crash is not pytest's
            self._pytest.just_green = False
        if ends_run:
            self._keeper.end_run()

    def see_paragraph(self, paragraph: MatchedLine) -> None:
        """Take in the failed tests or the error that a paragraph names."""
        tests = list(log_paragraphs.failed_tests(paragraph))
        error = log_paragraphs.other_error(paragraph)
        for signs in self._signs_to_correct():
            signs.reported_error = signs.reported_error or error
            if not tests:
                continue
            signs.overruled_before = paragraph.offset
            signs.reported_failure = tests[0]
            shown = signs.pytests_failure
            if shown and any(test.captures == shown.captures for test in tests):
                signs.reported_failure = shown

    def see_tally(self, line: MatchedLine, previous: str) -> None:
        """Take in the counts of tests and attempts, which may have begun on the previous line."""
        tally = f"{previous} {line.text}"
        if count := re.search(r"\b(\d{1,9}) attempts;", tally):
            self._extend_verdict(attempts=int(count[1]))
        if re.search(r"\d flaky\b", tally):
            for signs in self._signs_to_correct():
                signs.overruled_before = line.offset

    def see_end(self) -> None:
        """Drop the signs that the report has quoted and so judged, such as a child's crash."""
        if self._signs_at_banner is not None:
            self._keeper.signs = self._signs_at_banner
            self.leave()

    def leave(self) -> None:
        """Note that whatever follows is not from this report, even if it has no last line."""
        self._signs_at_banner = None
        self._uncounted_banner = None

    def _extend_verdict(self, attempts: int) -> None:
        """Apply the banner's verdict to so many of the latest starts of pytest."""
        if self._uncounted_banner is None:
            return
        self._keeper.begin_report(attempts)
        self._keeper.see_verdict(self._uncounted_banner, attempts)
        self._uncounted_banner = None
        self._signs_at_banner = self._keeper.signs.copy()

    def _signs_to_correct(self) -> list[Signs]:
        """Return the signs now and those to go back to, or none unless a red report is going on."""
        if self._signs_at_banner is None or not self._is_red:
            return []
        return [self._keeper.signs, self._signs_at_banner]
