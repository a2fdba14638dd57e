"""What a source path says about whose code it is. Only string operations: tests mock os.path."""

from __future__ import annotations

import re

_LIBRARY = re.compile(r"^.*(?:[/\\](?:site|dist)-packages|[/\\]lib(?:64)?/python3\.\d+t?)[/\\]")


def is_library_file(file: str) -> bool:
    return file.startswith("<") or _LIBRARY.match(file) is not None


def is_user_file(file: str, rootdir: str) -> bool:
    root = rootdir.rstrip("/\\")
    inside = file.startswith(root) and file[len(root) : len(root) + 1] in ("/", "\\")
    return inside and not is_library_file(file[len(root) :])


def portable(file: str) -> str:
    """The part of a library's path that is the same wherever it is installed."""
    inner = _LIBRARY.sub("", file).replace("\\", "/")
    return inner if is_library_file(file) else inner.rpartition("/")[2]
