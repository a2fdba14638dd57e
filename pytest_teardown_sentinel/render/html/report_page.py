"""report.html"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ...model.report import Case, Finding, Report, Stack
from ...model.sources import is_plumbing
from ...model.text import clip, count_of, first_line
from .. import stacks, words
from . import Fragments, Markup, asset, joined, timeline

_MOST_FINDINGS = 100
_MOST_STACKS = 50
_SHORT_STACK = 12
_MOST_TESTS = 200
_SIGNS = {"good": "✔", "iffy": "▲", "bad": "✖", "quiet": "○"}
_TONES = {
    "passed": "good",
    **dict.fromkeys(("flaky", "quarantined", "warning", "no-tests"), "iffy"),
    **dict.fromkeys(("note", "skipped", "not run"), "quiet"),
}
_ACTIONS = {"fix": "Fix", "exclude": "Exclude", "marker": "Mark", "remove": "Remove"}


def _tone(word: str) -> str:
    return _TONES.get(word, "bad")


def render(report: Report) -> str:
    return render_all([("", report)])


def render_all(named: Sequence[tuple[str, Report]]) -> str:
    """A job's invocations, one below the other."""
    html = Fragments("common.html", "report.html")
    parts = (_run(html, report, name if named[1:] else "") for name, report in named)
    title = f"{named[0][1].verdict} - teardown-sentinel"
    return html(
        "page", title=title, style=asset("page.css"), scripts="'none'", content=joined(parts)
    )


def _run(html: Fragments, report: Report, name: str) -> Markup:
    build, tone, commit = report.build, _tone(report.verdict), (report.build.commit or "")[:10]
    about = (name, build.job, build.branch, commit, f"run {report.run_id}")
    noteworthy = [finding for finding in report.findings if finding.severity != "note"]
    notes = report.notes + [f.summary for f in report.findings if f.severity == "note"]
    known = words.precedents(report)
    content = [
        html(
            "verdict",
            tone=tone,
            sign=_SIGNS[tone],
            verdict=report.verdict,
            meaning=words.meaning(report),
            tally=words.tally(report),
            build=" · ".join(filter(None, about)),
        ),
        html.section("New or known", [html.bullets(map(": ".join, known[:_MOST_TESTS]))]),
        html.section("Findings", _findings(html, noteworthy)),
        html.section("Diagnoses", _diagnoses(html, report)),
        html.section("Timeline", _attempts(html, report)),
        html.section("Tests that need attention", _tests(html, report)),
        html.section("Quarantine", [html.bullets(words.quarantine(report)[:_MOST_TESTS])]),
        html.section("Debts", [html.bullets(words.debts(report)[:_MOST_TESTS])]),
        html.section("Marker advice", [html.bullets(_advice(html, report))]),
        html.section("Notes", [html.bullets(notes[:_MOST_FINDINGS])]),
    ]
    return joined(content)


def _more(html: Fragments, total: int, shown: int, noun: str) -> Iterator[Markup]:
    if total > shown:
        yield html("aside", text=f"{count_of(total - shown, f'more {noun}')} in report.json.")


def _findings(html: Fragments, findings: list[Finding]) -> Iterator[Markup]:
    for index, finding in enumerate(findings[:_MOST_FINDINGS]):
        facts: list[tuple[str, object]] = [
            *words.facts(finding),
            ("your code", " ← ".join(_own_frames(finding)[:5])),
            ("fix", finding.advice),
            ("next", finding.command and html("code", text=finding.command)),
            ("signature", html("code", text=finding.signature)),
        ]
        evidence = list(_stacks(html, finding.stacks, opened=index == 0))
        if finding.detail:
            detail = html("pre", text=clip(finding.detail))
            evidence.insert(0, html("fold", open="open", title="Output", content=detail))
        yield html(
            "finding",
            tone=_tone(finding.severity),
            severity=finding.severity,
            kind=finding.kind,
            summary=finding.summary,
            facts=joined(html("fact", name=n.capitalize(), value=v) for n, v in facts if v),
            evidence=joined(evidence),
        )
    yield from _more(html, len(findings), _MOST_FINDINGS, "finding")


def _is_own(stack: Stack) -> bool:
    return stack.kind != "native" and any(frame.whose == "user" for frame in stack.frames)


