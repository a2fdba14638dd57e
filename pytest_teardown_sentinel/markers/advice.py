"""Chooses one piece of advice for each leak: fix it, exclude it by name, or mark its tests.

The first rule that applies decides:

1. A leak that did harm must be fixed, and so must any leaked process.
2. A named thread that no single test owns, or that is a library's, is excluded by its name.
3. Any other thread gets a marker on the narrowest node that covers it.

Neither an exclusion nor a marker may hide a leak that did harm. Say that `test_a` leaks an idle
daemon thread, and a thread of `test_b` was alive when the process crashed. Then `test_a` gets a
marker and `test_b` must be fixed. But if the idle thread came from a module's fixture, its marker
would go on the module and cover `test_b` too, so both must be fixed.

Last come the markers that the run did not need.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from ..analysis.blame import starter_file
from ..analysis.leak_findings import LeakGroup, leak_groups
from ..analysis.leaks import Leaked
from ..journal.facts import Facts
from ..model import nodeids
from ..model.report import AttemptResult, Case, Finding, MarkerAdvice
from ..model.sources import Sources, is_library_file
from ..model.structs import Struct

_ADVISED_KINDS = ("thread-leak", "process-leak")
#: What Python calls a thread that was given no name. To exclude that would exclude all such.
_DEFAULT_THREAD_NAME = r"(Thread|Dummy)-\d+$"
#: A native thread that was given no name bears that of the process.
_PROCESS_NAMES = ("python", "pytest")
#: `re.escape` would also escape spaces and hyphens, which makes a pattern hard to read.
_SPECIAL_IN_REGEX = r"[\\.^$*+?{}\[\]|()]"
#: Threads with more names than this are probably named afresh each time.
_MOST_NAME_PATTERNS = 5


class _MustStayVisible(Struct):
    """What no exclusion and no marker may hide."""

    thread_names: set[str]
    """Those of the threads that did harm."""
    nodes: set[str]
    """The tests that started them or are blamed for a death, and their classes and files."""


def marker_advice(facts: Facts, result: AttemptResult) -> list[MarkerAdvice]:
    """Return the advice for an attempt's leaks, and then for the markers that it did not need."""
    sources = facts.sources()
    groups = [
        group for group in leak_groups(facts, sources) if group.finding.kind in _ADVISED_KINDS
    ]
    deaths = [finding for finding in result.errors if not finding.leak and not finding.deliberate]
    harmful = [group for group in groups if _harm_done(group, deaths)]
    visible = _what_must_stay_visible(harmful, deaths)

    advice = []
    for group in groups:
        harm = _harm_done(group, deaths)
        if harm and (group.finding.victim or not group.members[0].judgement.harmless):
            advice.append(_fix(group.finding, harm))
        elif group.finding.severity != "note":
            advice.append(_advice_without_harm(group, visible, sources))
    return advice + _unneeded_markers(facts, groups, result.tests)


def _fix(finding: Finding, reason: str) -> MarkerAdvice:
    return MarkerAdvice("fix", reason, subject=finding.summary, signature=finding.signature)


def _harm_done(group: LeakGroup, deaths: Sequence[Finding]) -> str | None:
    """Return a sentence on the harm that a leak did in this run, or None if it did none."""
    if group.finding.victim:
        return "A later test seems to have failed of it. A marker would only hide the clue."
    if any(leaked.failed_meanwhile and not leaked.judgement.harmless for leaked in group.members):
        return "It was alive when a later test failed. A marker would only hide the clue."
    lasting = [
        leaked for leaked in group.members if leaked.lasted and not leaked.judgement.harmless
    ]
    for death in deaths:
        if not any(leaked.process.name in death.processes for leaked in lasting):
            continue
        if death.kind == "crash":
            return "It was alive when the process crashed. A marker would only hide the clue."
        if death.kind == "hang":
            return "It was alive when the process hung. A marker would only hide the clue."
    if any(leaked.judgement.holds_output for leaked in lasting):
        return "It holds pytest's output open, which keeps a CI job waiting."
    blocks_exit = any(leaked.survivor.joined_at_exit for leaked in lasting)
    if blocks_exit and group.finding.severity != "note":
        return "Python waits for it at exit, so it blocks the exit for as long as it runs."
    return None


def _what_must_stay_visible(
    harmful: Sequence[LeakGroup], deaths: Sequence[Finding]
) -> _MustStayVisible:
    visible = _MustStayVisible(thread_names=set(), nodes=set())
    for group in harmful:
        for leaked in group.members:
            if leaked.survivor.kind == "process":  # no marker or exclusion could hide it
                continue
            visible.thread_names.add(leaked.survivor.name)
            if leaked.origin.test:
                visible.nodes.update(nodeids.enclosing(leaked.origin.test))
    for death in deaths:
        if death.culprit and death.culprit.nodeid:
            visible.nodes.update(nodeids.enclosing(death.culprit.nodeid))
    return visible


