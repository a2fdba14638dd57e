"""Finds the earlier tests that turn a test's outcome round, and the state through which they do."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from ...model import nodeids
from ..lab import Setting
from .study import Proof, Study

_MOST_TOGETHER, _MOST_SINGLY, _MOST_PUT_BACK = 4, 12, 6


def _orders(study: Study) -> Iterator[Sequence[str]]:
    """A later test may undo what an earlier one did, so one order is not enough."""
    others = study.others
    file = nodeids.split(study.test)[0]
    near = [test for test in others if nodeids.split(test)[0] == file]
    yield from (study.before, others, others[::-1])
    if study.thorough:
        yield from (random.Random(seed).sample(others, len(others)) for seed in range(2))
        yield from ([test] for test in (others if len(others) <= _MOST_SINGLY else near)[:20])


def find_neighbours(study: Study) -> Proof | None:
    """The proof's summary names them."""
    wanted = not study.fails_alone

    def turns(tests: Sequence[str], imports: Sequence[str] = ()) -> bool:
        return study.fails(replace(study.alone.after(tests), imports=tuple(imports))) is wanted

    def confirmed(setting: Setting) -> bool:
        return study.confirm(*(setting, study.alone)[:: 1 if wanted else -1])

    order = next((one for one in _orders(study) if one and turns(one)), None)
    needed = _fewest(order, turns) if order else None
    if not needed or not confirmed(found := study.alone.after(needed)):
        return None
    files = list(dict.fromkeys(nodeids.split(test)[0] for test in needed))
    files = [file for file in files if file != nodeids.split(study.test)[0]]
    if (
        files
        and turns([], files)
        and confirmed(imported := replace(study.alone, imports=(*files,)))
    ):
        return Proof(imported if wanted else study.alone, f"the import of {', '.join(files)}")
    proof = Proof(found if wanted else study.alone, " and ".join(needed))
    # The control: as many other tests must not do the same.
    others = [test for test in study.others if test not in needed]
    stand_ins = (others[start::3][: len(needed)] for start in range(min(len(others), 3)))
    if others and all(turns(tests) for tests in stand_ins):
        proof.summary = "any other test, or any that uses the same fixtures"
    else:
        proof.culprit = needed[0]
    proof.state = state_behind(study, found, fails=wanted)
    return proof


def _fewest(order: Sequence[str], turns: Callable[[Sequence[str]], bool]) -> list[str] | None:
    """The shortest tail that does it begins with a test that is needed."""
    needed: list[str] = []
    while order and len(needed) < _MOST_TOGETHER:
        low, high = 0, len(order)
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if turns([*needed, *order[middle:]]) else (low, middle)
        needed, order = [*needed, order[low]], order[low + 1 :]
        if not order or turns(needed):
            return needed
    return None


def state_behind(study: Study, setting: Setting, *, fails: bool) -> list[str]:
    """What the earlier tests leave. If putting one item back undoes the effect, only that."""
    seen = study.observe(setting.turned("order", "watch"))
    changes = {name: f"{name}: {old} -> {new}" for name, old, new in seen.said("changed")}
    for name in list(changes)[:_MOST_PUT_BACK]:
        if study.fails(setting.turned("order", name)) is (not fails):
            return [changes[name]]
    candidates = [*seen.files, *changes.values()]
    sole = len(seen.files) == 1 and not changes
    return [text if sole else f"{text} (not confirmed)" for text in candidates[:10]]
