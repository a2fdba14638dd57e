"""Tells how a text file was saved."""

from __future__ import annotations

import io
import json
import tokenize


def encoding_of(data: bytes) -> str:
    """Return the codec for a file that begins with these bytes: UTF-8, UTF-16 or UTF-32.

    The codec takes off any byte order mark when it decodes, and puts it back when it encodes.
    """
    # It is not documented, but it is how `json.loads` does the same, and has been since Python 3.6.
    return json.detect_encoding(data)


def encoding_of_source(data: bytes) -> str:
    """Return the codec that Python would read a module with. Raise SyntaxError if it has none.

    The codec "utf-8-sig" takes a byte order mark off, and puts it back.
    """
    encoding, _ = tokenize.detect_encoding(io.BytesIO(data).readline)
    return encoding
