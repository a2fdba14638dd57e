"""Mounts overlays in a mount namespace of this process's own. It works on Linux only."""

from __future__ import annotations

import json
import os
import sys
from typing import NamedTuple

_NEW_MOUNT_NAMESPACE = 0x00020000
_NEW_USER_NAMESPACE = 0x10000000
_RECURSIVE = 0x4000
_SLAVE = 0x80000


class Layers(NamedTuple):
    """The folders of one overlay, which is mounted over `checkout` itself."""

    checkout: str
    bytecode: str
    """A read-only layer above the checkout."""
    upper: str
    work: str


class Mounts(NamedTuple):
    """The overlays of one trial, and how to mount them."""

    layers: list[Layers]
    options: str
    in_user_namespace: bool

    def encode(self) -> str:
        """Return it as text, for another process."""
        return json.dumps(self)

    @classmethod
    def decode(cls, text: str) -> Mounts:
        layers, options, in_user_namespace = json.loads(text)
        return cls([Layers(*folders) for folders in layers], options, in_user_namespace)


if sys.platform == "linux":

    def enter(mounts: Mounts) -> None:
        """Move this process, which must have one thread, into the overlays. Raises OSError.

        The working directory still leads to the real checkout until it is entered again.
        """
        if mounts.in_user_namespace:
            _enter_user_namespace()
        _call("unshare", _NEW_MOUNT_NAMESPACE)
        # Under systemd `/` is shared, and our mounts would appear to every other process.
        _call("mount", None, b"/", None, _RECURSIVE | _SLAVE, None)
        for layers in mounts.layers:
            _mount_overlay(layers, mounts.options)

    def _enter_user_namespace() -> None:
        """Gain the right to mount, under the same ids. The next exec gives it up again."""
        user = os.geteuid()
        group = os.getegid()
        _call("unshare", _NEW_USER_NAMESPACE)
        settings = {
            "setgroups": "deny",
            "uid_map": f"{user} {user} 1",
            "gid_map": f"{group} {group} 1",
        }
        for name, value in settings.items():
            with open(f"/proc/self/{name}", "wb") as file:
                file.write(value.encode())

    def _mount_overlay(layers: Layers, options: str) -> None:
        # Named by descriptor, since commas and colons in a path would be taken for separators.
        descriptors = [os.open(folder, os.O_PATH) for folder in layers]
        checkout, bytecode, upper, work = (f"/proc/self/fd/{number}" for number in descriptors)
        data = f"lowerdir={bytecode}:{checkout},upperdir={upper},workdir={work},{options}"
        _call("mount", b"overlay", os.fsencode(layers.checkout), b"overlay", 0, data.encode())
        for number in descriptors:
            os.close(number)
        if os.statvfs(layers.checkout).f_flag & os.ST_RDONLY:
            raise OSError("the overlay is read-only")

    def _call(function: str, *arguments: bytes | int | None) -> None:
        import ctypes

        values = [ctypes.c_ulong(value) if isinstance(value, int) else value for value in arguments]
        if getattr(ctypes.CDLL(None, use_errno=True), function)(*values) != 0:
            number = ctypes.get_errno()
            raise OSError(number, f"{function}: {os.strerror(number)}")
