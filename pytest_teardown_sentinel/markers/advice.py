"""For each leak, one piece of advice: fix it, exclude it by name, or mark its test."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from ..analysis.blame import starter_file
from ..analysis.leaks import Leaked, LeakGroup, leak_groups
from ..journal.facts import Facts
from ..model import nodeids
from ..model.report import AttemptResult, Case, Finding, MarkerAdvice
from ..model.sources import Sources, is_library_file

_DEFAULT_NAME = r"(Thread|Dummy)-\d+$"
_ADVISED = ("thread-leak", "process-leak")
_SPECIAL = r"[\\.^$*+?{}\[\]|()]"


def marker_advice(facts: Facts, result: AttemptResult) -> list[MarkerAdvice]:
    sources, tests = facts.sources(), result.tests
    groups = [g for g in leak_groups(facts, sources) if g.finding.kind in _ADVISED]
    deaths = [finding for finding in result.errors if not finding.leak and not finding.deliberate]
    harms = {id(group): _harm(group, deaths) for group in groups}
    harmful = [leaked for group in groups if harms[id(group)] for leaked in group.members]
    threads = [leaked for leaked in harmful if leaked.survivor.kind != "process"]
    protected = {
        node for one in threads if one.origin.test for node in nodeids.enclosing(one.origin.test)
    }
    protected |= {
        node
        for death in deaths
        if death.severity == "error" and death.culprit and death.culprit.nodeid
        for node in nodeids.enclosing(death.culprit.nodeid)
    }
    advice = []
    for group in groups:
        finding, harm = group.finding, harms[id(group)]
        if harm and not group.members[0].judgement.harmless:
            advice.append(MarkerAdvice("fix", harm, finding.summary, finding.signature))
        elif finding.severity != "note":
            advice.append(_silence(group, protected, threads, sources))
    return advice + list(_unneeded(facts, groups, tests))


def _harm(group: LeakGroup, deaths: Sequence[Finding]) -> str | None:
    lasting = [leaked for leaked in group.members if leaked.lasted]
    lasting = [leaked for leaked in lasting if not leaked.judgement.harmless]
    for death in deaths:
        if any(leaked.process.name in death.processes for leaked in lasting):
            if death.kind == "crash":
                return "It was alive when the process crashed. A marker would only hide the clue."
            if death.kind == "hang":
                return "It was alive when the process hung. A marker would only hide the clue."
    if any(leaked.judgement.holds_output for leaked in lasting):
        return "It holds pytest's output open, which keeps a CI job waiting."
    if group.finding.severity != "note" and any(
        leaked.survivor.joined_at_exit for leaked in lasting
    ):
        return "Python waits for it at exit, so it blocks the exit for as long as it runs."
    return None


def _silence(
    group: LeakGroup, protected: set[str], harmful: Sequence[Leaked], sources: Sources
) -> MarkerAdvice:
    finding = group.finding
    advice = MarkerAdvice("fix", "", finding.summary, finding.signature)
    if finding.kind == "process-leak":
        advice.reason = "Markers apply only to threads."
        return advice
    targets = [_target(leaked) for leaked in group.members] or [
        nodeids.without_parameters(test) for test in finding.tests
    ]
    pattern = _pattern(group)
    if pattern and any(re.match(pattern, leaked.survivor.name) for leaked in harmful):
        pattern = None
    if pattern and (None in targets or _belongs_to_a_library(group, sources)):
        advice.action, advice.pattern = "exclude", pattern
        advice.reason = (
            "No single test owns it, and it did no harm in this run."
            if None in targets
            else "It is a library's long-lived thread, and gets put on whichever test is first."
        )
    elif None in targets:
        advice.reason = "No marker reaches its owner. To exclude it instead, give it a name."
    elif protected.intersection(targets):
        advice.reason = "A marker there would also hide a leak that did harm."
    else:
        advice.action, advice.targets = "marker", list(dict.fromkeys(filter(None, targets)))
        advice.reason = "It did no harm in this run."
    return advice


def _target(leaked: Leaked) -> str | None:
    """The narrowest node whose marker covers it, in whichever order the tests run."""
    origin = leaked.origin
    # A doctest has no function, and a marker has no place in the module that it documents.
    if not origin.test or not origin.file or not nodeids.split(origin.test)[0].endswith(".py"):
        return None
    parts = nodeids.split(nodeids.without_parameters(origin.test))
    depth = {"function": len(parts), "class": max(len(parts) - 1, 2), "module": 1}.get(origin.scope)
    return "::".join(parts[:depth]) if depth else None


def _pattern(group: LeakGroup) -> str | None:
    names = {leaked.survivor.name for leaked in group.members}
    if not names or any(re.match(_DEFAULT_NAME, name) or not name.isprintable() for name in names):
        return None
    if any(leaked.survivor.kind == "native" for leaked in group.members) and any(
        name.startswith(("python", "pytest")) for name in names
    ):
        return None  # an unnamed native thread bears the name of the process
    escaped = (re.sub(_SPECIAL, lambda found: "\\" + found[0], name) for name in names)
    patterns = sorted({re.sub(r"\d+", r"\\d+", name) + "$" for name in escaped})
    return "|".join(patterns) if len(patterns) <= 5 else None


def _belongs_to_a_library(group: LeakGroup, sources: Sources) -> bool:
    first = group.members[0]
    file = starter_file(first.survivor.origin, sources)
    if not file or first.judgement.job or not all(leaked.lasted for leaked in group.members):
        return False
    if not sources.is_users(file):
        standard = is_library_file(file) and "-packages" not in file
        return not standard or first.judgement.harmless is not None
    # The project's own code can be a library too: it starts one named thread per process.
    outside_tests = file != first.origin.file and not file.endswith("conftest.py")
    named = not first.survivor.name.startswith("Thread-")
    return outside_tests and named and len(group.members) == len(group.finding.processes)


def _unneeded(
    facts: Facts, groups: Sequence[LeakGroup], tests: Sequence[Case]
) -> Iterator[MarkerAdvice]:
    hand_picked = facts.info.last_failed or any("::" in path for path in facts.selection.paths)
    if (
        not facts.markers
        or hand_picked
        or not all(process.done for process in facts.processes.values())
    ):
        return
    accepted = (leaked for group in groups for leaked in group.members if leaked.judgement.accepted)
    needed_by = {leaked.origin.test for leaked in accepted if leaked.origin.test}
    unproven = {test.nodeid for test in tests if test.outcome != "passed"}
    kept = {
        n for test in needed_by | facts.markers_used | unproven for n in nodeids.enclosing(test)
    }
    marked = {nodeids.without_parameters(node) for node in facts.markers if ".py" in node}
    for node in sorted(marked - kept):
        reason = "Nothing under it leaked a thread in this run."
        yield MarkerAdvice("remove", reason, f"The marker on {node}", targets=[node])
