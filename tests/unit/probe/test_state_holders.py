"""Putting back what a test has changed in a container."""

from collections import OrderedDict

import pytest

from pytest_teardown_sentinel.probe.trials.state.holders import ABSENT, Keys


class ReadOnly(dict):
    """A dictionary that only its library changes, as SQLAlchemy's tables are."""

    def __setitem__(self, key, value):
        raise TypeError("it is immutable")

    def __delitem__(self, key):
        raise TypeError("it is immutable")


@pytest.mark.parametrize("kind", [dict, OrderedDict, ReadOnly])
def test_keys_are_put_back_in_any_kind_of_dictionary(kind):
    mapping = kind(left=1)
    keys = Keys(("module", ".mapping"), mapping)
    keys.write("left", ABSENT)
    keys.write("lost", 2)
    assert list(mapping.items()) == [("lost", 2)]
