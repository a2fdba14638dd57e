"""Starts a study over without the files that earlier runs have left, if they fail the test.

Such a file makes the test fail alone, and so hides which test wrote it.
"""

from __future__ import annotations

from ..leftovers import left_at_home, left_in_checkout, name_of, span_of, spans_of_all_runs
from ..polluters.shortcuts import halve
from ..views.view import Unavailable
from .study import Study

_MOST_FILES_NAMED = 5


def without_leftovers(study: Study) -> Study:
    """Return a new study whose trials lack those files, or this one if they make no difference."""
    if not study.fails_alone:
        return study
    command = study.runner.command
    spans = [*span_of(study.target.attempt, command), *spans_of_all_runs(command)]
    if not spans:
        return study
    in_checkout = left_in_checkout(spans, command)
    left = [*in_checkout, *left_at_home(spans, command)]
    if not left:
        return study
    study.announce("running it without the files that earlier runs have left")
    clean = Study(study.runner, study.target, study.known_polluters)
    try:
        if not _passes_without(clean, left):
            return study
    except Unavailable:
        if in_checkout:
            study.harmful_leftovers = _names(study, in_checkout)
        return study
    # At home, most of them are likely to be other programs'.
    in_the_way = halve(left, lambda paths: _passes_without(clean, list(paths)))
    clean = Study(study.runner, study.target, study.known_polluters)
    clean.edits = dict.fromkeys(left)
    clean.harmful_leftovers = _names(study, [in_the_way] if in_the_way else in_checkout or left)
    with study.runner.editing(clean.edits):
        clean.run_alone()
    return clean


def _passes_without(study: Study, paths: list[str]) -> bool:
    with study.runner.editing(dict.fromkeys(paths)):
        return study.quick(study.alone) == "clean"


def _names(study: Study, paths: list[str]) -> str:
    return ", ".join(name_of(path, study.runner.command) for path in paths[:_MOST_FILES_NAMED])
