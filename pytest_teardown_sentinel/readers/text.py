"""Reads a text file of limited size, in whichever encoding it was saved."""

from __future__ import annotations

import codecs
import contextlib
import re
from pathlib import Path

from ..model.errors import InputError
from ..system.decoding import encoding_of

_MEBIBYTE = 2**20
MAX_BYTES = 256 * _MEBIBYTE
#: An XML declaration that names an encoding other than Unicode's.
_DECLARED_CODE_PAGE = re.compile(
    rb"""(?i)\s*<\?xml[^>]{0,100}encoding\s*=\s*["'](?!utf)([\w.-]{1,40})"""
)
#: The name under which `bytes.decode` finds `_decode_as_code_page`.
_CODE_PAGE_FALLBACK = __name__


def read_text(path: Path) -> str:
    """Return a file's text, or raise `InputError`.

    A missing file raises `FileNotFoundError` instead, since that can be news about the run.
    """
    too_large = InputError(f"it is larger than the limit of {MAX_BYTES // _MEBIBYTE} MiB")
    try:
        with path.open("rb") as file:
            if path.stat().st_size > MAX_BYTES:
                raise too_large
            data = file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        raise
    except OSError as error:
        raise InputError(str(error.strerror)) from None
    if len(data) > MAX_BYTES:  # a pipe has no size until it is read
        raise too_large
    return data.decode(encoding_of(data), errors=_CODE_PAGE_FALLBACK)


def _decode_as_code_page(error: UnicodeError) -> tuple[str, int]:
    """Return the text for bytes that are not Unicode, and the position to go on from.

    If the file names a code page, all the rest is in that. Otherwise we assume Windows's for these
    bytes alone.
    """
    assert isinstance(error, UnicodeDecodeError)
    data = error.object
    if declared := _DECLARED_CODE_PAGE.match(data):
        with contextlib.suppress(LookupError, ValueError):
            return data[error.start :].decode(declared[1].decode(), "replace"), len(data)
    return data[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error(_CODE_PAGE_FALLBACK, _decode_as_code_page)
