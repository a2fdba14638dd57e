"""Draws a card for each finding, and for each diagnosis."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ...model.nodeids import without_group
from ...model.report import Diagnosis, Finding, Stack
from ...model.sources import is_plumbing
from ...model.text import clip, count_of
from .. import stacks, words
from . import Markup, joined
from .run_page import RunPage, tone_of

_MOST_CARDS = 100
_MOST_STACKS = 50
_MOST_OWN_FRAMES = 5
#: A native stack with more frames starts folded, or it would fill the screen.
_LONGEST_OPEN_STACK = 12
_OUR_COMMAND = "`(teardown-sentinel [^`]+)`"
_HOW_TO_PATCH = (
    "`diagnose --fix` wrote this as `fix.patch`. `git apply` it at the top of your checkout."
)


def findings(page: RunPage, all_findings: Sequence[Finding]) -> list[Markup]:
    """Return the cards of the findings. Only the first has its stacks open."""
    reasons = words.reasons_for_no_diagnosis(page.report)
    cards = []
    for index, finding in enumerate(all_findings[:_MOST_CARDS]):
        reason = None
        if finding.kind == "order-dependence" and finding.culprit is None:
            reason = reasons.get(without_group(finding.victim or ""))
        cards.append(_finding(page, finding, reason, is_first=index == 0))
    cards.append(page.left_out("finding", total=len(all_findings), most=_MOST_CARDS))
    return cards


def _finding(
    page: RunPage, finding: Finding, why_undiagnosed: str | None, *, is_first: bool
) -> Markup:
    html = page.html
    rows = words.finding_facts(finding)
    frames = _own_frames(finding)
    if len(frames) > _MOST_OWN_FRAMES:
        frames[_MOST_OWN_FRAMES:] = [f"{len(frames) - _MOST_OWN_FRAMES:,} more"]
    rows.append(("your code", " ← ".join(frames)))
    if why_undiagnosed:
        rows.append(("cause", page.prose(f"Not known, because {why_undiagnosed}.")))
    rows.append(("fix", page.prose(finding.advice)))
    if finding.command:
        rows.append(("next", page.command(finding.command)))
    rows.append(("signature", html("code", text=finding.signature)))

    evidence = []
    if finding.detail:
        evidence.append(page.fold("Output", html("pre", text=clip(finding.detail)), is_open=True))
    evidence += _stacks(page, finding.stacks, may_open=is_first)
    return html(
        "card",
        tone=tone_of(finding.severity),
        badge=f"{'quarantined' if finding.quarantined else finding.severity}: {finding.kind}",
        summary=finding.summary,
        content=joined([page.facts(rows), *evidence]),
    )


def _own_frames(finding: Finding) -> list[str]:
    """Return the project's frames in the first thread in focus that has any."""
    for stack in finding.stacks:
        if stack.focus and stacks.has_own_code(stack):
            return [stacks.frame_text(frame) for frame in stack.frames if frame.whose == "user"]
    return []


def _stacks(page: RunPage, all_stacks: list[Stack], *, may_open: bool) -> list[Markup]:
    """Return a fold for each distinct stack: those in focus first, then those in own code."""
    ordered = stacks.most_telling_first(all_stacks)
    by_look: dict[tuple[str, ...], list[Stack]] = {}
    for stack in ordered:
        frames = [stacks.frame_text(frame) for frame in stack.frames]
        by_look.setdefault((stack.kind, *frames), []).append(stack)
    groups = list(by_look.values())
    folds = [_stack_fold(page, alike, may_open=may_open) for alike in groups[:_MOST_STACKS]]
    folds.append(page.left_out("stack", total=len(groups), most=_MOST_STACKS))
    return folds


def _stack_fold(page: RunPage, alike: list[Stack], *, may_open: bool) -> Markup:
    """Return the fold for the stack that some threads share. Its plumbing is shown in grey."""
    stack = alike[0]
    lines = []
    for frame in stack.frames:
        line = stacks.frame_text(frame) + "\n"
        if is_plumbing(frame):
            line = page.html("plumbing", text=line)
        lines.append(line)
    title = stacks.title(stack.kind, [other.thread for other in alike])
    title += f", {count_of(len(stack.frames), 'frame')}"
    is_telling = stack.focus and not stacks.is_all_plumbing(stack)
    is_long = stack.kind == "native" and len(stack.frames) > _LONGEST_OPEN_STACK
    return page.fold(
        title, page.html("pre", text=joined(lines)), is_open=may_open and is_telling and not is_long
    )


def diagnoses(page: RunPage, groups: Sequence[Sequence[Diagnosis]]) -> list[Markup]:
    """Return a card for each group of `words.by_polluter`."""
    cards = [_diagnosis(page, group) for group in groups[:_MOST_CARDS]]
    left_out = page.left_out("diagnosis", plural="diagnoses", total=len(groups), most=_MOST_CARDS)
    return [*cards, left_out]


def _diagnosis(page: RunPage, group: Sequence[Diagnosis]) -> Markup:
    diagnosis = group[0]
    parts = [page.facts([("test", diagnosis.test), *diagnosis_rows(page, group)])]
    if diagnosis.patch:
        parts.append(page.patch(diagnosis.patch))
        parts.append(page.html("aside", text=page.prose(_HOW_TO_PATCH)))
    return page.html(
        "card",
        tone="iffy",
        badge=f"cause: {diagnosis.cause}",
        summary=diagnosis.summary,
        content=joined(parts),
    )


def diagnosis_rows(page: RunPage, group: Sequence[Diagnosis]) -> list[tuple[str, str]]:
    """Return the labelled lines of a diagnosis, with the command that shows the failure."""
    diagnosis = group[0]
    rows: list[tuple[str, str]] = []
    for label, text in words.diagnosis_facts(group):
        # Advice has its commands between backticks, which one in the test's name would confuse.
        if text != diagnosis.advice or "`" in diagnosis.test:
            rows.append((label, text))
            continue
        rows.append((label, page.prose(text)))
        rows += [("next", page.command(command)) for command in re.findall(_OUR_COMMAND, text)]
    if diagnosis.command:
        rows.append(("repeat", page.command(diagnosis.command)))
    return rows
