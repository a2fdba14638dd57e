"""Pieces of suites that several test files write into their projects."""

import textwrap

#: A statement that leaks a thread named "leaky", which does not block the exit.
LEAK = "threading.Thread(target=forever, daemon=True, name='leaky').start()"

_FREED_MEMORY = """
import mmap
buffer = mmap.mmap(-1, 2**26)
pointer = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(buffer)))
def read(): return ctypes.string_at(pointer, 8)
def test_frees(): buffer.close()
"""


def after_freeing_memory(source):
    """Return a suite that begins with `test_frees`, after which any call of `read()` crashes."""
    return _FREED_MEMORY + textwrap.dedent(source)
