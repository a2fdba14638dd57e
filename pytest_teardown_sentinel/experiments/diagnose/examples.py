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
_NOTE = r"(?:Falsifying|Failing) (?:explicit )?(?:example|test case): (\w+\(.*?^\))"
_LONGEST = 500
ADVICE = (
    "Hypothesis has found an input that fails, which is a real bug in the code or in the test. "
    "Fix that, and keep the input with @example. Do not set a seed: that only hides it."
)


def falsifying_example(failures: Iterable[Execution]) -> str | None:
    """Return the call with which the first of these that Hypothesis has found fails."""
    for failure in failures:
        # pytest marks each line of an exception with an E, and Python those of a group with a bar.
        text = re.sub(r"^(?:E|[ |]*\|) {1,12}(?=\S)", "", failure.text, flags=re.MULTILINE)
        if note := re.search(_NOTE, text, flags=re.DOTALL | re.MULTILINE):
            lines = [line.partition("  # ")[0].strip() for line in note[1].splitlines()]
            call = " ".join(line for line in lines if not line.startswith("#"))
            return clip(call.replace("( ", "(").replace(", )", ")"), _LONGEST)
    return None
