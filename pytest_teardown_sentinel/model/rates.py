"""What a number of runs says of a failure rate, at 95%."""

from __future__ import annotations

import math

_DOUBT = 0.05


def clean_runs_needed(rate: float) -> int:
    """To show that a fault of this rate has gone."""
    return max(math.ceil(math.log(_DOUBT) / math.log(1 - min(rate, 0.5))), 1)


def highest_rate(failures: int, runs: int) -> float:
    """The exact one-sided bound."""

    def chance_of_so_few(rate: float) -> float:
        logs = (
            math.lgamma(runs + 1) - math.lgamma(k + 1) - math.lgamma(runs - k + 1)
            + k * math.log(rate) + (runs - k) * math.log(1 - rate)
            for k in range(failures + 1)
        )  # fmt: skip
        return sum(map(math.exp, logs))

    low, high = 0.0, 1.0
    for _ in range(30 if failures < runs else 0):
        middle = (low + high) / 2
        low, high = (middle, high) if chance_of_so_few(middle) > _DOUBT else (low, middle)
    return round(high, 4)
