"""Adds and removes entries, and keeps people's comments, order, encoding and line ends."""

from __future__ import annotations

import datetime
import os
from collections.abc import Collection, Sequence
from pathlib import Path

import tomlkit
from tomlkit.items import AoT, Key, Table

from ..model.attempt import QuarantineEntry
from ..model.paths import relative
from ..system import files
from ..system.decoding import encoding_of
from ..system.diffs import unified_diff
from ..system.git import repository_top
from . import file


def add(path: str, entries: Sequence[QuarantineEntry]) -> list[QuarantineEntry]:
    """Put entries into a file, which need not exist yet. Return them as they now stand in it."""
    save(path, edited(current_text(path), added=entries, removed=[]))
    keys = {_key(entry) for entry in entries}
    return [entry for entry in file.load(path) if _key(entry) in keys]


def remove(path: str, entries: Sequence[QuarantineEntry]) -> None:
    """Take entries out of a file."""
    save(path, edited(current_text(path), added=[], removed=entries))


def patch(path: Path, added: Sequence[QuarantineEntry], removed: Sequence[QuarantineEntry]) -> str:
    """Return these changes to a file as a patch for `git apply`, without making them."""
    if not added and not removed:
        return ""
    text = current_text(str(path))
    top = repository_top(str(path.resolve().parent)) or Path.cwd()
    before = text.encode() if path.exists() else None
    after = edited(text, added, removed).encode()
    diff = unified_diff(relative(path, top), before, after)
    return diff.decode(errors="surrogateescape")  # the file's name need not be UTF-8


def current_text(path: str) -> str:
    """Return a file's text, or an empty one if there is no file. Raise if it is not valid."""
    if not os.path.exists(path):
        return ""
    text = file.read_text(path)
    file.parse(text, path)
    return text


def save(path: str, text: str) -> None:
    """Replace a file's text, in the encoding that it has."""
    file.parse(text, path)  # never store what the next run would refuse
    encoding = "utf-8"
    if os.path.exists(path):
        encoding = encoding_of(file.read_bytes(path))
    files.write_atomically(path, text.encode(encoding))


def edited(text: str, added: Sequence[QuarantineEntry], removed: Sequence[QuarantineEntry]) -> str:
    """Return a valid file's text with some entries added at its end, and others taken out.

    An added entry that is there already keeps its place, and gets the new owner, date and reason.
    """
    newline = "\r\n" if "\r\n" in text else "\n"
    document = tomlkit.parse(text.replace("\r\n", "\n"))
    tables = document.get("entry", [])
    keys = [_key(entry) for entry in file.parse(text, "")]

    new_entries = []
    for entry in added:
        if _key(entry) in keys:
            tables[keys.index(_key(entry))].update(_terms(entry))
        else:
            new_entries.append(entry)
    removed_keys = {_key(entry) for entry in removed}
    removed_indexes = {index for index, key in enumerate(keys) if key in removed_keys}

    paragraphs = []
    kept = _text_without(document, removed_indexes)
    # A removed entry leaves behind the empty lines from both of its sides.
    kept = kept.strip("\n").replace("\n\n\n", "\n\n")
    if kept.strip():
        paragraphs.append(kept + "\n")
    paragraphs += [_new_entry_text(entry) for entry in new_entries]
    return "\n".join(paragraphs).replace("\n", newline)


def _key(entry: QuarantineEntry) -> tuple[str | None, str]:
    """Return what makes two entries the same: the failure that they cover."""
    return entry.test, entry.signature


def _terms(entry: QuarantineEntry) -> dict[str, object]:
    """Return the values that may change when an entry is renewed."""
    until = datetime.date.fromisoformat(entry.until)
    return {"owner": entry.owner, "until": until, "reason": entry.reason}


def _new_entry_text(entry: QuarantineEntry) -> str:
    table: dict[str, object] = {}
    if entry.test:
        table["test"] = entry.test
    table["signature"] = entry.signature
    table.update(_terms(entry))
    return tomlkit.dumps({"entry": [table]})


def _text_without(document: tomlkit.TOMLDocument, indexes: Collection[int]) -> str:
    """Return a document's text without the entries at these indexes, but with their comments.

    To tomlkit, a comment belongs to the table above it, and would be deleted with that. To people
    it is usually about the entry below it. So the text is put together table by table.
    """
    if not isinstance(document.get("entry"), AoT):  # no entries, or a list of inline tables
        for index in sorted(indexes, reverse=True):
            document.get("entry", []).pop(index)
        return document.as_string()
    pieces = []
    for key, item in document.body:
        if key is None or not isinstance(item, AoT):  # a comment or empty line at the top
            pieces.append(item.as_string())
            continue
        for index, table in enumerate(item.body):
            if index in indexes:
                pieces.append(_comments_of(table))
            else:
                pieces.append(_table_text(key, table))
    return "".join(pieces)


def _table_text(key: Key, table: Table) -> str:
    """Return one entry as it was written, with its header."""
    document = tomlkit.document()
    document.append(key, AoT([table], name="entry", parsed=True))
    return document.as_string()


def _comments_of(table: Table) -> str:
    """Return a table's comment lines and empty lines, which are its items that have no key."""
    return "".join(item.as_string() for key, item in table.value.body if key is None)
