"""Says how the two sides of a failed `==` differ, in the same words at any verbosity.

pytest shortens long values in an assertion's message. Its own account of their difference is cut
after a few lines, and changes with -v and with $CI, so it cannot go into a signature.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any


def differences(left: Any, right: Any) -> list[str]:
    """Return a line for each difference. For lists and dicts pytest's own lines end likewise."""
    if isinstance(left, dict) and isinstance(right, dict):
        return _of_dicts(left, right)
    if isinstance(left, set | frozenset) and isinstance(right, set | frozenset):
        return sorted(map(repr, left ^ right))
    if isinstance(left, list | tuple) and isinstance(right, list | tuple):
        return _of_sequences(left, right)
    if isinstance(left, str) and isinstance(right, str):
        return _of_texts(left, right)
    return [f"{left!r} != {right!r}"]


def _of_dicts(left: dict[Any, Any], right: dict[Any, Any]) -> list[str]:
    lines = []
    for key in left.keys() | right.keys():
        sides = [repr({key: side[key]}) for side in (left, right) if key in side]
        if len(sides) == 1 or left[key] != right[key]:
            lines.append(" != ".join(sides))
    return sorted(lines)


def _of_sequences(left: Sequence[Any], right: Sequence[Any]) -> list[str]:
    lines = []
    for index, (mine, theirs) in enumerate(zip(left, right, strict=False)):
        if mine != theirs:
            lines.append(f"At index {index} diff: {mine!r} != {theirs!r}")
    shared = min(len(left), len(right))
    return lines + [repr(extra) for extra in (*left[shared:], *right[shared:])]


def _of_texts(left: str, right: str) -> list[str]:
    """Return the lines that only one side has. They are whole, so that ids in them get masked."""
    left_lines = left.splitlines()
    right_lines = right.splitlines()
    common = set(left_lines) & set(right_lines)
    only_left = [f"+ {line}" for line in left_lines if line not in common]
    only_right = [f"- {line}" for line in right_lines if line not in common]
    return only_left + only_right or [f"{left!r} != {right!r}"]


def safe_repr(value: object) -> str:
    """Return a value's repr, with a set's items in order, or its type's name if that fails."""
    try:
        if isinstance(value, set | frozenset):
            return "{" + ", ".join(sorted(map(repr, value))) + "}"
        return repr(value)
    except Exception:  # the project's own __repr__
        return type(value).__name__
