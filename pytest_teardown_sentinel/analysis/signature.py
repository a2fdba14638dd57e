"""Signatures: equal for the same fault on any machine and in any process, else different."""

from __future__ import annotations

from ..model.patterns import lazy

_VARYING = lazy(r"0x[0-9a-fA-F]+|(?:/[\w.@+-]+){2,}|\b[0-9a-f]{8,}\b|\d+")


def signature(*parts: object) -> str:
    import hashlib  # a clean run has nothing to sign

    text = "\0".join(str(part) for part in parts)
    return "v1:" + hashlib.sha256(text.encode("utf-8", "backslashreplace")).hexdigest()[:16]


def masked(text: str) -> str:
    """Without the numbers, addresses and paths that change from run to run."""
    return _VARYING.sub("#", text)
