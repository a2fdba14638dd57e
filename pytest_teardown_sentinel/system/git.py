"""Asks git about the checkout."""

from __future__ import annotations

import os
import subprocess

from .files import StrPath

#: In a container the checkout often belongs to another user, which git would refuse. A file
#: system monitor would be a process that outlives us.
_SETTINGS = ("-c", "safe.directory=*", "-c", "core.fsmonitor=")


def run_git(folder: StrPath, *args: str, timeout: float = 60.0) -> bytes | None:
    """Run git in `folder` and return its output, or None if git is missing or fails."""
    command = ["git", *_SETTINGS, *args]
    try:
        done = subprocess.run(command, cwd=folder, capture_output=True, check=True, timeout=timeout)
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout


def repository_top(folder: str) -> str | None:
    """Return the nearest folder that holds `.git`, from `folder` upwards, without running git."""
    while not os.path.exists(os.path.join(folder, ".git")):
        parent = os.path.dirname(folder)
        if parent == folder:
            return None
        folder = parent
    return folder
