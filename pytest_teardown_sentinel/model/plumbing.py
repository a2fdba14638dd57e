"""Tells the frames that are on every stack from those that say something."""

from __future__ import annotations

import re

from .paths import is_runtime_library
from .patterns import lazy
from .report import Frame

_RUNNER = lazy(
    r"[/\\](?:_pytest|pluggy|pytest|execnet|xdist|pytest_teardown_sentinel)[/\\]"
    r"|^<(?:frozen runpy|string|remote exec)>|[/\\]runpy\.py$|[/\\]bin[/\\]pytest$"
)
_BRIDGE = lazy(r"(?:^|/)libffi[^/]*$")
_BOOTSTRAP = ("_bootstrap", "_bootstrap_inner")


def is_plumbing(frame: Frame) -> bool:
    """libc and the interpreter, or for a Python frame pytest and the thread's own start."""
    if frame.library:
        return is_runtime_library(frame.library) or _BRIDGE.search(frame.library) is not None
    return not frame.file or frame.function in _BOOTSTRAP or _RUNNER.search(frame.file) is not None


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
