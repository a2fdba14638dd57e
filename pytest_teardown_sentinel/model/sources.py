"""Whose code a file or a frame is: the user's, a library's, or plumbing that is on every stack.

The probe calls this, so it uses only string operations: tests mock os.path.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable, Sequence

from .structs import Struct

_LIBRARY = r"^.*(?:[/\\](?:site|dist)-packages|[/\\]lib(?:64)?/python3\.\d+t?)[/\\]"
_STARTERS = (
    r"^<(?:frozen runpy|string|remote exec)>|[/\\]runpy\.py$|[/\\]bin[/\\]pytest$|\\pytest\.exe\\"
)
_RUNNER = rf"[/\\](?:_pytest|pluggy|pytest|execnet|xdist|pytest_teardown_sentinel)[/\\]|{_STARTERS}"
_BRIDGE = r"(?:^|/)libffi[^/]*$"
_BOOTSTRAP = ("_bootstrap", "_bootstrap_inner")


class Frame(Struct):
    """A Python frame, or a native one if it has a library."""

    function: str
    file: str | None = None
    line: int | None = None
    library: str | None = None
    whose: str | None = None
    """user, library or plumbing. None in a stack that `Sources` has not seen."""


def is_library_file(file: str) -> bool:
    """By its looks. Only for shortening a path, and for what 0.1.0 recorded."""
    return file.startswith("<") or re.match(_LIBRARY, file) is not None


def _is_inside(file: str, folder: str) -> bool:
    folder = folder.rstrip("/\\")
    return file.startswith(folder) and file[len(folder) : len(folder) + 1] in ("/", "\\")


def portable(file: str) -> str:
    """The part of a library's path that is the same wherever it is installed."""
    inner = re.sub(_LIBRARY, "", file).replace("\\", "/")
    return inner if is_library_file(file) else inner.rpartition("/")[2]


_RUNTIME = (
    r"(?:^|/)(?:lib(?:c|m|dl|rt|pthread|gcc_s|stdc\+\+|c\+\+|c\+\+abi|unwind|python3[\d.a-z]*)"
    r"(?:-[\w.]+)?\.so[\d.]*|ld-[^/]*|[Pp]ython[\d.]*[dt]?|\[vdso.*"
    r"|dyld|lib(?:system_\w+|dyld|c\+\+[\w.]*|python3[\d.a-z]*)\.dylib"
    r"|(?i:(?:ntdll|kernel32|kernelbase|ucrtbase|vcruntime\w+|msvc\w+|python\w*)\.(?:dll|exe)))$"
)
_SYSTEM = ("/usr", "/lib", "/lib64", "/opt", "/nix")


def is_runtime_library(path: str) -> bool:
    """The C and C++ runtimes, the loader and the interpreter: on every stack, and never news."""
    return re.search(_RUNTIME, path) is not None


def is_plumbing(frame: Frame) -> bool:
    """libc and the interpreter, or for a Python frame pytest and the thread's own start."""
    if frame.whose:
        return frame.whose == "plumbing"
    if frame.library:
        return is_runtime_library(frame.library) or re.search(_BRIDGE, frame.library) is not None
    return (
        not frame.file or frame.function in _BOOTSTRAP or re.search(_RUNNER, frame.file) is not None
    )


def library_name(path: str) -> str:
    return path.rpartition("/")[2]


def short_symbol(symbol: str) -> str:
    """Without template arguments, parameters, and what the compiler adds."""
    symbol = re.sub(
        r"\s*\[clone[^\]]*\]|\s*\(inlined\)|\.(?:isra|part|cold|constprop|llvm|lto_priv)\b.*|@.*",
        "",
        symbol,
    )
    symbol = symbol.replace("(anonymous namespace)::", "")
    for pattern, replacement in ((r"<[^<>]*>", ""), (r"\([^()]*\)", "\0")):
        while re.search(pattern, symbol):
            symbol = re.sub(pattern, replacement, symbol)
    return symbol.replace("\0", "()").strip()


class Sources:
    """Tells one project's files from others, and writes their paths alike on every machine."""

    def __init__(
        self, rootdir: str, libraries: list[str] | None = None, runner: Sequence[str] = ()
    ) -> None:
        """See `events.Start`. A project may itself lie in one of the `libraries`."""
        self.rootdir = rootdir
        self.libraries, self.runner = libraries, runner
        self._within = [one for one in (*(libraries or ()), *runner) if _is_inside(one, rootdir)]

    def is_users(self, file: str | None) -> bool:
        if file is None or not _is_inside(file, self.rootdir):
            return False
        if self.libraries is None:
            return not is_library_file(file[len(self.rootdir) :])
        return not any(_is_inside(file, folder) for folder in self._within)

    def is_installed(self, file: str) -> bool:
        """Whether a package manager put it there. Call it in the tested process."""
        folders = (*(self.libraries or ()), sys.prefix, sys.base_prefix, *_SYSTEM)
        return not self.is_users(file) and any(_is_inside(file, one) for one in folders)

    def whose(self, frame: Frame) -> str:
        file = frame.file or ""
        if not frame.library and self.is_users(file):
            return "user"
        if frame.library or self.libraries is None:
            plumbing = is_plumbing(frame)
        else:
            plumbing = any(_is_inside(file, folder) for folder in self.runner)
            plumbing |= not file or frame.function in _BOOTSTRAP or bool(re.search(_STARTERS, file))
        return "plumbing" if plumbing else "user" if self.is_users(frame.library) else "library"

    def short(self, file: str) -> str:
        """Relative to the rootdir for the user's files, unchanged for others."""
        if self.is_users(file) and os.path.isabs(file):
            return file[len(self.rootdir) :].lstrip("/\\").replace("\\", "/")
        return file

    def portable(self, file: str | None) -> str:
        return self.short(file) if file and self.is_users(file) else portable(file or "")

    def location(self, file: str | None, line: int | None) -> str | None:
        if file is None:
            return None
        return self.short(file) + (f":{line}" if line else "")

    def user_frame(self, frames: Iterable[Frame]) -> Frame | None:
        """The innermost frame in the user's code."""
        return next((frame for frame in frames if self.is_users(frame.file)), None)

    def user_location(self, frames: Iterable[Frame]) -> str | None:
        frame = self.user_frame(frames)
        return self.location(frame.file, frame.line) if frame else None

    def shortened(self, frames: Iterable[Frame]) -> list[Frame]:
        return [
            Frame(f.function, f.file and self.short(f.file), f.line, f.library, self.whose(f))
            for f in frames
        ]
