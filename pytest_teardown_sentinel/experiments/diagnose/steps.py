"""The steps of a diagnosis, in order: the cheap and likely first.

Of the flaky Python tests in the data set IDoFT, seven in ten depend on other tests, and one in ten
breaks its own next run. So those causes come first, unless their search would take long.
"""

from __future__ import annotations

from .broken import AlwaysFails
from .chance import Screens
from .order import (
    LikelyPolluters,
    OwnFile,
    OwnFileSingly,
    RecordedOrder,
    RecordedOrderAfresh,
    WholeSuite,
    WholeSuiteClosely,
)
from .rare import RareDraws, RareMoments, ZonesOnTheRealClock
from .repetition import NotRepeatable
from .sharing import SharedResource
from .study import Cause, Study
from .timing import Timing

#: A replay that takes longer than this waits until the first screens have been made.
_LONG_REPLAY_SECONDS = 30.0
#: The first screens reach the dates at which most mistakes show. Those in fresh processes are
#: dearer, so they are fewer.
_FIRST_SCREENS = 14
_FIRST_FRESH_SCREENS = 7
_ALL_SCREENS = 40


def order_steps_for(study: Study) -> list[Cause]:
    """Return only the steps that look for another test, for one that an order has made fail."""
    if study.fails_alone:
        return [OwnFile(), WholeSuite()]
    return [LikelyPolluters(), RecordedOrder(), RecordedOrderAfresh()]


def steps_for(study: Study) -> list[Cause]:
    """Return the steps for a test, once it has run alone."""
    first_fresh = _FIRST_FRESH_SCREENS if study.pursuit.can_fork else _FIRST_SCREENS
    forked_screens = Screens(range(_FIRST_SCREENS), in_forks=True)
    fresh_screens = Screens(range(first_fresh), in_forks=False)
    screens = [forked_screens, fresh_screens]

    first: list[Cause]
    if study.target.attempt is None or study.fails_alone:
        first = [OwnFile(), NotRepeatable(), forked_screens, WholeSuite(), fresh_screens]
        first += [SharedResource(), AlwaysFails(if_alike=True), Timing()]
    else:
        # What happened in the failed run comes before other tests that would break it too.
        first = [LikelyPolluters()]
        if study.pursuit.seconds_for(study.target.order) > _LONG_REPLAY_SECONDS:
            first += [*screens, RecordedOrder()]
        else:
            first += [RecordedOrder(), *screens]
        first += [NotRepeatable(), SharedResource(), Timing(), OwnFile(), RecordedOrderAfresh()]
        first += [WholeSuite()]

    if study.is_noisy:  # chance that no pin removes would mislead every other step
        first.insert(0, RareDraws())
    else:
        first.append(RareDraws())

    return [
        *first,
        RareMoments(),
        ZonesOnTheRealClock(),
        WholeSuiteClosely(),
        Screens(range(_FIRST_SCREENS, _ALL_SCREENS), in_forks=True),
        OwnFileSingly(),
        WholeSuite(in_reverse=True),
        Screens(range(first_fresh, _ALL_SCREENS), in_forks=False),
        Timing(long=True),
        AlwaysFails(if_alike=False),
    ]
