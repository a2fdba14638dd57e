"""Paths as we show them."""

from __future__ import annotations

import os


def relative(path: str | os.PathLike[str], start: str | os.PathLike[str] = ".") -> str:
    """Return a path as seen from `start`, with forward slashes, which every shell leaves alone.

    A path on another Windows drive stays absolute.
    """
    try:
        shown = os.path.relpath(path, start)
    except ValueError:
        shown = os.path.abspath(path)
    return shown.replace(os.sep, "/")
