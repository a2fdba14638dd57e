"""Tells the user's files from libraries', and writes paths the same way on every machine."""

from __future__ import annotations

import os
from collections.abc import Iterable

from ..model.paths import is_user_file, portable
from ..model.report import Frame


class Places:
    def __init__(self, rootdir: str) -> None:
        self._rootdir = rootdir

    def is_users(self, file: str | None) -> bool:
        return file is not None and is_user_file(file, self._rootdir)

    def short(self, file: str) -> str:
        """Relative to the rootdir for the user's files, unchanged for others."""
        if self.is_users(file) and os.path.isabs(file):
            return file[len(self._rootdir) :].lstrip("/\\").replace("\\", "/")
        return file

    def portable(self, file: str | None) -> str:
        return self.short(file) if file and self.is_users(file) else portable(file or "")

    def location(self, file: str | None, line: int | None) -> str | None:
        if file is None:
            return None
        return self.short(file) + (f":{line}" if line else "")

    def user_frame(self, frames: Iterable[Frame]) -> Frame | None:
        """The innermost frame in the user's code."""
        return next((frame for frame in frames if self.is_users(frame.file)), None)

    def user_location(self, frames: Iterable[Frame]) -> str | None:
        frame = self.user_frame(frames)
        return self.location(frame.file, frame.line) if frame else None

    def shortened(self, frames: Iterable[Frame]) -> list[Frame]:
        return [
            Frame(frame.function, frame.file and self.short(frame.file), frame.line, frame.library)
            for frame in frames
        ]
