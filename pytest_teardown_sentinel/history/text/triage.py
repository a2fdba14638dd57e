"""Words the answer of `history triage`."""

from __future__ import annotations

from ...model.text import count_of
from ...render import markdown
from ...render.style import Style
from ..timeline import short_commit
from ..triage import Triage

_MOST_TRIAGED_IN_MARKDOWN = 100
#: The longest category, and a space.
_CATEGORY_WIDTH = len("broken-trunk ")


def triage_text(result: Triage, style: Style) -> str:
    """Return each failed job with its category and reason, for a terminal."""
    lines = style.wrap(_headline(result))
    for failure in result.failures:
        label = failure.category.ljust(_CATEGORY_WIDTH)
        colour = "yellow" if failure.excused else "red"
        # Wrap before painting, since a colour's escape codes would count towards the width.
        first, *rest = style.wrap(failure.job, label)
        painted = style.paint(first[:_CATEGORY_WIDTH], colour, "bold") + first[_CATEGORY_WIDTH:]
        lines += ["", painted, *rest]
        lines += style.wrap(failure.reason, " " * _CATEGORY_WIDTH)
    return "\n".join(lines)


def triage_markdown(result: Triage) -> str:
    """Return each failed job with its category and reason, as Markdown."""
    lines = [f"## {markdown.text(_headline(result))}", ""]
    for failure in result.failures[:_MOST_TRIAGED_IN_MARKDOWN]:
        job = markdown.code(failure.job)
        lines.append(f"- **{failure.category}** {job}: {markdown.text(failure.reason)}")
    if len(result.failures) > _MOST_TRIAGED_IN_MARKDOWN:
        lines.append(f"- and {len(result.failures) - _MOST_TRIAGED_IN_MARKDOWN:,} more")
    return "\n".join(lines)


def _headline(result: Triage) -> str:
    commit = short_commit(result.commit)
    if not result.failures:
        return f"No job has failed on {commit}."
    unexcused = [failure for failure in result.failures if not failure.excused]
    failed = count_of(len(result.failures), "job")
    if not unexcused:
        return f"{failed} failed on {commit}, and nothing points to the commit as the cause."
    return f"{failed} failed on {commit}; the commit may have caused {len(unexcused)}."
