"""Makes markers.patch. It reads the user's files, and never writes to them."""

from __future__ import annotations

import codecs
import difflib
import functools
import io
import os
import tokenize
from collections.abc import Callable, Sequence
from pathlib import Path

from ..edits import config, python
from ..model import events, nodeids
from ..model.report import MarkerAdvice

_Editor = Callable[[str], str | None]


def make_patch(
    advice: Sequence[MarkerAdvice], rootdir: Path, gate: events.Gate
) -> tuple[bytes, list[str]]:
    """The patch, and the files that it could not cover."""
    by_file: dict[str, list[list[str]]] = {}
    for target in (target for one in advice if one.action == "marker" for target in one.targets):
        file, *names = nodeids.split(target)
        by_file.setdefault(file, []).append(names)
    editors: dict[Path, _Editor] = {
        rootdir / file: functools.partial(python.add_markers, targets=targets)
        for file, targets in sorted(by_file.items())
    }
    by_hand = []
    if pattern := config.combined_pattern(gate.exclude, advice):
        if gate.inifile:
            toml = gate.inifile.endswith(".toml")
            editors[Path(gate.inifile)] = lambda text: config.set_exclude(text, pattern, toml=toml)
        else:
            by_hand.append("pytest's configuration file")
    # `git apply` silently skips paths that are not given from the top of the repository.
    top = next((one for one in (rootdir, *rootdir.parents) if (one / ".git").exists()), rootdir)
    patch = b""
    for path, edit in editors.items():
        try:
            patch += _diff(path.relative_to(top).as_posix(), path.read_bytes(), edit)
        except (OSError, SyntaxError, ValueError, RecursionError):
            by_hand.append(os.path.relpath(path, rootdir))
    return patch, by_hand


def _diff(name: str, before: bytes, edit: _Editor) -> bytes:
    encoding = tokenize.detect_encoding(io.BytesIO(before).readline)[0].removesuffix("-sig")
    mark = codecs.BOM_UTF8 if before.startswith(codecs.BOM_UTF8) else b""
    edited = edit(before[len(mark) :].decode(encoding))
    if edited is None or not name.isprintable() or '"' in name or "\\" in name:
        raise ValueError(name)
    old, new = (io.BytesIO(data).readlines() for data in (before, mark + edited.encode(encoding)))
    a, b = (os.fsencode(f"{side}/{name}" + "\t" * (" " in name)) for side in "ab")
    return b"".join(
        line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"
        for line in difflib.diff_bytes(difflib.unified_diff, old, new, a, b)
    )
