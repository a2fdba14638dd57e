"""Tries remedies in a private view until one is proved, and gathers those into one patch.

A remedy is proved if, in fresh processes:

1. The command that failed now passes. It runs with and without the patch in turn.
2. In the usual order, the test passes, every test passes that did before, and nothing new goes
   wrong at exit.
3. The same holds in the order of the recorded failure, which may have a second polluter.
4. The tests that earlier remedies have mended still pass.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from ....model import stats
from ....model.command import TrialSpec
from ....model.nodeids import without_group
from ....model.text import count_of
from ....system.diffs import name_in_patch, unified_diff
from ....system.git import repository_top
from ....system.secrets import scrub
from ....system.source_edits import LineEdit
from ...proof import Side, Sign, compare
from ...runner import TrialRunner
from ...trial import Trial
from ...views.view import FileEdits, Unavailable
from ..study import Proof, Study
from .modules import SourceModule
from .remedies import MENDABLE, Remedies, Remedy

#: The edits to each file, by its name from the rootdir.
_Edits = Mapping[str, list[LineEdit]]


@dataclass(frozen=True)
class Mending:
    """Whether the patch mends a test, and a sentence that says how, or why not."""

    is_mended: bool
    summary: str


class Patcher:
    """Makes the one patch of a `diagnose --fix`."""

    def __init__(self, runner: TrialRunner) -> None:
        self._runner = runner
        self._modules: dict[str, SourceModule] = {}
        self._accepted: _Edits = {}
        self._mended: list[tuple[Study, Proof]] = []
        self._unpatched: dict[tuple[object, ...], Trial] = {}

    def patch(self) -> bytes:
        """Return the proved remedies as a unified diff, which is empty if there are none."""
        return self._diff(self._accepted)

    def mend(self, study: Study, proof: Proof) -> Mending:
        """Add a remedy for a test to the patch, if one can be proved."""
        if proof.cause not in MENDABLE:
            return Mending(False, f"None: there is no rule for a patch against `{proof.cause}`.")
        try:
            return self._mend(study, proof)
        except Unavailable as error:
            return Mending(False, f"None can be proved, since {error}.")

    def _mend(self, study: Study, proof: Proof) -> Mending:
        if self._accepted and self._objection(study, proof, self._accepted) is None:
            return self._accept(study, proof, self._accepted, "It fixes this test too.")
        objections = []
        for remedy in Remedies(study.test, proof, self._module_named):
            edits = _with_remedy(self._accepted, remedy)
            study.announce(f"trying a patch that {remedy.description}")
            objection = self._objection(study, proof, edits)
            if objection is None:
                return self._accept(study, proof, edits, f"It {remedy.description}.")
            objections.append(f"One that {remedy.description} {objection}.")
        if objections:
            return Mending(False, f"None was proved. {' '.join(objections)}")
        if not proof.found_state:
            return Mending(False, "None, since the state that decides it was not found.")
        return Mending(False, "None: no rule fits this state and this code.")

    def _accept(self, study: Study, proof: Proof, edits: _Edits, what_it_does: str) -> Mending:
        self._accepted = edits
        self._mended.append((study, proof))
        tests = count_of(len(self._usual_order().tests), "test")
        return Mending(
            True,
            f"{what_it_does} With it the command below passes, and the usual order of the {tests} "
            "has no new failure.",
        )

    def _objection(self, study: Study, proof: Proof, edits: _Edits) -> str | None:
        """Try some edits. Return what is wrong with them, to complete "The patch ...", or None."""
        try:
            text = self._diff(edits).decode(errors="replace")
        except ValueError:
            return "is to a file whose name a patch cannot hold"
        if scrub(text) != text:
            return "would show a secret"
        files = self._files(edits)
        if not _has_passed(self._run(study, proof.failing, files), study.test):
            return "does not make it pass"
        for name, order in self._orders(study).items():
            study.pursuit.announce(f"running the {name} with the patch", order.tests)
            if harm := self._harm(study, order, files):
                return f"{harm} in the {name}"
        for other, other_proof in self._mended:
            if not _has_passed(self._run(other, other_proof.failing, files), other.test):
                return f"undoes the remedy for {other.test}"
        run_side = functools.partial(self._run_side, study, proof, files)
        if compare(run_side, prior=stats.FORKED_EVIDENCE).ruling != "proved":
            return "does not make it pass every time"
        return None

    def _run_side(self, study: Study, proof: Proof, files: FileEdits, side: Side) -> Sign:
        if side == "failing":
            return study.fresh(proof.failing)
        patched = self._run(study, proof.failing, files)
        return "clean" if _has_passed(patched, study.test) else "shown"

    def _orders(self, study: Study) -> dict[str, TrialSpec]:
        usual = self._usual_order()
        orders = {"usual order": usual}
        recorded = (*study.target.order, study.test)
        if study.target.order and recorded != usual.tests[: len(recorded)]:
            orders["order of the failed run"] = replace(usual, tests=recorded)
        return orders

    def _usual_order(self) -> TrialSpec:
        # With one hash seed, so that tests which depend on it do the same with and without a patch.
        variations = {"hash-seed": self._runner.pins["hash-seed"]}
        collected = self._runner.collect(None)
        # A file that cannot be collected would stop the run before any test.
        return TrialSpec(tuple(collected.tests), () if collected.broken else None, variations)

    def _harm(self, study: Study, order: TrialSpec, files: FileEdits) -> str | None:
        """Say what goes wrong in an order with a patch. Another flaky test gets a second chance."""
        key = (*order.tests, *study.edits)
        if key not in self._unpatched:
            self._unpatched[key] = self._run(study, order, {})
        before = self._unpatched[key]
        first_try = self._run(study, order, files)
        if _harm_between(before, first_try, study.test) is None:
            return None
        second_try = self._run(study, order, files)
        return _harm_between(before, second_try, study.test)

    def _run(self, study: Study, spec: TrialSpec, files: FileEdits) -> Trial:
        self._runner.limits.fallback_test_timeout = None  # the other tests may be slower
        with self._runner.editing({**study.edits, **files}):
            trial, _ = study.pursuit.run_fresh(spec)
        return trial

    def _module_named(self, name: str) -> SourceModule:
        if name not in self._modules:
            self._modules[name] = SourceModule(Path(self._runner.command.rootdir), name)
        return self._modules[name]

    def _files(self, edits: _Edits) -> dict[str, bytes]:
        modules = [self._modules[name] for name in edits]
        return {str(module.path): module.edited(edits[module.name]) for module in modules}

    def _diff(self, edits: _Edits) -> bytes:
        rootdir = self._runner.command.rootdir
        top = Path(repository_top(rootdir) or rootdir).resolve()
        patch = b""
        for name in sorted(edits):
            module = self._modules[name]
            after = module.edited(edits[name])
            patch += unified_diff(name_in_patch(module.path, top), module.content, after)
        return patch


def _with_remedy(edits: _Edits, remedy: Remedy) -> _Edits:
    """Return some edits with a remedy's too. An import that both add is added once."""
    earlier = edits.get(remedy.module.name, [])
    new = [edit for edit in remedy.edits if edit not in earlier]
    return {**edits, remedy.module.name: [*earlier, *new]}


def _has_passed(trial: Trial, test: str) -> bool:
    """Return True if a test has passed each time that it ran in a trial."""
    result = trial.result_of(test)
    return result is not None and result.outcome == "passed" and not result.failures


def _harm_between(before: Trial, after: Trial, test: str) -> str | None:
    """Say how a trial with a patch is worse than one without, or why the test is not mended."""
    if before.report is None or after.report is None:
        return "could not be run"
    passed = {without_group(case.nodeid) for case in after.tests if case.outcome == "passed"}
    for case in before.tests:
        if case.outcome == "passed" and without_group(case.nodeid) not in passed:
            return f"breaks {case.nodeid}"
    if not_run := [case for case in after.tests if case.outcome == "not_run"]:
        return f"cannot be judged, since {not_run[0].nodeid} is never reached"
    if test in before.spec.tests and not _has_passed(after, test):
        return "leaves it failing"
    known = {(error.kind, error.phase) for error in before.report.errors}
    for error in after.report.errors:
        if (error.kind, error.phase) not in known:
            return f"brings a new fault ({error.summary})"
    return None
