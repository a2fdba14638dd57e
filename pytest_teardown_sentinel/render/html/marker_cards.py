"""Draws the marker advice: what to do about each leak, the code for it, and the patch."""

from __future__ import annotations

import posixpath
import shlex
from collections.abc import Sequence

from ...model import layout
from ...model.report import MARK, MarkerAdvice, MarkerEdits
from ...system.secrets import MASK
from .. import words
from . import Markup, joined
from .run_page import RunPage

_MOST_CARDS = 100
_ACTIONS = {"fix": "fix", "exclude": "exclude", "marker": "mark", "remove": "remove"}
_TONES = {"fix": "bad", "exclude": "iffy", "marker": "iffy", "remove": "quiet"}


def marker_advice(page: RunPage, all_advice: Sequence[MarkerAdvice]) -> list[Markup]:
    """Return a card for each piece of advice, and then one for the patch that follows it all."""
    edits = page.report.marker_edits or MarkerEdits()
    parts = [_card(page, advice, edits) for advice in all_advice[:_MOST_CARDS]]
    left_out = page.left_out(
        "piece of advice", plural="pieces of advice", total=len(all_advice), most=_MOST_CARDS
    )
    parts.append(left_out)
    if edits.patch:
        parts.append(_patch_card(page, edits.patch))
    if edits.by_hand:
        parts.append(page.html("aside", text=f"Edit by hand: {words.some(edits.by_hand, 20)}."))
    return parts


def _card(page: RunPage, advice: MarkerAdvice, edits: MarkerEdits) -> Markup:
    html = page.html
    rows = [("why", advice.reason)]
    modules = [target for target in advice.targets if "::" not in target]
    definitions = [target for target in advice.targets if "::" in target]
    if advice.action == "marker":
        for targets, code in ((definitions, f"@{MARK}"), (modules, f"pytestmark = {MARK}")):
            if targets:
                rows += [("add", html("copyable", text=code)), ("to", _targets(page, targets))]
    elif advice.action == "remove":
        rows.append(("remove", html("code", text=MARK)))
        rows.append(("from", _targets(page, advice.targets)))
    elif advice.pattern:
        rows.append(("names", html("code", text=advice.pattern)))
        if edits.setting:
            rows.append(("set", html("copyable", text=edits.setting)))
            rows.append(("in", "pytest's configuration file"))
    return html(
        "card",
        tone=_TONES[advice.action],
        badge=_ACTIONS[advice.action],
        summary=advice.subject,
        content=page.facts(rows),
    )


def _targets(page: RunPage, targets: Sequence[str]) -> Markup:
    names = [page.html("code", text=target) for target in targets]
    if len(names) == 1:
        return names[0]
    return page.bullets(names, "place")


def _patch_card(page: RunPage, patch: str) -> Markup:
    # Below the top of the checkout, git would silently skip the files outside the current folder.
    command = ["git"]
    if page.working_folder != ".":
        command += ["-C", "/".join(".." for _ in page.working_folder.split("/"))]
    file = posixpath.join(page.folder_in_checkout, layout.RUNS, page.report.run_id, layout.PATCH)
    command += ["apply", file]
    apply = page.facts([("apply", page.command(shlex.join(command)))])
    return page.html(
        "card",
        tone="quiet",
        badge=layout.PATCH,
        summary="The patch that makes these edits",
        content=joined([apply, page.patch(patch, is_exact=MASK not in patch)]),
    )
