"""953 tests that always pass. One of them makes the exit crash, in 4 runs out of 10."""

import executor
import pytest


@pytest.mark.parametrize("size", range(600))
def test_batch(size):
    assert executor.run(size) == size * 2


def test_overlap_scheduler():
    assert executor.run(1, overlap=True) == 2


@pytest.mark.parametrize("size", range(352))
def test_stream(size):
    assert executor.run(-size) == -size * 2
