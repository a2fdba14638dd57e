"""Keeps a command line with its secrets, so that the run can be repeated.

The report folder gets uploaded, so it holds only masked arguments. The real ones are kept outside
it, in a file that only their owner can read.
"""

from __future__ import annotations

import contextlib
import json
import os
import shlex
from collections.abc import Sequence

from ..model.codec import decode, parse_json
from ..model.errors import InputError
from ..system import files
from ..system.private_folder import ensure_private, private_path
from ..system.secrets import MASK, secrets_behind

#: Append this to an attempt's id for the file that holds the URL of its --sentinel-history.
HISTORY = ".history"


def _path(run_id: str) -> str:
    """Return the run's file. Raise OSError if its folder is not ours alone."""
    path = private_path(run_id)
    ensure_private(path)
    return path


def store(run_id: str, args: list[str]) -> None:
    """Keep an attempt's real arguments. If that fails, the user will be asked for them."""
    with contextlib.suppress(OSError):
        descriptor = os.open(_path(run_id), os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
        with open(descriptor, "w", encoding="ascii") as file:
            json.dump(args, file)


def load(run_id: str) -> list[str] | None:
    """Return an attempt's real arguments, or None if this machine does not have them."""
    with contextlib.suppress(OSError, InputError), open(_path(run_id), "rb") as file:
        return decode(list[str], parse_json(file.read()))
    return None


def discard(run_id: str) -> None:
    """Delete an attempt's real arguments, if any are kept."""
    with contextlib.suppress(OSError):
        files.remove(_path(run_id))


def restore(run_id: str, masked: Sequence[str], given: Sequence[str]) -> list[str]:
    """Return a run's real arguments: those that the user has given again, or else the stored ones.

    Raise InputError if a masked argument is not among them.
    """
    if not given and (stored := load(run_id)) is not None:
        return stored
    offered = list(given)
    args = []
    for before, arg in zip(["", *masked], masked, strict=False):
        if MASK not in arg:
            args.append(arg)
            continue
        position = _position_of(arg, before, offered)
        if position is None:
            wanted = shlex.join([arg] if arg.startswith("-") else [before, arg])
            raise InputError(f"the report has a masked argument. Give the real one: -- {wanted}")
        args.append(offered.pop(position))
    return args


def _position_of(masked: str, before: str, offered: Sequence[str]) -> int | None:
    """Find the real form of a masked argument. A bare mask is known by the option before it."""
    for position, candidate in enumerate(offered):
        if masked == MASK:
            if position > 0 and offered[position - 1] == before:
                return position
        elif secrets_behind(masked, candidate) is not None:
            return position
    return None
