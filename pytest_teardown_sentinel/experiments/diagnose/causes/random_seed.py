"""Unseeded random numbers, from `random` or numpy."""

from __future__ import annotations

import random
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..study import Study

RANK = 31
SUMMARY = "It depends on random numbers: it fails with seed {bad}, not with {good}."
ADVICE = "Give the generator a seed, or assert only what holds for every draw."


def values(study: Study) -> list[str | None]:
    recorded = study.recorded.random_seed if study.recorded else None
    return [str(recorded or 0), *map(str, range(1, 65))]


def turn(value: str, bench: Any) -> None:
    """Each test starts afresh, or an earlier test's draws would look like an order dependence."""
    source, original = random.Random(int(value)), random.Random.seed
    numpys: list[Any] = []

    def seed(generator: random.Random, a: Any = None, version: int = 2) -> None:
        original(generator, source.getrandbits(64) if a is None else a, version)

    def start_afresh(_: str = "") -> None:
        source.seed(int(value))
        random.seed(source.getrandbits(64))
        for module in numpys:
            module.seed(int(value) % 2**32)

    def pin_numpy(module: Any) -> None:
        module.bit_generator.randbits = source.getrandbits  # what default_rng() draws its seed from
        numpys.append(module)
        module.seed(int(value) % 2**32)

    random.Random.seed = seed  # type: ignore[method-assign, assignment]
    random.seed = seed.__get__(random.random.__self__)  # type: ignore[attr-defined]
    bench.on_import("numpy.random", pin_numpy)
    bench.before_test.append(start_afresh)
    start_afresh()
