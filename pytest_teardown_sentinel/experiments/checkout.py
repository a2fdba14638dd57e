"""Where, and with which arguments, an attempt is repeated. It may be from another machine."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..analysis.commands import Repeat
from ..folder import real_args
from ..model import layout
from ..model.errors import InputError
from ..model.options import Option
from ..model.report import Attempt, Report
from ..model.structs import replace
from ..system.secrets import MASK, secrets_behind


@dataclass
class Checkout:
    rootdir: Path
    cwd: Path
    args: list[str]
    repeat: Repeat
    masked_repeat: Repeat
    """For a command that goes into the report folder."""

    @classmethod
    def find(
        cls,
        report: Report,
        attempt: Attempt,
        files: Sequence[str],
        folder: Path,
        given: list[str],
        *,
        at_home: bool = False,
    ) -> Checkout:
        """`files` are some that the tests are in, and `given` the real form of masked arguments."""
        here = Path.cwd()
        candidates = [here, *here.parents, folder.resolve().parent, Path(report.rootdir)]
        candidates = candidates[-1:] if at_home else candidates
        relative = os.path.relpath(report.cwd or ".", report.rootdir or ".")
        files = files[:200]
        rootdir = max(candidates, key=lambda root: sum((root / file).exists() for file in files))
        if files and not any((rootdir / file).exists() for file in files):
            raise InputError(
                f"the recorded tests no longer exist here ({files[0]}, for one). "
                "Run this inside a checkout of the commit that failed"
            )
        cwd = (rootdir / relative).resolve()
        cwd = cwd if cwd.is_dir() else rootdir

        def moved(arg: str) -> str:
            old = report.rootdir.rstrip("/")
            if old and arg.endswith(old):
                return arg.removesuffix(old) + str(rootdir)
            return arg.replace(f"{old}/", f"{rootdir}/") if old else arg

        def repeat(secrets: list[str]) -> Repeat:
            def real(word: str) -> str:
                return re.sub(re.escape(MASK), lambda _: secrets.pop(0) if secrets else MASK, word)

            options = [Option(o.dest, [moved(real(w)) for w in o.words]) for o in attempt.options]
            again = str(folder.resolve() / layout.AGAIN)
            paths = [moved(path) for path in attempt.paths]
            here_now = replace(attempt, options=options, paths=paths, args=args)
            return Repeat(here_now, str(rootdir), str(cwd), again, str(here))

        args = attempt.args
        if attempt.masked:
            args = real_args.restore(attempt.run_id, args, given)
        hidden = []
        for masked, unmasked in zip(attempt.args, args, strict=False):
            hidden += secrets_behind(masked, unmasked) or []
        args = [moved(arg) for arg in args]
        return cls(rootdir, cwd, args, repeat(hidden), repeat([]))
