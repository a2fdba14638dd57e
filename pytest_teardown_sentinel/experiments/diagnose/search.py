"""Tries the causes on a test, the likelier first, until one is proved."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from types import ModuleType

from ...model.report import Diagnosis, Report
from ...model.stats import upper_bound
from ...model.text import count_of
from ..lab import Lab, OutOfTime, Setting
from .causes import modules
from .study import Proof, Study

#: How many settings of the dials are tried at first, and then if nothing else has come of it.
_SCREENS = (14, 40)


class Stopped(Exception):
    """By Ctrl-C. Its argument is the diagnosis so far."""


def diagnose(
    lab: Lab, test: str, report: Report | None, tell: Callable[[str], None]
) -> tuple[Diagnosis, str | None]:
    """Also the command without its secrets, for the report folder."""
    study, answer, first = Study(lab, test, report, tell), Diagnosis(test), lab.runs
    causes, proof, interrupted = modules(), None, False
    try:
        for name, proof in _experiments(study, causes):
            if proof:
                answer.cause = name
                proof.failing = _without_needless_pins(study, proof, causes[name])
                break
            answer.tried += [name] * (name not in answer.tried)
    except OutOfTime:
        study.not_tried.append("the rest, since the budget ran out")
    except KeyboardInterrupt:
        study.not_tried.append("the rest, since it was interrupted")
        interrupted = True
    answer.runs, answer.not_tried = lab.runs - first, list(dict.fromkeys(study.not_tried))
    if proof:
        answer.summary, answer.advice, answer.state = proof.summary, proof.advice, proof.state
        answer.culprit, answer.location = proof.culprit, proof.location
        answer.command = lab.command(proof.failing)
    else:
        answer.summary = _unknown(study)
    if interrupted:
        raise Stopped(answer)
    return answer, lab.command(proof.failing, masked=True) if proof else None


def _experiments(study: Study, causes: dict[str, ModuleType]) -> Iterator[tuple[str, Proof | None]]:
    dials = {name: one.values(study) for name, one in causes.items() if hasattr(one, "values")}
    pins = {name: values[0] for name, values in dials.items() if values[0] is not None}
    study.alone = replace(study.alone, dials=pins)
    study.tell(f"Diagnosing {study.test}: alone, with chance pinned")
    first = study.note(study.alone, study.lab.size_up(study.alone))
    outcomes = [first, *study.try_all([study.alone] * 2)]
    study.fails_alone = all(outcomes)
    if outcomes == [None] * 3:
        study.not_tried.append("every cause, since it skips here, or fails otherwise than it did")
        return
    last = list(causes)[-1]
    for study.thorough, screens in zip((False, True), _SCREENS, strict=True):
        screened = False
        for name, cause in causes.items():
            if name in dials and not screened:
                screened, varied = True, {n: v for n, v in dials.items() if v[1:]}
                study.tell(f"  after {count_of(study.lab.runs, 'run')}: {', '.join(varied)}")
                yield from _screen(study, varied, causes, screens)
            elif name not in dials and (study.thorough or name != last):
                study.tell(f"  after {count_of(study.lab.runs, 'run')}: {name}")
                yield name, cause.investigate(study)


def _screen(
    study: Study, dials: dict[str, list[str | None]], causes: dict[str, ModuleType], count: int
) -> Iterator[tuple[str, Proof | None]]:
    """Turns all dials at once, which takes far fewer runs. Then turns back each that it can."""
    settings = []
    for number in range(_SCREENS[0] * study.thorough, count):
        setting = study.alone
        for name, values in dials.items():
            setting = setting.turned(name, values[1:][number % len(values[1:])])
        settings.append(setting)
    wanted, step = not study.fails_alone, study.lab.jobs
    for start in range(0, len(settings), step):
        batch = settings[start : start + step]
        for setting, failed in zip(batch, study.try_all(batch), strict=True):
            if failed is wanted and (found := _attribute(study, setting, dials, causes)):
                yield found
    yield from ((name, None) for name in dials)


def _attribute(
    study: Study,
    setting: Setting,
    dials: dict[str, list[str | None]],
    causes: dict[str, ModuleType],
) -> tuple[str, Proof] | None:
    wanted, needed = not study.fails_alone, []
    for name, values in dials.items():
        if study.fails(back := setting.turned(name, values[0])) is wanted:
            setting = back
        else:
            needed.append(name)
    for name in needed[::-1]:
        other = setting.turned(name, dials[name][0])
        failing, passing = (setting, other) if wanted else (other, setting)
        if study.confirm(failing, passing):
            bad, good = (one.dials.get(name, "this machine's own") for one in (failing, passing))
            summary = causes[name].SUMMARY.format(bad=bad, good=good)
            return name, Proof(failing, summary, causes[name].ADVICE)
    return None


def _without_needless_pins(study: Study, proof: Proof, cause: ModuleType) -> Setting:
    """A shorter command, where that fails as surely."""
    if hasattr(cause, "values"):
        return proof.failing
    dials = proof.failing.dials
    bare = replace(proof.failing, dials={d: dials[d] for d in dials if d not in study.alone.dials})
    try:
        return bare if all(study.try_all([bare] * 2)) else proof.failing
    except OutOfTime:
        return proof.failing


def _unknown(study: Study) -> str:
    runs = study.passes + study.failures
    if study.failures:
        return f"It failed in {study.failures} of {runs} runs, but no one setting decides that."
    if not runs:
        return "No run said anything about it."
    missed = upper_bound(0, runs)
    return (
        f"It passed in all {count_of(runs, 'run')}. A failure that comes in fewer than "
        f"{missed:.0%} of runs could have been missed, as could one that needs another machine."
    )
