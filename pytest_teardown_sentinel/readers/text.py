"""Text and points in time, as people and tools really write them."""

from __future__ import annotations

import codecs
import contextlib
import re
from pathlib import Path
from typing import Any

from ..model.errors import InputError
from ..system.decoding import encoding_of

MAX_BYTES = 256 * 2**20
_DECLARED = re.compile(rb"""(?i)\s*<\?xml[^>]{0,100}encoding\s*=\s*["'](?!utf)([\w.-]{1,40})""")


def _in_code_page(error: Any) -> tuple[str, int]:
    """Bytes that are not Unicode are in the code page that the file names, else in Windows's."""
    if named := _DECLARED.match(error.object):
        with contextlib.suppress(LookupError, ValueError):
            rest = error.object[error.start :].decode(named[1].decode(), "replace")
            return rest, len(error.object)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error(__name__, _in_code_page)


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
    return data.decode(encoding_of(data), errors=__name__)
