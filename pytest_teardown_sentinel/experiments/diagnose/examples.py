"""What to say of a failure that Hypothesis has found.

Such a test fails now and then because only some inputs show a real bug. A fixed seed would hide
that bug, so it is never the advice.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

from ...model.report import Execution
from ...model.text import clip

#: The note that Hypothesis adds to the exception, in its older and newer words.
_NOTE = r"(?:Falsifying|Failing) (?:explicit )?(?:example|test case): (\w+\(.*?^ *\)(?!,))"
_LONGEST = 500
_REAL_BUG = (
    "Hypothesis has found an input that fails, which is a real bug in the code or in the test. "
    "Fix that, and keep the input with @example. Do not set a seed: that only hides it."
)
#: By the class of the exception, for those that say nothing against the input itself.
_OTHER_ADVICE = {
    "DeadlineExceeded": (
        "This input took longer than Hypothesis's deadline, which a busy machine can cause too. "
        "Make it faster, or raise the limit with @settings(deadline=...)."
    ),
    "FlakyFailure": (
        "Hypothesis ran this input again, and got another result. Look for state that one input "
        "leaves for the next, or, if the failure names the deadline, use @settings(deadline=None)."
    ),
}


def advice_on(failures: Iterable[Execution]) -> str:
    """Return what to do about the first of these that Hypothesis has found."""
    for failure in failures:
        if falsifying_example([failure]):
            return _OTHER_ADVICE.get(failure.exception, _REAL_BUG)
    return _REAL_BUG


def falsifying_example(failures: Iterable[Execution]) -> str | None:
    """Return the call with which the first of these that Hypothesis has found fails."""
    for failure in failures:
        # pytest marks each line of an exception with an E, and Python those of a group with a bar.
        text = re.sub(r"^(?:E|[ |]*\|) +(?=\S)", "", failure.text, flags=re.MULTILINE)
        if note := re.search(_NOTE, text, flags=re.DOTALL | re.MULTILINE):
            lines = [line.partition("  # ")[0].strip() for line in note[1].splitlines()]
            call = " ".join(line for line in lines if not line.startswith("#"))
            return clip(call.replace("( ", "(").replace(", )", ")"), _LONGEST)
    return None
