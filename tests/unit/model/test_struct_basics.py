"""`Struct` behaves as a dataclass does."""

from __future__ import annotations

import pytest

from pytest_teardown_sentinel.model.structs import Struct, field, fields_of, replace


class Point(Struct):
    x: int
    y: int = 2
    tags: list[str] = field(default_factory=list)


class NamedPoint(Point, kw_only=True):
    name: str


def test_structs_are_equal_if_their_fields_are():
    assert Point(1) == Point(x=1)
    assert Point(1) != Point(2)


def test_each_struct_has_defaults_of_its_own():
    Point(1).tags.append("a")
    assert fields_of(Point(1)) == {"x": 1, "y": 2, "tags": []}


def test_replace_keeps_the_other_fields():
    point = Point(1, tags=["a"])
    assert repr(replace(point, y=5)) == "Point(x=1, y=5, tags=['a'])"


def test_a_subclass_adds_its_fields():
    assert fields_of(NamedPoint(x=1, name="n")) == {"x": 1, "y": 2, "tags": [], "name": "n"}


@pytest.mark.parametrize(
    "make",
    [Point, lambda: Point(1, z=3), lambda: NamedPoint(1, 2, [], "n"), lambda: NamedPoint(x=1)],
    ids=["missing", "unknown", "keyword by position", "missing keyword"],
)
def test_wrong_arguments_are_refused(make):
    with pytest.raises(TypeError):
        make()
