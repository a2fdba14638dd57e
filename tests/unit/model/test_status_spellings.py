"""Shells, Python and Windows each spell an exit status in their own way."""

import pytest

from pytest_teardown_sentinel.model.statuses import decode_status


@pytest.mark.parametrize(
    ("number", "kind", "shell"),
    [
        (0, "success", 0),
        (1, "tests-failed", 1),
        (124, "timeout", 124),
        (139, "crash", 139),
        (-11, "crash", 139),
        (245, "crash", 139),
        (2**32 - 11, "crash", 139),
        (0xC0000005, "crash", 139),
        (-1073741819, "crash", 139),
        (0xC0000409, "crash", 134),
        (0xC000013A, "stopped", 130),
        (137, "killed", 137),
        (255, "other", 255),
        (256, "other", 255),
    ],
)
def test_spellings_of_a_status(number, kind, shell):
    status = decode_status(number)
    assert status.kind == kind
    assert status.shell == shell


@pytest.mark.parametrize("number", [138, -10, 246])
def test_macos_has_its_own_number_for_a_bus_error(number):
    status = decode_status(number, macos=True)
    assert (status.kind, status.name) == ("crash", "SIGBUS")
    assert decode_status(number).kind != "crash"
