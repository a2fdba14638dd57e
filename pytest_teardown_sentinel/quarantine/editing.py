"""Adds and removes entries, and keeps people's comments, order, encoding and line ends."""

from __future__ import annotations

import datetime
import os
from collections.abc import Sequence

import tomlkit

from ..model.attempt import QuarantineEntry
from ..system import files
from ..system.decoding import encoding_of
from . import file


def current_text(path: str) -> str:
    """Of a file that is valid, or empty if there is none."""
    text = file.text_of(file.read_bytes(path), path) if os.path.exists(path) else ""
    file.parse(text, path)
    return text


def edited(text: str, added: Sequence[QuarantineEntry], removed: Sequence[QuarantineEntry]) -> str:
    """One that is there already gets the new owner, date and reason."""
    newline = "\r\n" if "\r\n" in text else "\n"
    document = tomlkit.parse(text.replace("\r\n", "\n"))
    tables = document.get("entry") or tomlkit.aot()
    keys = [(entry.test, entry.signature) for entry in file.parse(text, "")]
    gone = {(entry.test, entry.signature) for entry in removed}
    fresh = []
    for entry in added:
        values = {"owner": entry.owner, "until": datetime.date.fromisoformat(entry.until)}
        values["reason"] = entry.reason
        if (entry.test, entry.signature) in keys:
            tables[keys.index((entry.test, entry.signature))].update(values)
        else:
            test = {"test": entry.test} if entry.test else {}
            fresh.append({**test, "signature": entry.signature, **values})
    for index in (n for n in range(len(keys)) if keys[n] in gone):
        for key in list(tables[index]):  # its comments stay: they may be about the next one
            del tables[index][key]
        tables[index].add(_EMPTIED, True)
    kept = _without_emptied(tomlkit.dumps(document))
    parts = [kept.rstrip("\n") + "\n"] if kept.strip() else []
    parts += [tomlkit.dumps({"entry": [values]}) for values in fresh]
    return "\n".join(parts).replace("\n", newline)


_EMPTIED = "sentinel-removed"


def _without_emptied(text: str) -> str:
    """tomlkit would drop the comments that follow a table together with it."""
    lines: list[str] = []
    for line in text.splitlines(keepends=True):
        if line.lstrip().startswith(_EMPTIED):
            del lines[max(n for n, one in enumerate(lines) if one.lstrip().startswith("[["))]
        else:
            lines.append(line)
    return "".join(lines).lstrip("\n").replace("\n\n\n", "\n\n")


def save(path: str, text: str) -> None:
    file.parse(text, path)  # never store what the next run would refuse
    encoding = encoding_of(file.read_bytes(path)) if os.path.exists(path) else "utf-8"
    files.write_atomically(path, text.encode(encoding))
