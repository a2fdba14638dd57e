"""Owns the trials' processes and scratch folder, so that both go however the command ends.

The keeper is a process that reads a pipe, whose other end the command and each trial's warden
hold. When the last of them has gone, no trial can write any more, and it removes the folder.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from ...supervisor.helpers import import_path
from ...system import processes
from . import tree
from .warden import WardenOrder

_PATIENCE_SECONDS = 30.0
TEMPORARY_VARIABLES = ("TMPDIR", "TEMP", "TMP")
_TEMPORARY_FOLDERS = ("/tmp", "/var/tmp", "~/AppData/Local/Temp", "~/.cache", "~")


class Keeper:
    """The command's side of the keeper. Its scratch folder lies outside `checkout`."""

    def __init__(self, checkout: Sequence[Path]) -> None:
        self.folder = _temporary_folder(checkout) / f"sentinel-{os.urandom(4).hex()}"
        self._numbers = itertools.count(1)
        self._wardens: list[subprocess.Popen[bytes]] = []
        # The keeper comes first, so that the folder is never without one.
        self._process = _start_helper(
            "keeper", str(self.folder), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        try:
            self.folder.mkdir(mode=0o700)
            self.folder.chmod(0o711)  # see `new_temporary_folder`
        except OSError:
            self._process.kill()  # whatever has that name is not ours to remove
            self.close()
            raise

    def new_folder(self) -> Path:
        """Make an empty folder. Its name is short, since a socket's path has a low limit."""
        folder = self.folder / str(next(self._numbers))
        folder.mkdir(mode=0o700)
        return folder

    def new_temporary_folder(self) -> Path:
        """Make a folder for a trial's TMPDIR.

        Like /tmp it is open to all users, since a test may start a server that runs as another.
        """
        folder = self.new_folder()
        folder.chmod(0o1777)
        return folder

    def launch(self, order: WardenOrder, output: Path) -> subprocess.Popen[bytes]:
        """Start a command under a warden, and return the warden. Give that to `end` afterwards."""
        with open(output, "wb") as file:
            warden = _start_helper("warden", stdout=self._process.stdin, stderr=file)
        self._wardens = [other for other in self._wardens if other.returncode is None]
        self._wardens.append(warden)
        assert warden.stdin
        warden.stdin.write(order.encode())
        warden.stdin.flush()
        return warden

    def close(self) -> None:
        """End every trial, and wait until the folder is gone."""
        for warden in self._wardens:
            end(warden)
        end(self._process)


def end(helper: subprocess.Popen[bytes]) -> None:
    """Tell a warden or the keeper to clean up, and wait until it has."""
    assert helper.stdin
    with contextlib.suppress(OSError):
        helper.stdin.close()
    with contextlib.suppress(subprocess.TimeoutExpired):  # it carries on without us
        helper.wait(_PATIENCE_SECONDS)


def _temporary_folder(checkout: Sequence[Path]) -> Path:
    """Choose as `tempfile` does, but never a folder in the checkout."""
    named = (os.environ.get(name) for name in TEMPORARY_VARIABLES)
    for candidate in filter(None, (*named, *_TEMPORARY_FOLDERS)):
        folder = Path(os.path.realpath(os.path.expanduser(candidate)))
        is_usable = os.path.isdir(folder) and os.access(folder, os.W_OK | os.X_OK)
        if is_usable and not any(folder.is_relative_to(top) for top in checkout):
            return folder
    raise OSError("this needs a temporary folder outside the checkout; set TMPDIR to one")


def _start_helper(
    module: str, *arguments: str, stdout: IO[bytes] | int | None, stderr: IO[bytes] | int
) -> subprocess.Popen[bytes]:
    """Call the `main` of a module of this package, in a process that outlives a kill of ours."""
    program = (
        f"import sys; sys.path += {import_path()!a}; "
        f"from {__package__}.{module} import main; main(*sys.argv[1:])"
    )
    flags = 0
    if sys.platform == "win32":
        flags = subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW
    return subprocess.Popen(
        [*processes.bare_python(), "-c", program, *arguments],
        stdin=subprocess.PIPE,
        stdout=stdout,
        stderr=stderr,
        start_new_session=True,
        creationflags=flags,
    )


def main(folder: str) -> None:
    """Be the keeper."""
    # A service manager sends this to every process of a job. We are about to end anyway.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    sys.stdin.buffer.read()
    tree.remove(folder)