def _own_frames(finding: Finding) -> list[str]:
    frames = next((stack.frames for stack in finding.stacks if stack.focus and _is_own(stack)), [])
    return [stacks.frame_text(frame) for frame in frames if frame.whose == "user"]


def _diagnoses(html: Fragments, report: Report) -> Iterator[Markup]:
    for one in report.diagnoses[:_MOST_FINDINGS]:
        command = one.command and html("code", text=one.command)
        facts = [("test", one.test), *words.diagnosis_facts(one), ("next", command)]
        yield html(
            "finding",
            tone="iffy",
            severity="cause",
            kind=one.cause,
            summary=one.summary,
            facts=joined(html("fact", name=n.capitalize(), value=v) for n, v in facts if v),
            evidence="",
        )


def _stacks(html: Fragments, all_stacks: list[Stack], *, opened: bool) -> Iterator[Markup]:
    alike: dict[tuple[object, ...], list[Stack]] = {}
    for stack in sorted(all_stacks, key=lambda stack: (not stack.focus, not _is_own(stack))):
        alike.setdefault((stack.kind, *map(stacks.frame_text, stack.frames)), []).append(stack)
    for same in list(alike.values())[:_MOST_STACKS]:
        stack = same[0]
        texts = ((frame, stacks.frame_text(frame) + "\n") for frame in stack.frames)
        lines = (
            html("plumbing", text=text) if is_plumbing(frame) else text for frame, text in texts
        )
        wanted = opened and stack.focus and not all(map(is_plumbing, stack.frames))
        wanted &= stack.kind != "native" or len(stack.frames) <= _SHORT_STACK
        title = stacks.title(stack, [one.thread for one in same])
        title += f", {count_of(len(stack.frames), 'frame')}"
        yield html(
            "fold",
            open="open" if wanted else "",
            title=title,
            content=html("pre", text=joined(lines)),
        )
    yield from _more(html, len(alike), _MOST_STACKS, "stack")


def _attempts(html: Fragments, report: Report) -> Iterator[Markup]:
    columns = [
        html(
            "attempt",
            number=number,
            tone=_tone(attempt.verdict),
            verdict=attempt.verdict,
            command=clip(" ".join(["pytest", *attempt.args]), 300),
            processes=joined(
                timeline.processes(
                    html, attempt, [f for f in report.findings if f.attempt == number]
                )
            ),
        )
        for number, attempt in enumerate(report.attempts, 1)
    ]
    if columns:
        yield html("attempts", columns=joined(columns))
        yield html(
            "aside",
            text="▲ a leak began, ✖ the process died. Short phases are drawn wider than they were.",
        )


def _tests(html: Fragments, report: Report) -> Iterator[Markup]:
    order = ("failed", "flaky", "quarantined", "not_run")
    tests = sorted(
        (t for t in report.tests if t.outcome in order), key=lambda t: order.index(t.outcome)
    )
    numbers = range(1, len(report.attempts) + 1)
    rows = (
        html(
            "row", name=clip(test.nodeid, 300), cells=joined(_cell(html, test, n) for n in numbers)
        )
        for test in tests[:_MOST_TESTS]
    )
    yield html.table("Tests", ["Test", *(f"Attempt {number}" for number in numbers)], rows)
    yield from _more(html, len(tests), _MOST_TESTS, "test")


def _cell(html: Fragments, test: Case, number: int) -> Markup:
    def outcome(word: str) -> Markup:
        return html("outcome", tone=_tone(word), sign=_SIGNS[_tone(word)], outcome=word)

    parts = [
        html(
            "fold",
            open="",
            title=joined([outcome(one.outcome), " ", first_line(one.message, 120)]),
            content=html("pre", text=clip(one.text or one.message, 4_000)),
        )
        if one.outcome == "failed"
        else outcome(one.outcome)
        for one in test.attempts
        if one.attempt == number
    ]
    return html("cell", text=joined(parts[-5:] or [outcome("not run")]))


def _advice(html: Fragments, report: Report) -> Iterator[Markup]:
    for advice in report.markers[:_MOST_FINDINGS]:
        what = advice.pattern or words.some(advice.targets)
        action = [_ACTIONS[advice.action], *([" ", html("code", text=what)] if what else [])]
        yield joined([*action, f": {advice.subject}. {advice.reason}"])
