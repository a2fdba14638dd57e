"""Reads the quarantine file, and refuses one that is in any doubt."""

from __future__ import annotations

import datetime
import importlib
import os
import re
import sys
from typing import Any

from ..model import layout
from ..model.attempt import QuarantineEntry
from ..model.errors import InputError
from ..system.decoding import encoding_of
from ..system.files import StrPath

MAX_BYTES = 4 * 2**20
KEYS = ("test", "signature", "owner", "until", "reason")


def locate(named: str | None, rootdir: StrPath) -> str | None:
    """Return the path of the quarantine file that is in force, or None if there is none.

    `named` is the user's choice: a path, "off", or nothing for the rootdir's file if it has one.
    """
    if named == "off":
        return None
    if named:
        return named
    default = os.path.join(rootdir, layout.QUARANTINE)
    return default if os.path.lexists(default) else None


def read_bytes(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_BYTES // 2**20} MiB")
    return data


def text_of(data: bytes, path: str) -> str:
    try:
        return data.decode(encoding_of(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: this is not UTF-8, which TOML must be") from None


def load(path: str, today: datetime.date | None = None) -> list[QuarantineEntry]:
    return parse(text_of(read_bytes(path), path), path, today)


def parse(text: str, path: str, today: datetime.date | None = None) -> list[QuarantineEntry]:
    """Days end in UTC, so that every machine agrees."""
    today = today or datetime.datetime.now(datetime.timezone.utc).date()
    toml = importlib.import_module("tomllib" if sys.version_info >= (3, 11) else "tomli")
    try:
        data = toml.loads(text)
    except (toml.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    lines = text.split("\n")
    tables = data.get("entry", [])
    is_list = isinstance(tables, list) and all(isinstance(table, dict) for table in tables)
    for key in (key for key in data if key != "entry" or not is_list):
        raise InputError(
            f"{path}, line {_line_of(key, lines, 0)}: expected [[entry]], found {key!r}"
        )
    starts = [n for n, line in enumerate(lines) if re.match(r"\s*\[\[\s*entry\s*\]\]", line)]
    entries = []
    for table, start in zip(tables, [*starts, *[0] * len(tables)], strict=False):
        try:
            entries.append(_entry(table, today))
        except _WrongKey as wrong:
            key, problem = wrong.args
            line = _line_of(key, lines, start) if key in table else start + 1
            raise InputError(f"{path}, line {line}: {problem}") from None
    return entries


class _WrongKey(Exception):
    """The key, and what is wrong with it."""


def _entry(table: dict[str, Any], today: datetime.date) -> QuarantineEntry:
    for key in (key for key in table if key not in KEYS):
        raise _WrongKey(key, f"there is no key {key!r}; an entry has {', '.join(KEYS)}")
    for key in KEYS:
        value = table.get(key)
        if value is None and key != "test":
            raise _WrongKey(key, f"this entry has no {key}")
        if key != "until" and value is not None and not (isinstance(value, str) and value.strip()):
            raise _WrongKey(key, f"{key} must be text, and not empty")
    try:
        until = datetime.date.fromisoformat(re.split(r"[T ]", str(table["until"]).strip())[0])
    except ValueError:
        raise _WrongKey("until", "until must be a date such as 2030-01-31") from None
    test = table["test"].strip() if "test" in table else None
    entry = QuarantineEntry(
        test, table["signature"].strip(), table["owner"], str(until), table["reason"]
    )
    entry.days_left = (until - today).days
    entry.state = "expired" if entry.days_left < 0 else "active"
    return entry


def _line_of(key: str, lines: list[str], start: int) -> int:
    pattern = rf"""\s*\[*\s*["']?{re.escape(key)}["']?\s*[=\].]"""
    return next((n + 1 for n in range(start, len(lines)) if re.match(pattern, lines[n])), start + 1)
