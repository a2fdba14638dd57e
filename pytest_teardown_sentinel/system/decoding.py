"""Tells how a text file was saved."""

from __future__ import annotations

import json


def encoding_of(data: bytes) -> str:
    """Return the codec for a file that begins with these bytes: UTF-8, UTF-16 or UTF-32.

    The codec takes off any byte order mark when it decodes, and puts it back when it encodes.
    """
    # It is not documented, but it is how `json.loads` does the same, and has been since Python 3.6.
    return json.detect_encoding(data)
