"""Findings for the remnants of tests: a warning if a later test suffered from one, else a note."""

from __future__ import annotations

from ...identity.fault import digest
from ...identity.varying import mask_for_digest
from ...journal.events import Remnant
from ...journal.process_facts import ProcessFacts
from ...model import nodeids
from ...model.report import Culprit, Finding, Stack
from ...model.sources import Sources
from ...model.text import count_of
from ..blame import culprit_for, describe_survivor
from .failures import Implication, Leaving, implications

_MOST_NOTES = 20
_MOST_VICTIMS = 100
#: These are state of the process. The other kinds are resources.
_STATE_KINDS = ("patch", "variable", "running-loop", "unset-loop", "closed-loop")
#: Nearly every suite leaves some of these, so they get no note.
_UNREMARKABLE = ("file", "descriptor", "listener", "unset-loop")
_CLOSE_IT = "Close it before the test ends, with `with` or in a fixture's teardown."
_CLOSE_THE_SESSION = "Close that session or connection when the test ends."
_GIVE_A_LOOP = "Make the later test get a loop of its own, as `asyncio.run` does."
_ADVICE = {
    "patch": "Use mock.patch in a `with` or as a decorator, or call its `stop` in a teardown.",
    "variable": "Change it with monkeypatch.setenv or monkeypatch.delenv, which put it back.",
    "running-loop": (
        "No other loop can run in that thread meanwhile. Give the fixture a narrower scope, or run "
        "the tests that need it apart from the async ones."
    ),
    "unset-loop": _GIVE_A_LOOP,
    "closed-loop": _GIVE_A_LOOP,
    "transport": (
        "A client that outlives its test keeps that connection. Close the client at the end of "
        "each test, or run all tests on one event loop."
    ),
    "checkout": _CLOSE_THE_SESSION,
    "transaction": _CLOSE_THE_SESSION,
}


def describe(leaving: Leaving) -> str:
    """Return the words that follow "it left"."""
    if isinstance(leaving, Remnant):
        return leaving.name
    return f"{describe_survivor(leaving)} running"


def advice_on(leaving: Leaving) -> str:
    """Return how to keep a test from leaving this."""
    if isinstance(leaving, Remnant):
        return _ADVICE.get(leaving.kind, _CLOSE_IT)
    return "Stop it and wait for it before its test ends, for example in a fixture's teardown."


def suspect_for(leaving: Leaving, sources: Sources) -> Culprit | None:
    """Suspect the test that has left something, of a later fault."""
    return culprit_for(leaving.origin, sources, f"it left {describe(leaving)}", observed=False)


def on_victims(links: list[Implication]) -> str:
    """Return the end of a summary, such as ", and a later test that failed called the mock"."""
    text = f", and a later test that failed {links[0].how}"
    others = len({link.victim for link in links}) - 1
    return f"{text}, as did {count_of(others, 'other')}" if others else text


def victims_of(links: list[Implication]) -> list[str]:
    """Return the value for `Finding.victims`."""
    victims = list(dict.fromkeys(link.victim for link in links if link.victim))
    return victims[:_MOST_VICTIMS] if len(victims) > 1 else []


def remnant_findings(process: ProcessFacts, sources: Sources) -> list[Finding]:
    """Return a finding for each remnant that has done harm, and for some that have lasted."""
    links = implications(process)
    harmful = []
    lasting = []
    for key, remnant in process.remnants.items():
        if key in links:
            harmful.append(_finding(process, remnant, links[key], sources))
        elif key not in process.gone and remnant.kind not in _UNREMARKABLE:
            lasting.append(remnant)
    notes = [_finding(process, remnant, [], sources) for remnant in lasting[:_MOST_NOTES]]
    return harmful + notes


def _finding(
    process: ProcessFacts, remnant: Remnant, links: list[Implication], sources: Sources
) -> Finding:
    origin = remnant.origin
    owner = origin.fixture or nodeids.without_parameters(origin.test or "")
    who = "A test" if origin.kind == "test" else "A fixture"
    finding = Finding(
        kind="state-leak" if remnant.kind in _STATE_KINDS else "resource-leak",
        severity="note",
        summary=f"{who} left {remnant.name}",
        process=process.name,
        phase="tests",
        signature=digest("remnant", remnant.kind, mask_for_digest(remnant.name), owner),
        culprit=suspect_for(remnant, sources),
        tests=[origin.test] if origin.test else [],
    )
    if links:
        finding.severity = "warning"
        finding.summary += on_victims(links)
        finding.victim = links[0].victim
        finding.victims = victims_of(links)
        finding.advice = advice_on(remnant)
        if origin.frames:
            finding.stacks = [Stack(remnant.kind, "creation", sources.shortened(origin.frames))]
    return finding
