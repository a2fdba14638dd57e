"""Every test passes. One of them makes the process crash as it exits."""

import codec
import pytest


@pytest.mark.parametrize("letter", "utf")
def test_name(letter):
    assert letter in codec.DEFAULT.name()


def test_close():
    codec.DEFAULT.close()


@pytest.mark.parametrize("length", [1, 2, 3])
def test_length(length):
    assert len(codec.DEFAULT.name()) > length
