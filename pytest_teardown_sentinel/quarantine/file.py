"""Reads the quarantine file, and refuses one that is in any doubt.

The file is TOML, with one table for each entry:

    [[entry]]
    test = "test_tags.py::test_label"
    signature = "KeyError raised in tags.py::label: 'sale'"
    owner = "@shop"
    until = 2030-01-31
    reason = "depends on the order of a set"

A misspelt key could make an entry cover too much, so it is an error that names its line.
"""

from __future__ import annotations

import datetime
import re
import sys
from typing import Any

from ..model.attempt import QuarantineEntry
from ..model.errors import InputError
from ..system.decoding import encoding_of

_LARGEST_FILE_MIB = 4
_KEYS = ("test", "signature", "owner", "until", "reason")
_ENTRY_HEADER = r"\s*\[\[\s*entry\s*\]\]"


class _WrongKey(Exception):
    """A key of an entry is unknown or missing, or has a value that we cannot use."""

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(problem)
        self.key = key


def today() -> datetime.date:
    """Return the date in UTC, so that every machine agrees on whether an entry has expired."""
    return datetime.datetime.now(datetime.timezone.utc).date()


def load(path: str) -> list[QuarantineEntry]:
    """Return the entries of a file, or raise `InputError`."""
    return parse(read_text(path), path)


def read_bytes(path: str) -> bytes:
    """Return a file's content, or raise `InputError` if it is unreadable or too large."""
    limit = _LARGEST_FILE_MIB * 2**20
    try:
        with open(path, "rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > limit:
        raise InputError(f"{path} is larger than the limit of {_LARGEST_FILE_MIB} MiB")
    return data


def read_text(path: str) -> str:
    """Return a file's text, with its line ends as they are, or raise `InputError`."""
    data = read_bytes(path)
    try:
        return data.decode(encoding_of(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: this is not UTF-8, which TOML must be") from None


def parse(text: str, path: str) -> list[QuarantineEntry]:
    """Return the entries in a text, or raise `InputError`. `path` is only for the message."""
    lines = text.split("\n")
    entries = []
    for number, table in enumerate(_entry_tables(text, path)):
        try:
            entries.append(_entry(table))
        except _WrongKey as error:
            index = _index_of_entry(number, lines)
            if error.key in table:
                index = _index_of_key(error.key, lines, start=index)
            raise InputError(f"{path}, line {index + 1}: {error}") from None
    return entries


def _entry_tables(text: str, path: str) -> list[dict[str, Any]]:
    """Return the [[entry]] tables, which must be all that the text holds."""
    # Every watched run imports this module, and most have no file to parse. tomli is only
    # installed before Python 3.11.
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    try:
        document = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    for key, value in document.items():
        is_tables = isinstance(value, list) and all(isinstance(table, dict) for table in value)
        if key != "entry" or not is_tables:
            index = _index_of_key(key, text.split("\n"), start=0)
            raise InputError(f"{path}, line {index + 1}: expected [[entry]], found {key!r}")
    tables: list[dict[str, Any]] = document.get("entry", [])
    return tables


def _entry(table: dict[str, Any]) -> QuarantineEntry:
    """Return the entry that a table describes, as it stands today, or raise `_WrongKey`."""
    _check_keys(table)
    until = _last_day(table["until"])
    days_left = (until - today()).days
    return QuarantineEntry(
        test=table["test"].strip() if "test" in table else None,
        signature=table["signature"].strip(),
        owner=table["owner"],
        until=until.isoformat(),
        reason=table["reason"],
        state="expired" if days_left < 0 else "active",
        days_left=days_left,
    )


def _check_keys(table: dict[str, Any]) -> None:
    for key in table:
        if key not in _KEYS:
            raise _WrongKey(key, f"there is no key {key!r}; an entry has {', '.join(_KEYS)}")
    for key in _KEYS:
        if key not in table:
            if key != "test":  # an entry for a fault at exit has no test
                raise _WrongKey(key, f"this entry has no {key}")
        elif key != "until" and not _is_text(table[key]):
            raise _WrongKey(key, f"{key} must be text, and not empty")


def _is_text(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip())


def _last_day(until: object) -> datetime.date:
    """Return the day of a TOML date, of a date with a time, or of either in quotes."""
    day = re.split(r"[T ]", str(until).strip())[0]
    try:
        return datetime.date.fromisoformat(day)
    except ValueError:
        raise _WrongKey("until", "until must be a date such as 2030-01-31") from None


# No TOML parser says where a value stood, so these two search the lines. They only serve messages.


def _index_of_entry(number: int, lines: list[str]) -> int:
    """Return the index of the line that begins an entry, or 0 if the entries are inline tables."""
    headers = [index for index, line in enumerate(lines) if re.match(_ENTRY_HEADER, line)]
    return headers[number] if number < len(headers) else 0


def _index_of_key(key: str, lines: list[str], start: int) -> int:
    """Return the index of the first line from `start` that sets a key, or else `start`."""
    pattern = rf"""\s*\[*\s*["']?{re.escape(key)}["']?\s*[=\].]"""
    for index in range(start, len(lines)):
        if re.match(pattern, lines[index]):
            return index
    return start
