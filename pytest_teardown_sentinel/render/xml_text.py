"""Keeps any text legal in XML."""

from __future__ import annotations

from ..model.patterns import lazy

_ILLEGAL = lazy("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ud800-\udfff\ufffe\uffff]")
_SPECIAL = lazy('[&<>"]')
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "\r": "&#13;"})


def legal(text: str) -> str:
    """Characters that XML cannot hold are written as pytest writes them: #x1B."""
    if text.isprintable():
        return text
    return _ILLEGAL.sub(lambda found: f"#x{ord(found[0]):02X}", text)


def content(text: str) -> str:
    return legal(text).translate(_ENTITIES)


def attribute(text: str) -> str:
    if text.isprintable() and not _SPECIAL.search(text):
        return text
    return content(text).replace("\n", "&#10;").replace("\t", "&#9;")
