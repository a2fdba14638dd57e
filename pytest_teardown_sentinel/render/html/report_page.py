"""Formats a report as report.html: one file that loads nothing, and can be read without scripts."""

from __future__ import annotations

from collections.abc import Sequence

from ...model.report import Report
from .. import sections, words
from . import Fragments, Markup, asset, attempt_cards, finding_cards, joined, marker_cards
from .case_table import CaseTable
from .run_page import SIGNS, RunPage, tone_of

#: In characters.
_SHORT_COMMIT = 10
#: These sections come first, in this order, so that the answers precede the long lists.
_FIRST_SECTIONS = (
    sections.PrecedentSection,
    sections.FindingSection,
    sections.DiagnosisSection,
    sections.AttentionSection,
)


def render_all(named: Sequence[tuple[str, Report]]) -> str:
    """Return one page for all of a job's invocations, the first of which must be the worst."""
    html = Fragments("common.html", "report.html")
    pages = [RunPage(html, report, number) for number, (_, report) in enumerate(named, start=1)]
    parts = [_invocation_links(html, pages)]
    has_table = False
    for page, (name, report) in zip(pages, named, strict=True):
        all_sections = sorted(sections.sections_of(report), key=_rank)
        if any(isinstance(section, sections.AttentionSection) for section in all_sections):
            has_table = True
        parts += _run_parts(page, name, all_sections)
    script = asset("report.js") if has_table else ""
    return html.page(pages[0].report.verdict, parts, style=asset("report.css"), script=script)


def _rank(section: sections.ReportSection) -> int:
    if isinstance(section, _FIRST_SECTIONS):
        return _FIRST_SECTIONS.index(type(section))
    return len(_FIRST_SECTIONS)


def _invocation_links(html: Fragments, pages: Sequence[RunPage]) -> Markup:
    """Return a link to each invocation's part of the page, if there are several."""
    if len(pages) == 1:
        return Markup()
    links = []
    for page in pages:
        verdict = page.report.verdict
        tone = tone_of(verdict)
        text = html("outcome", tone=tone, sign=SIGNS[tone], outcome=verdict)
        links.append(html("link", id=page.id, text=text))
    return html("invocations", count=len(pages), links=joined(links))


def _run_parts(
    page: RunPage, name: str, all_sections: Sequence[sections.ReportSection]
) -> list[Markup]:
    """Return one run's part of the page: its verdict, and each section that has any content."""
    html = page.html
    parts = []
    links = []
    for number, section in enumerate(all_sections, start=1):
        content = joined(_content(page, section))
        if not content:
            continue
        element_id = f"{page.id}-{number}"
        title = section.title
        parts.append(html("part", id=element_id, title=title, content=content))
        links.append(html("link", id=element_id, text=title))
    contents = html("contents", links=joined(links)) if len(links) > 1 else Markup()
    return [_header(page, name, contents), *parts]


def _header(page: RunPage, name: str, contents: Markup) -> Markup:
    report = page.report
    build = report.build
    commit = (build.commit or "")[:_SHORT_COMMIT]
    tone = tone_of(report.verdict)
    return page.html(
        "verdict",
        id=page.id,
        tone=tone,
        sign=SIGNS[tone],
        verdict=report.verdict,
        meaning=words.meaning(report),
        tally=words.tally(report) if report.attempts or report.tests else "",
        build=words.join_known(
            " · ", name, build.job, build.branch, commit, f"run {report.run_id}"
        ),
        contents=contents,
    )


def _content(page: RunPage, section: sections.ReportSection) -> list[Markup]:
    """Return what goes under a section's heading. Without any, the section is left out."""
    match section:
        case sections.PrecedentSection():
            lines = [f"{subject}: {history}" for subject, history in section.rows]
            return [page.bullets(lines, "failure")]
        case sections.FindingSection():
            return finding_cards.findings(page, section.noteworthy)
        case sections.DiagnosisSection():
            return finding_cards.diagnoses(page, section.groups)
        case sections.TimelineSection():
            return attempt_cards.attempts(page, section.findings)
        case sections.AttentionSection():
            return CaseTable(page).parts(section.tests)
        case sections.QuarantineSection():
            return [page.bullets(section.lines, "entry", "entries")]
        case sections.DebtSection():
            return [page.bullets(section.lines, "line")]
        case sections.InvocationSection():
            return []  # each has a part of the page to itself
        case sections.MarkerSection():
            return marker_cards.marker_advice(page, section.advice)
        case sections.NoteSection():
            notes: list[str] = [page.prose(note) for note in section.notes]
            notes += [finding.summary for finding in section.findings]
            return [page.bullets(notes, "note")]
