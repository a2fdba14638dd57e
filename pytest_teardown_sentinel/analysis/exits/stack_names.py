"""Names the place that a thread's stack points to, for a summary and for a signature."""

from __future__ import annotations

import re
from collections.abc import Iterable

from ...journal.events import ThreadDump
from ...journal.process_facts import ProcessFacts
from ...model.sources import Frame, Sources, is_plumbing, library_name, short_symbol

#: What debuggers show for a function or a library whose name they do not know.
UNKNOWN_NAMES = ("???", "??", "")
#: The functions that raise a fault, as opposed to those in which it lies, and nameless ones.
RAISING_FUNCTIONS = r"raise|abort|pthread_kill|faulthandler|restore_rt|[Ff]atal_?[Ee]rror|^\?*$"
#: How many native functions go into a signature.
NATIVE_NAMES_IN_SIGNATURE = 3
#: The end of a library's file name: a wheel's hash, the Python version, and the extension.
_LIBRARY_VERSION = r"(?:-[0-9a-f]{8,})?(?:\.cp[^.]*|\.abi3)?\.(?:so|pyd|dll|dylib)\b.*"
#: What the C library adds to a function's name, as in `__strlen_avx2`.
_CPU_VARIANT = r"^__|_(?:avx|sse|ssse|evex|asimd|sve)\w*$"


def without_plumbing(frames: Iterable[Frame]) -> list[Frame]:
    """Return the frames that are not pytest's, the interpreter's or the C library's."""
    return [frame for frame in frames if not is_plumbing(frame)]


def native_site(process: ProcessFacts, thread: ThreadDump) -> str | None:
    """Return the innermost native code of a thread, as in "close (libdb.so, from db 1.2)"."""
    frames = without_plumbing(thread.native)
    if not frames:
        return None
    library = frames[0].library or ""
    function = "an unnamed function"
    for frame in frames:
        if frame.library == library and frame.function not in UNKNOWN_NAMES:
            function = short_symbol(frame.function)
            break
    if distribution := _distribution_of(library, process):
        return f"{function} ({library_name(library)}, from {distribution})"
    return f"{function} ({library_name(library)})"


def _distribution_of(library: str, process: ProcessFacts) -> str | None:
    """Return the name and version of the distribution that ships a library."""
    for dump in process.dumps:
        for shipped in dump.shipped:
            if shipped.library == library:
                return shipped.name
    return None


def runtime_functions(thread: ThreadDump) -> list[str]:
    """Return the names on a native stack that is all plumbing, from the fault outwards."""
    names = []
    for frame in thread.native:
        if not re.search(RAISING_FUNCTIONS, frame.function):
            names.append(re.sub(_CPU_VARIANT, "", short_symbol(frame.function)))
    return names


def native_identity(thread: ThreadDump) -> list[object]:
    """Return the innermost native functions of a thread with their libraries, for a signature.

    These are names only, since addresses and library versions differ between machines.
    """
    names: list[object] = []
    for frame in without_plumbing(thread.native):
        library = re.sub(_LIBRARY_VERSION, "", library_name(frame.library or ""))
        function = short_symbol(frame.function).strip("?")
        if (library, function) not in names:
            names.append((library, function))
    return names[:NATIVE_NAMES_IN_SIGNATURE]


def python_identity(thread: ThreadDump, sources: Sources) -> list[object]:
    """Return a thread's innermost Python function, and the project's innermost, for a signature."""
    frames = without_plumbing(thread.python)
    if not frames:
        return []
    chosen = [frames[0]]
    if own_frame := sources.user_frame(frames):
        chosen.append(own_frame)
    return [(sources.portable(frame.file), frame.function) for frame in chosen]
