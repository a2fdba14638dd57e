"""Every rule by which a count of runs becomes a conclusion, and the reason for each threshold.

All of them treat runs as independent tries that fail at one fixed rate. Say that a test failed 4
of 10 runs, the last of which was a failure:

- `interval(4, 10)` is 17% to 69%, which is how well those runs pin its rate down.
- `clean_runs_needed(4, 10)` is 10. After that many passes in a row, `is_fixed` holds. `history`,
  `quarantine suggest` and `stress` all ask these two, so they agree.

`bisect` has a model of its own, since it weighs many suspects against each other.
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

#: How often both sides of one of `diagnose`'s proofs must come out the same. Three suffice where
#: every setting has always given one result, since chance has then shown no part in it.
PROOF_RUNS = 3
#: Once some setting has both failed and passed, chance has a part, and three runs are too few.
NOISY_PROOF_RUNS = 8
#: The share of the passing side's runs that must pass. A noisy test fails there now and then too.
PROOF_PASSING_SHARE = 0.75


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


def is_fixed(failures: int, runs: int, clean_runs: int) -> bool:
    """Return True if a test that failed so often has since passed for longer than luck explains."""
    return clean_runs >= clean_runs_needed(failures, runs)


def is_test_broken(earlier_rate: float, streak: int) -> bool:
    """Return True if a test has failed more times in a row than its earlier rate explains."""
    return earlier_rate**streak < _TEST_STREAK_DOUBT


def is_job_broken(earlier_failures: int, earlier_runs: int, streak: int) -> bool:
    """Return True if a flapping CI job has failed more times in a row than its rate explains."""
    # Laplace's estimate, which is never 0 or 1 however few the runs.
    rate = (earlier_failures + 1) / (earlier_runs + 2)
    return rate**streak < _JOB_STREAK_DOUBT
