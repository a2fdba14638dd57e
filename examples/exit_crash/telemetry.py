"""A client whose exit handler reads through a null pointer, as a closed native handle would."""

import atexit
import ctypes


class Client:
    def __init__(self):
        self.pending = []
        self.handle = None

    def record(self, event):
        self.pending.append(event)

    def flush(self):
        return ctypes.string_at(self.handle)

    def flush_at_exit(self):
        atexit.register(self.flush)
