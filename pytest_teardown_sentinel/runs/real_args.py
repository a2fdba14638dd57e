"""A command line with its secrets, kept outside the report folder and for its owner alone."""

from __future__ import annotations

import contextlib
import json
import os
import shlex
import stat
from collections.abc import Sequence

from ..model.secrets import MASK, masked_args
from ..model.stored import InputError, decode, parse_json
from ..system import files

#: After a run's id: the entry that holds the URL of its --sentinel-history.
HISTORY = ".history"


def _path(run_id: str) -> str:
    """Raises OSError if someone else could read the folder, or has put one in its place."""
    import tempfile

    user = os.getuid() if hasattr(os, "getuid") else None  # Windows gives each user their own
    folder = os.path.join(tempfile.gettempdir(), f"teardown-sentinel-args-{user}")
    os.makedirs(folder, 0o700, exist_ok=True)
    status = os.lstat(folder)
    private = status.st_uid == user and stat.S_ISDIR(status.st_mode) and not status.st_mode & 0o077
    if user is not None and not private:
        raise PermissionError(folder)
    return os.path.join(folder, os.path.basename(run_id))


def store(run_id: str, args: list[str]) -> None:
    with contextlib.suppress(OSError):
        descriptor = os.open(_path(run_id), os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
        with open(descriptor, "w", encoding="ascii") as file:
            json.dump(args, file)


def load(run_id: str) -> list[str] | None:
    with contextlib.suppress(OSError, InputError), open(_path(run_id), "rb") as file:
        return decode(list[str], parse_json(file.read()))
    return None


def discard(run_id: str) -> None:
    with contextlib.suppress(OSError):
        files.remove(_path(run_id))


def restore(run_id: str, masked: Sequence[str], given: Sequence[str]) -> list[str]:
    """`given` has the user's real form of each masked argument. Without it, the stored ones do."""
    if not given and (stored := load(run_id)) is not None:
        return stored
    offered = list(zip(masked_args(given), given, strict=True))
    args = []
    for before, arg in zip(["", *masked], masked, strict=False):
        match = next((pair for pair in offered if MASK in arg and pair[0] == arg), None)
        if MASK in arg and match is None:
            wanted = shlex.join([before, arg] if arg == MASK or arg[0] != "-" else [arg])
            raise InputError(f"the report has a masked argument. Give the real one: -- {wanted}")
        if match:
            offered.remove(match)
        args.append(match[1] if match else arg)
    return args
