"""What a source path says about whose code it is. Only string operations: tests mock os.path."""

from __future__ import annotations

import sys

from .patterns import lazy

_LIBRARY = lazy(r"^.*(?:[/\\](?:site|dist)-packages|[/\\]lib(?:64)?/python3\.\d+t?)[/\\]")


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


_RUNTIME = lazy(
    r"(?:^|/)(?:lib(?:c|m|dl|rt|pthread|gcc_s|stdc\+\+|c\+\+|c\+\+abi|unwind|python3[\d.a-z]*)"
    r"(?:-[\w.]+)?\.so[\d.]*|ld-[^/]*|python[\d.]*[dt]?|\[vdso.*)$"
)
_INSTALLED = lazy(r"^/(?:usr|lib|lib64|opt|nix)/|-packages/|/lib/python3|/(?:envs|conda)[^/]*/")


def is_runtime_library(path: str) -> bool:
    """The C and C++ runtimes, the loader and the interpreter: on every stack, and never news."""
    return _RUNTIME.search(path) is not None


def is_installed_library(path: str) -> bool:
    return _INSTALLED.search(path) is not None or path.startswith(f"{sys.prefix}/lib")
