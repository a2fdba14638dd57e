"""A library that reads its handle as Python shuts down, even if somebody has closed it."""

import ctypes


class Codec:
    def __init__(self):
        self.buffer = ctypes.create_string_buffer(b"utf-8")
        self.handle = ctypes.addressof(self.buffer)

    def name(self):
        return self.buffer.value.decode()

    def close(self):
        self.handle = None

    def __del__(self, read=ctypes.string_at):
        read(self.handle)


DEFAULT = Codec()
