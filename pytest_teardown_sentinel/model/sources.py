"""Tells whose code a file or a frame is: the user's, a library's, or plumbing.

*Plumbing* is what lies on every stack and so explains nothing: pytest, the interpreter, the C
library. The probe calls this module while tests may have mocked `os.path`, so it uses only string
operations.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Sequence
from typing import Literal

from .structs import Struct

Whose = Literal["user", "library", "plumbing"]

#: The start of a path, up to the folder that holds installed packages or the standard library.
_LIBRARY_FOLDER = r"^.*(?:[/\\](?:site|dist)-packages|[/\\]lib(?:64)?/python3\.\d+t?)[/\\]"
#: The scripts that start pytest or an xdist worker.
_STARTERS = (
    r"^<(?:frozen runpy|string|remote exec)>|[/\\]runpy\.py$|[/\\]bin[/\\]pytest$|\\pytest\.exe\\"
)
_RUNNER = rf"[/\\](?:_pytest|pluggy|pytest|execnet|xdist|pytest_teardown_sentinel)[/\\]|{_STARTERS}"
#: The functions at the bottom of every thread's stack.
_THREAD_START = ("_bootstrap", "_bootstrap_inner")
#: Every call through ctypes or cffi passes through this library.
_LIBFFI = r"(?:^|/)libffi[^/]*$"
#: The C and C++ runtimes, the loader and the interpreter: on Linux, on macOS and on Windows.
_RUNTIME = (
    r"(?:^|/)(?:lib(?:c|m|dl|rt|pthread|gcc_s|stdc\+\+|c\+\+|c\+\+abi|unwind|python3[\d.a-z]*)"
    r"(?:-[\w.]+)?\.so[\d.]*|ld-[^/]*|[Pp]ython[\d.]*[dt]?|\[vdso.*"
    r"|dyld|lib(?:system_\w+|dyld|c\+\+[\w.]*|python3[\d.a-z]*)\.dylib"
    r"|(?i:(?:ntdll|kernel32|kernelbase|ucrtbase|vcruntime\w+|msvc\w+|python\w*)\.(?:dll|exe)))$"
)
#: Where a system's package manager installs things.
_SYSTEM_FOLDERS = ("/usr", "/lib", "/lib64", "/opt", "/nix")
#: What a compiler adds to a function's name.
_SYMBOL_SUFFIX = (
    r"\s*\[clone[^\]]*\]|\s*\(inlined\)|\.(?:isra|part|cold|constprop|llvm|lto_priv)\b.*|@.*"
)


class Frame(Struct):
    """A Python frame, or a native one if it has a library."""

    function: str
    file: str | None = None
    line: int | None = None
    library: str | None = None
    whose: Whose | None = None
    """None in a stack that `Sources` has not seen, or that 0.1.0 stored."""


def is_library_file(file: str) -> bool:
    """Guess from its path alone whether a file is a library's. `Sources` knows better."""
    return file.startswith("<") or re.match(_LIBRARY_FOLDER, file) is not None


def portable(file: str) -> str:
    """Return the part of a path that is the same wherever the code is installed.

    That is its path within site-packages or the standard library, or else only the file's name.
    """
    inner = re.sub(_LIBRARY_FOLDER, "", file).replace("\\", "/")
    if is_library_file(file):
        return inner
    return inner.rpartition("/")[2]


def is_runtime_library(path: str) -> bool:
    """Return True for the C and C++ runtimes, the loader and the interpreter."""
    return re.search(_RUNTIME, path) is not None


def is_plumbing(frame: Frame) -> bool:
    """Return True for a frame that is on every stack. Without a `whose`, its path decides."""
    if frame.whose:
        return frame.whose == "plumbing"
    if frame.library:
        return is_runtime_library(frame.library) or re.search(_LIBFFI, frame.library) is not None
    if not frame.file or frame.function in _THREAD_START:
        return True
    return re.search(_RUNNER, frame.file) is not None


def library_name(path: str) -> str:
    """Return the file name of a shared library."""
    return path.rpartition("/")[2]


def short_symbol(symbol: str) -> str:
    """Return a native function's name without template arguments, parameters or suffixes."""
    symbol = re.sub(_SYMBOL_SUFFIX, "", symbol)
    symbol = symbol.replace("(anonymous namespace)::", "")
    symbol = _replace_nested(r"<[^<>]*>", "", symbol)
    # A placeholder, since "()" itself would match again.
    symbol = _replace_nested(r"\([^()]*\)", "\0", symbol)
    return symbol.replace("\0", "()").strip()


