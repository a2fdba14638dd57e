"""A stand-in for a native executor, whose shutdown sometimes races with Python's."""

import ctypes
import os
import random

CRASH_RATE = float(os.environ.get("CRASH_RATE", "0.4"))


def run(size, *, overlap=False):
    if overlap and random.SystemRandom().random() < CRASH_RATE:
        libc = ctypes.CDLL(None)
        libc.on_exit(libc.strlen, None)  # after Python has gone, this reads a null pointer
    return size * 2
