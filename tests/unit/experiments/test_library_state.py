"""What `diagnose` says of Django's and SQLAlchemy's state, and of a leak that the run has seen."""

import pytest

from pytest_teardown_sentinel.experiments.diagnose import libraries, state
from pytest_teardown_sentinel.experiments.diagnose.study import FoundState
from pytest_teardown_sentinel.experiments.target import Target
from pytest_teardown_sentinel.model.report import Culprit, Finding
from pytest_teardown_sentinel.model.state import StateItem

SETTINGS = ["django.conf", ".settings"]


@pytest.mark.parametrize("is_the_copy", [True, False])
@pytest.mark.parametrize(
    ("copy_values", "values_behind"),
    [
        pytest.param(("unset", "2"), ("1", "2"), id="read only afterwards"),
        pytest.param(("1", "unset"), ("1", "2"), id="read only before"),
        pytest.param(("1", "unset"), ("unset", "2"), id="a default"),
    ],
)
def test_a_setting_has_the_values_that_tests_see(copy_values, values_behind, is_the_copy):
    def changes():
        return [
            StateItem(kind="attribute", path=path, key="SITE_ID", old=old, new=new)
            for path, (old, new) in [
                (SETTINGS, copy_values),
                ([*SETTINGS, "._wrapped"], values_behind),
            ]
        ]

    item = changes()[0 if is_the_copy else 1]
    state.show_values_behind_proxy(item, changes())
    assert (item.old, item.new) == ("1", "2")


def test_a_cache_entry_is_not_shown_as_the_time_at_which_it_expires():
    path = ["django.core.cache.backends.locmem", "._expire_info", "['']"]
    item = StateItem(kind="key", path=path, key="':1:hits'", old="unset", new="1798713369.03")
    libraries.put_in_plain_words(item)
    found = FoundState(item, None)
    assert state.describe(found) == "key ':1:hits' of Django's cache: unset -> a value"
    assert "cache.clear()" in state.advice_on([found])


def test_the_leak_that_the_victim_touched_is_chosen_among_the_culprits_own():
    def leak(test, victim=None):
        culprit = Culprit(test, basis="suspected", reason="")
        return Finding("resource-leak", "warning", "", culprit=culprit, victim=victim)

    leaks = [leak("other", "victim"), leak("polluter"), leak("polluter", "victim")]
    target = Target(title="", victim="victim", leaks=leaks)
    assert target.leak_of("polluter") is leaks[2]
    assert target.leak_of("innocent") is None
