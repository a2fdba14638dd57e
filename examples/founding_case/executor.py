"""A stand-in for a native executor, whose shutdown sometimes races with Python's."""

import ctypes
import os
import random

CRASH_RATE = float(os.environ.get("CRASH_RATE", "0.4"))
_ON_EXIT = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_void_p)(lambda status, argument: None)


def run(size, *, overlap=False):
    if overlap and random.SystemRandom().random() < CRASH_RATE:
        ctypes.CDLL(None).on_exit(_ON_EXIT, None)  # C calls this after Python has gone
    return size * 2
