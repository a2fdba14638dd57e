"""Decodes files as people and tools really save them."""

from __future__ import annotations

import codecs
import re
from pathlib import Path

from ..model.errors import InputError

MAX_BYTES = 256 * 2**20
_DECLARED = re.compile(rb"""\s*<\?xml[^>]{0,100}encoding\s*=\s*["']([\w.-]{1,40})""")


def wide_encoding(head: bytes) -> str | None:
    """UTF-16 or UTF-32, by the byte order mark or by the zero bytes in ASCII text."""
    if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    shape = "".join("x" if byte else "0" for byte in head[:4])
    return {"x0x0": "utf-16-le", "0x0x": "utf-16-be"}.get(shape)


def decode_text(data: bytes) -> str:
    """The bytes count for more than a declaration, which survives being saved differently."""
    if encoding := wide_encoding(data):
        return data.decode(encoding, "replace")
    try:
        # Not final, so that a file that was cut inside a character still counts as UTF-8.
        return codecs.getincrementaldecoder("utf-8-sig")().decode(data)
    except UnicodeDecodeError:
        declared = _DECLARED.match(data)
    name = declared[1].decode().lower() if declared else "utf-8"
    if name.startswith("utf"):
        text = data.decode("utf-8-sig", "replace")
        mostly_utf8 = any(character > "\x7f" and character != "\ufffd" for character in set(text))
        return text if mostly_utf8 else data.decode("cp1252", "replace")
    try:
        return data.decode(name, "replace")
    except (LookupError, ValueError):
        return data.decode("cp1252", "replace")


def read_text(path: Path) -> str:
    """Raises FileNotFoundError as it is, since a missing file can be news about the run."""
    try:
        with path.open("rb") as file:
            too_large = path.stat().st_size > MAX_BYTES
            data = b"" if too_large else file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        raise
    except OSError as error:
        raise InputError(str(error.strerror)) from None
    if too_large or len(data) > MAX_BYTES:
        raise InputError(f"it is larger than the limit of {MAX_BYTES // 2**20} MiB")
    return decode_text(data)