def _replace_nested(innermost: str, replacement: str, text: str) -> str:
    """Replace a pair of brackets and all within it, working from the innermost pairs outwards."""
    while re.search(innermost, text):
        text = re.sub(innermost, replacement, text)
    return text


def _is_inside(file: str, folder: str) -> bool:
    folder = folder.rstrip("/\\")
    return file.startswith((folder + "/", folder + "\\"))


def _is_inside_any(file: str, folders: Iterable[str]) -> bool:
    return any(_is_inside(file, folder) for folder in folders)


class Sources:
    """Tells one project's files from others, and writes their paths alike on every machine.

    `libraries` are the folders of the standard library and the installed packages, and `runner`
    those of pytest and its helpers. A journal of 0.1.0 has neither, and paths are then judged by
    their looks.
    """

    def __init__(
        self, rootdir: str, libraries: list[str] | None = None, runner: Sequence[str] = ()
    ) -> None:
        self.rootdir = rootdir
        self.libraries = libraries
        self.runner = runner
        # Such as a .venv in the project. A project may also itself lie inside a library folder.
        others = [*(libraries or ()), *runner]
        self._others_in_project = [folder for folder in others if _is_inside(folder, rootdir)]

    def is_users(self, file: str | None) -> bool:
        """Return True for a file of the project's own."""
        if file is None or not _is_inside(file, self.rootdir):
            return False
        if self.libraries is None:
            return not is_library_file(file[len(self.rootdir) :])
        return not _is_inside_any(file, self._others_in_project)

    def is_installed(self, file: str) -> bool:
        """Return True if a package manager put the file there. Call it in the tested process."""
        if self.is_users(file):
            return False
        folders = [*(self.libraries or ()), sys.prefix, sys.base_prefix, *_SYSTEM_FOLDERS]
        return _is_inside_any(file, folders)

    def package_of(self, file: str) -> str | None:
        """Return the installed package that a file is in. The standard library counts as none."""
        _, *installed = self.libraries or [""]  # the first is the standard library's folder
        for folder in installed:
            if _is_inside(file, folder):
                return re.split(r"[/\\]", file[len(folder) :].lstrip("/\\"))[0]
        return None

    def whose(self, frame: Frame) -> Whose:
        """Say whose code a frame is in."""
        if frame.library:
            if is_plumbing(frame):
                return "plumbing"
            return "user" if self.is_users(frame.library) else "library"
        if self.is_users(frame.file):
            return "user"
        return "plumbing" if self._is_python_plumbing(frame) else "library"

    def _is_python_plumbing(self, frame: Frame) -> bool:
        if self.libraries is None:
            return is_plumbing(frame)
        if not frame.file or frame.function in _THREAD_START:
            return True
        if _is_inside_any(frame.file, self.runner):
            return True
        return re.search(_STARTERS, frame.file) is not None

    def short(self, file: str) -> str:
        """Return a file of the project's relative to the rootdir, and any other as it is."""
        if not self.is_users(file):
            return file
        return file[len(self.rootdir) :].lstrip("/\\").replace("\\", "/")

    def portable(self, file: str | None) -> str:
        """Return a path in a form that is the same on every machine, for a signature."""
        if file and self.is_users(file):
            return self.short(file)
        return portable(file or "")

    def location(self, file: str | None, line: int | None) -> str | None:
        """Return "FILE:LINE", or as much of that as is known."""
        if file is None:
            return None
        if not line:
            return self.short(file)
        return f"{self.short(file)}:{line}"

    def user_frame(self, frames: Iterable[Frame]) -> Frame | None:
        """Return the innermost frame that is in the project's code."""
        for frame in frames:
            if self.is_users(frame.file):
                return frame
        return None

    def user_location(self, frames: Iterable[Frame]) -> str | None:
        """Return "FILE:LINE" for the innermost frame that is in the project's code."""
        frame = self.user_frame(frames)
        if frame is None:
            return None
        return self.location(frame.file, frame.line)

    def shortened(self, frames: Iterable[Frame]) -> list[Frame]:
        """Return frames as a report holds them: with short paths, and each with its `whose`."""
        shortened = []
        for frame in frames:
            file = self.short(frame.file) if frame.file else frame.file
            whose = self.whose(frame)
            shortened.append(Frame(frame.function, file, frame.line, frame.library, whose))
        return shortened
