"""Every rule by which a count of runs becomes a conclusion, and the reason for each threshold.

All of them treat runs as independent tries that fail at one fixed rate. Say that a test failed 4
of 10 runs, the last of which was a failure:

- `interval(4, 10)` is 17% to 69%, which is how well those runs pin its rate down.
- `clean_runs_needed(4, 10)` is 10. After that many passes in a row, it is fixed. `history`,
  `quarantine suggest` and `stress` all ask this function, so they agree.

The search for a polluter has a model of its own, but only to find a candidate. Its proof is here.
"""

from __future__ import annotations

import math

#: A bound or an interval that we print is wrong at most this often: the customary 95%.
_DOUBT = 0.05
#: How many standard deviations hold 95% of a normal distribution.
_Z_95 = 1.959964

#: A test's streak of failures or passes shows a change if chance would give it less often than
#: this. It is stricter than `_DOUBT`, since the rate is only an estimate, and the history is asked
#: again after every run.
_TEST_STREAK_DOUBT = 0.01
#: The same for a CI job. It is stricter still, since a false alarm notifies a whole team;
#: `benchmarks/alert_noise.py` measures how often that happens.
_JOB_STREAK_DOUBT = 0.002
#: A rate from two or three runs may be far too high, which would make a few passes look like a fix.
_FEWEST_CLEAN_RUNS = 10
#: For the same reason, no rate that a user states is taken to be higher than this.
_HIGHEST_STATED_RATE = 0.5

#: The odds against chance from which an experiment's answer counts as proved.
PROOF_EVIDENCE = 1_000
#: Forked runs stop adding to that here, which takes four pairs for a failure that always comes.
FORKED_EVIDENCE = 100
#: Fresh runs must give this much on their own, which takes three pairs at the least.
FRESH_EVIDENCE = 30
#: What it counts for that a test is already proved to break another one of the same run.
KNOWN_POLLUTER_EVIDENCE = 30
#: So many clean runs would miss a failure that comes once in ten less often than `_DOUBT`.
RUNS_FOR_A_RARE_FAILURE = 30
#: If so many runs in a row have failed after passes, whatever they varied, something has changed.
STREAK_OF_A_CHANGE = 12
#: What a real cause may look like: its failure rate, the rate without it, and how common that is.
#: Most always fail. Some are races, and some are in a test that is flaky in another way too.
_REAL_CAUSES = (
    (1.0, 0.0, 0.60),
    (0.9, 0.0, 0.04),
    (0.7, 0.0, 0.05),
    (0.5, 0.0, 0.06),
    (0.3, 0.0, 0.07),
    (0.15, 0.0, 0.05),
    (0.07, 0.0, 0.03),
    (1.0, 0.1, 0.04),
    (1.0, 0.3, 0.02),
    (0.8, 0.1, 0.04),
)


def interval(failures: int, runs: int) -> tuple[float, float]:
    """Return the lowest and highest plausible failure rate: Wilson's 95% interval."""
    centre = failures + _Z_95**2 / 2
    spread = _Z_95 * math.sqrt(failures * (runs - failures) / runs + _Z_95**2 / 4)
    low = (centre - spread) / (runs + _Z_95**2)
    high = (centre + spread) / (runs + _Z_95**2)
    return round(max(low, 0.0), 4), round(min(high, 1.0), 4)


def upper_bound(failures: int, runs: int) -> float:
    """Return the rate that the true one is below, at 95%: the exact one-sided bound.

    It answers "how often could it still fail?" after few failures or none, where `interval` is
    only approximate. It is the rate at which so few failures become unlikely, found by halving.
    """
    if failures >= runs:
        return 1.0
    low = 0.0
    high = 1.0
    for _ in range(30):
        middle = (low + high) / 2
        if _chance_of_at_most(failures, runs, middle) > _DOUBT:
            low = middle
        else:
            high = middle
    return round(high, 4)


def _chance_of_at_most(failures: int, runs: int, rate: float) -> float:
    """Return the binomial chance of no more than this many failures."""
    total = 0.0
    for count in range(failures + 1):
        # In logarithms, since the factors alone would overflow for thousands of runs.
        log_ways = math.lgamma(runs + 1) - math.lgamma(count + 1) - math.lgamma(runs - count + 1)
        log_each = count * math.log(rate) + (runs - count) * math.log(1 - rate)
        total += math.exp(log_ways + log_each)
    return total


def runs_to_rule_out(rate: float) -> int:
    """Return how many clean runs bring `upper_bound` down to a rate that the user has stated."""
    rate = min(rate, _HIGHEST_STATED_RATE)
    return max(math.ceil(math.log(_DOUBT) / math.log(1 - rate)), 1)


def clean_runs_needed(failures: int, runs: int) -> int:
    """Return how many passes in a row show that a flaky test has been fixed.

    `runs` counts those up to its last failure, so that the passes after a fix do not lower its
    rate. `failures` must be at least 1.
    """
    if failures >= runs:
        return _FEWEST_CLEAN_RUNS
    needed = math.floor(math.log(_TEST_STREAK_DOUBT) / math.log(1 - failures / runs)) + 1
    return max(needed, _FEWEST_CLEAN_RUNS)


def is_test_broken(earlier_rate: float, streak: int) -> bool:
    """Return True if a test has failed more times in a row than its earlier rate explains."""
    return earlier_rate**streak < _TEST_STREAK_DOUBT


def is_job_broken(earlier_failures: int, earlier_runs: int, streak: int) -> bool:
    """Return True if a flapping CI job has failed more times in a row than its rate explains."""
    # Laplace's estimate, which is never 0 or 1 however few the runs.
    rate = (earlier_failures + 1) / (earlier_runs + 2)
    return rate**streak < _JOB_STREAK_DOUBT


def evidence_of_difference(
    failures: int, runs: int, control_failures: int, control_runs: int
) -> float:
    """Return the odds that a setting fails more often than its control, and not by chance.

    It is how much better the `_REAL_CAUSES` explain the counts than the one rate for both sides
    that fits them best. If there is such a rate, the odds ever reach N with a chance of at most 1
    in N, however often they are looked at. This is Wasserman, Ramdas and Balakrishnan's "universal
    inference", and `benchmarks/polluter_search.py` checks it by simulation.
    """
    if not runs or not control_runs:
        return 1.0
    by_a_cause = 0.0
    for rate, control_rate, share in _REAL_CAUSES:
        chance = _chance_of_series(failures, runs, rate)
        control_chance = _chance_of_series(control_failures, control_runs, control_rate)
        by_a_cause += share * chance * control_chance
    all_failures = failures + control_failures
    all_runs = runs + control_runs
    return by_a_cause / _chance_of_series(all_failures, all_runs, all_failures / all_runs)


def _chance_of_series(failures: int, runs: int, rate: float) -> float:
    """Return the chance of one particular series of runs that has so many failures."""
    return rate**failures * (1 - rate) ** (runs - failures)