def _advice_without_harm(
    group: LeakGroup, visible: _MustStayVisible, sources: Sources
) -> MarkerAdvice:
    """Return the advice for a leak that did no harm: to silence it, where that is safe."""
    finding = group.finding
    if finding.kind == "process-leak":
        return _fix(finding, "Markers apply only to threads.")
    targets = _marker_targets(group)
    pattern = _name_pattern(group)
    if pattern and not any(re.match(pattern, name) for name in visible.thread_names):
        if targets is None:
            reason = "No single test owns it, and it did no harm in this run."
            return _exclude(finding, pattern, reason)
        if _belongs_to_a_library(group, sources):
            reason = "It is a library's long-lived thread, and gets put on whichever test is first."
            return _exclude(finding, pattern, reason)
    if targets is None:
        return _fix(finding, "No marker reaches its owner. To exclude it instead, give it a name.")
    if visible.nodes.intersection(targets):
        return _fix(finding, "A marker there would also hide a leak that did harm.")
    return MarkerAdvice(
        "marker",
        "It did no harm in this run.",
        subject=finding.summary,
        signature=finding.signature,
        targets=targets,
    )


def _exclude(finding: Finding, pattern: str, reason: str) -> MarkerAdvice:
    return MarkerAdvice(
        "exclude", reason, subject=finding.summary, signature=finding.signature, pattern=pattern
    )


def _marker_targets(group: LeakGroup) -> list[str] | None:
    """Return the nodes to mark for all of a leak's threads, or None if one is out of reach."""
    targets = []
    if not group.members:  # pytest-threadleak failed these tests for a thread that we did not see
        targets = [nodeids.without_parameters(test) for test in group.finding.tests]
    for leaked in group.members:
        target = _marker_target(leaked)
        if target is None:
            return None
        targets.append(target)
    return list(dict.fromkeys(targets))


def _marker_target(leaked: Leaked) -> str | None:
    """Return the narrowest node whose marker covers a thread, in whichever order the tests run."""
    origin = leaked.origin
    if not origin.test or not origin.file:
        return None
    function = nodeids.without_parameters(origin.test)
    file, *names = nodeids.split(function)
    # A doctest has no function, and a marker has no place in the module that it documents.
    if not file.endswith(".py"):
        return None
    if origin.scope == "function":
        return function
    if origin.scope == "class":
        is_method = len(names) > 1
        return function.rpartition("::")[0] if is_method else function
    if origin.scope == "module":
        return file
    return None


def _name_pattern(group: LeakGroup) -> str | None:
    """Return a regex for the names of a leak's threads, or None if those do not set them apart."""
    names = {leaked.survivor.name for leaked in group.members}
    has_native = any(leaked.survivor.kind == "native" for leaked in group.members)
    patterns = set()
    for name in names:
        if re.match(_DEFAULT_THREAD_NAME, name) or not name.isprintable():
            return None
        if has_native and name.startswith(_PROCESS_NAMES):
            return None
        escaped = re.sub(_SPECIAL_IN_REGEX, r"\\\g<0>", name)
        patterns.add(re.sub(r"\d+", r"\\d+", escaped) + "$")
    if not patterns or len(patterns) > _MOST_NAME_PATTERNS:
        return None
    return "|".join(sorted(patterns))


def _belongs_to_a_library(group: LeakGroup, sources: Sources) -> bool:
    """Return True if a leak is a thread that some library starts once, and keeps for good."""
    first = group.members[0]
    file = starter_file(first.survivor.origin, sources)
    all_lasted = all(leaked.lasted for leaked in group.members)
    if not file or first.judgement.job or not all_lasted:
        return False
    if not sources.is_users(file):
        # The standard library mostly starts a thread because the test asked for one.
        is_standard_library = is_library_file(file) and "-packages" not in file
        return not is_standard_library or first.judgement.harmless is not None
    # The project's own code can be a library too: it starts one named thread in each process.
    is_outside_tests = file != first.origin.file and not file.endswith("conftest.py")
    is_named = not first.survivor.name.startswith("Thread-")
    is_one_per_process = len(group.members) == len(group.finding.processes)
    return is_outside_tests and is_named and is_one_per_process


def _unneeded_markers(
    facts: Facts, groups: Sequence[LeakGroup], tests: Sequence[Case]
) -> list[MarkerAdvice]:
    """Advise removing each marker under which every test passed and none leaked a thread."""
    if not facts.markers or not _saw_whole_files(facts):
        return []
    may_need_one = set(facts.markers_used)
    may_need_one.update(test.nodeid for test in tests if test.outcome != "passed")
    for group in groups:
        for leaked in group.members:
            if leaked.judgement.accepted and leaked.origin.test:
                may_need_one.add(leaked.origin.test)

    unneeded = {nodeids.without_parameters(node) for node in facts.markers if ".py" in node}
    for test in may_need_one:
        unneeded.difference_update(nodeids.enclosing(test))
    reason = "Nothing under it leaked a thread in this run."
    return [
        MarkerAdvice("remove", reason, subject=f"The marker on {node}", targets=[node])
        for node in sorted(unneeded)
    ]


def _saw_whole_files(facts: Facts) -> bool:
    """Return False if tests were picked one by one, or a process ended before it was done.

    A test that did not run may need the marker on its class or module.
    """
    if facts.info.last_failed or any("::" in path for path in facts.selection.paths):
        return False
    return all(process.done for process in facts.processes.values())
