"""Turns the program's own values into short text, which never holds a secret."""

from __future__ import annotations

from typing import Any

from ....model.state import UNSET
from ....model.text import count_of
from ....system.secrets import may_be_secret, scrub

#: Stands for the value of a key or an attribute that does not exist.
ABSENT: Any = object()
SCALARS = (str, bytes, int, float, bool, type(None))
_HIDDEN = "(hidden)"
_MOST_LISTED = 6
_LONGEST_VALUE = 80
_LONGEST_KEY = 60


def show_value(name: str, value: Any) -> str:
    """Return a plain value as a literal, and say of any other what it is. No code of its runs."""
    if value is ABSENT:
        return UNSET
    if not _is_literal(value):
        if type(value) in (list, tuple, set, frozenset, dict):
            return count_of(len(value), "item")
        return f"a {type(value).__name__}"
    text = scrub(repr(value))
    has_text = "'" in text or '"' in text
    if has_text and may_be_secret(name, text):
        return _HIDDEN
    if len(text) > _LONGEST_VALUE:
        return text[:_LONGEST_VALUE] + "..."
    return text


def show_key(key: object) -> str:
    """Return a mapping's key as a literal, or else a description in angle brackets."""
    if issubclass(type(key), type):
        return f"<class {key.__name__}>"  # type: ignore[attr-defined]
    if not _is_literal(key):
        return f"<a {type(key).__name__}>"
    text = repr(key)
    if scrub(text) != text or may_be_secret("", text):  # clients are often cached by their token
        return "<hidden>"
    if len(text) > _LONGEST_KEY:
        return f"<{text[:_LONGEST_KEY]}...>"
    return text


def _is_literal(value: Any) -> bool:
    if type(value) in (list, tuple, set):
        return len(value) <= _MOST_LISTED and all(type(item) in SCALARS for item in value)
    if type(value) is dict:
        return not value
    if type(value) is int:
        return value.bit_length() < 1_000  # Python refuses to print a very long one
    return type(value) in SCALARS
