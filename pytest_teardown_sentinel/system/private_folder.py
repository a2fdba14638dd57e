"""A folder outside the reports that only this user can read, for secrets that we need again."""

from __future__ import annotations

import contextlib
import json
import os
import stat

from . import secrets
from .real import BINARY, read_file, real
from .secrets import Secret

_USER = os.getuid() if hasattr(os, "getuid") else None  # Windows gives each user their own TEMP
_APPEND = os.O_WRONLY | os.O_CREAT | os.O_APPEND | BINARY


def private_path(name: str) -> str:
    """Return the path of a file in the folder. Call `ensure_private` before using the file.

    `tempfile` is not asked, since it would keep its answer although a conftest then sets TMPDIR.
    """
    candidates = (os.environ.get(variable, "") for variable in ("TMPDIR", "TEMP", "TMP"))
    temporary = next(filter(os.path.isdir, candidates), "/tmp")
    folder = os.path.join(os.path.abspath(temporary), f"teardown-sentinel-args-{_USER}")
    return os.path.join(folder, os.path.basename(name))


def ensure_private(path: str) -> None:
    """Make the file's folder. Raise OSError if someone else could read it, or has put it there."""
    folder = os.path.dirname(path)
    with contextlib.suppress(FileExistsError):
        real.mkdir(folder, 0o700)
    if _USER is None:
        return
    status = real.stat(folder, follow_symlinks=False)
    if status.st_uid != _USER or not stat.S_ISDIR(status.st_mode) or status.st_mode & 0o077:
        raise PermissionError(folder)


def shared_secrets_path(run_id: str) -> str:
    """Return the file through which a run's processes tell each other of new secrets.

    The supervisor and xdist's controller store text too, and cannot see a variable that a conftest
    or a fixture sets in another process. The file is deleted when the run ends.
    """
    return private_path(f"{run_id}.secrets")


def share_secret(path: str, secret: Secret) -> None:
    """Add a secret to the run's file."""
    line = json.dumps([secret.value, secret.label]) + "\n"
    with contextlib.suppress(OSError):
        ensure_private(path)
        descriptor = real.open(path, _APPEND, 0o600)
        try:
            real.write(descriptor, line.encode())
        finally:
            real.close(descriptor)


def learn_shared_secrets(path: str) -> None:
    """Mask, from now on, the secrets that the run's other processes have found."""
    try:
        real.stat(path)
        ensure_private(path)
    except OSError:
        return
    for line in read_file(path).splitlines():
        with contextlib.suppress(ValueError):  # a line that is still being written
            value, label = json.loads(line)
            secrets.learn(Secret(value, label))
