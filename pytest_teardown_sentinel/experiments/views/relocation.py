"""Translates between the checkout's paths and those of a copy."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path

#: A path begins here, and not the host of a URL or the tail of a longer path.
_START = r"(?:(?<=file://)|(?<=^-[A-Za-z])|(?<![\w.~-])(?<!:/)(?<!://))"
_END = r"(?![\w.~+@-])"


class Relocation:
    """The copy of `/home/ann/shop` is `BASE/home/ann/shop`, so relative paths keep their shape."""

    def __init__(self, folders: Sequence[Path], base: Path) -> None:
        self.folders = folders
        self.base = base
        self.installations: set[str] = set()
        """Virtual environments and the like, which are not copied. Paths into them stay."""
        self._copies = {str(folder): self.copy_of(str(folder)) for folder in folders}
        self._pattern = re.compile(f"{_START}(?:{'|'.join(map(re.escape, self._copies))}){_END}")

    def copy_of(self, path: str) -> str:
        """Return where the copy of an absolute path is, or would be."""
        drive, rest = os.path.splitdrive(path)
        return os.path.normpath(f"{self.base}{os.sep}{drive.replace(':', '')}{rest}")

    def path_inward(self, path: str) -> str:
        """Move an absolute path that leads into the checkout, be it by way of a link."""
        if not os.path.isabs(path) or path.startswith("//"):  # the latter is the rest of a URL
            return path
        parent, name = os.path.split(path)
        for real in (os.path.join(os.path.realpath(parent), name), os.path.realpath(path)):
            if any(Path(real).is_relative_to(folder) for folder in self.installations):
                return path
            if any(Path(real).is_relative_to(folder) for folder in self.folders):
                return self.copy_of(real)
        return path

    def inward(self, text: str) -> str:
        """Move the checkout's paths in a setting, such as `--data=PATH`, a URL or a search path."""
        moved = self._pattern.sub(self._move_match, text)
        pieces = re.split(f"([={os.pathsep}])", moved)
        return "".join(map(self.path_inward, pieces))

    def _move_match(self, match: re.Match[str]) -> str:
        rest = match.string[match.start() :]
        if any(re.match(re.escape(folder) + _END, rest) for folder in self.installations):
            return match[0]
        return self._copies[match[0]]

    def parameters_inward(self, name: str) -> str:
        """Move the paths in a test's name that are files' names: `/app/login` may be a route."""

        def move_if_real(match: re.Match[str]) -> str:
            rest = name[match.end() :]
            ends = (end.start() for end in re.finditer(r"[]-]", rest))
            if any(end and os.path.exists(match[0] + rest[:end]) for end in ends):
                return self._move_match(match)
            return match[0]

        folders = "|".join(map(re.escape, self._copies))
        return re.sub(rf"(?<=[\[-])(?:{folders})", move_if_real, name)

    def outward(self, output: bytes) -> bytes:
        """Put the real paths back, in plain text and in JSON."""
        for anchor in {folder.anchor for folder in self.folders}:
            copied = os.path.join(self.copy_of(anchor), "")
            output = output.replace(_as_json(copied), _as_json(anchor))
            output = output.replace(os.fsencode(copied), os.fsencode(anchor))
            output = output.replace(_with_slashes(copied), _with_slashes(anchor))
        return output


def _as_json(path: str) -> bytes:
    return json.dumps(path).strip('"').encode()


def _with_slashes(path: str) -> bytes:
    return os.fsencode(path.replace(os.sep, "/"))
