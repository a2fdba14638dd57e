"""Writes patches that `git apply` accepts."""

from __future__ import annotations

import difflib
import io
import os
from pathlib import Path

_NO_NEWLINE = b"\n\\ No newline at end of file\n"


def unified_diff(name: str, before: bytes | None, after: bytes) -> bytes:
    """Return the patch that changes one file, which is empty if nothing differs.

    `before` is None for a file that is new. `name` is its path from the top of the repository,
    with forward slashes: `git apply` silently skips a path that is given from anywhere else.
    """
    old_label = b"/dev/null" if before is None else _label("a", name)
    lines = difflib.diff_bytes(
        difflib.unified_diff,
        _lines(before or b""),
        _lines(after),
        fromfile=old_label,
        tofile=_label("b", name),
    )
    patch = []
    for line in lines:
        patch.append(line)
        if not line.endswith(b"\n"):
            patch.append(_NO_NEWLINE)
    return b"".join(patch)


def name_in_patch(path: Path, top: Path) -> str:
    """Return a file's name for `unified_diff`. Raise ValueError if a patch cannot hold it."""
    name = path.relative_to(top).as_posix()
    if not name.isprintable() or '"' in name or "\\" in name:
        raise ValueError(f"git would need {name!r} quoted")
    return name


def _label(side: str, name: str) -> bytes:
    """Return a file's name for a patch's header. As in git, a tab ends one that holds a space."""
    label = f"{side}/{name}"
    if " " in name:
        label += "\t"
    return os.fsencode(label)


def _lines(data: bytes) -> list[bytes]:
    """Split at newlines alone, as git does. `splitlines` would split at a carriage return too."""
    return io.BytesIO(data).readlines()
