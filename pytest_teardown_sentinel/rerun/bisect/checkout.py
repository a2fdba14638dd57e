"""Where, and with which arguments, a recorded run is replayed. It may come from another machine."""

from __future__ import annotations

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ...model.report import Report
from ...model.stored import InputError
from ...runs import real_args
from .target import Target

#: Options that a command which reproduces the fault is better without, and if each takes a value.
_LEFT_OUT = {
    **dict.fromkeys(("-n", "--numprocesses", "--dist", "--junitxml", "--junit-xml"), True),
    **dict.fromkeys(("--sentinel-dir", "--reruns", "--maxfail", "-k", "-m"), True),
    **dict.fromkeys(("--lf", "--last-failed", "--ff", "--failed-first", "-x", "--sw"), False),
}


@dataclass
class Checkout:
    rootdir: Path
    cwd: Path
    args: list[str]
    paths: list[str]
    """Those of the arguments that name files or tests."""
    shuffled: bool

    @classmethod
    def find(cls, report: Report, target: Target, folder: Path, given: list[str]) -> Checkout:
        here = Path.cwd()
        candidates = [here, *here.parents, folder.resolve().parent, Path(report.rootdir)]
        relative = os.path.relpath(report.cwd or ".", report.rootdir or ".")
        files = target.files[:200]
        rootdir = max(candidates, key=lambda root: sum((root / file).exists() for file in files))
        if files and not any((rootdir / file).exists() for file in files):
            raise InputError(
                f"the recorded tests no longer exist here ({files[0]}, for one). "
                "Run bisect inside a checkout of the commit that failed"
            )
        cwd = (rootdir / relative).resolve()

        def moved(arg: str) -> str:
            old = report.rootdir.rstrip("/")
            if old and arg.endswith(old):
                return arg.removesuffix(old) + str(rootdir)
            return arg.replace(f"{old}/", f"{rootdir}/") if old else arg

        attempt = target.attempt
        args = attempt.args
        if attempt.masked:
            args = real_args.restore(attempt.run_id, args, given)
        shuffled = attempt.random_seed is not None
        return cls(
            rootdir,
            cwd if cwd.is_dir() else rootdir,
            [moved(arg) for arg in args],
            [moved(path) for path in attempt.paths],
            shuffled,
        )

    def command(self, tests: Sequence[str], files: Sequence[str]) -> str:
        """Runs these tests in this order, and only imports these files."""

        def path(nodeid: str) -> str:
            file, separator, rest = nodeid.partition("::")
            return os.path.relpath(self.rootdir / file, self.cwd) + separator + rest

        words = ["pytest", "-p", "teardown_sentinel", *self._options()]
        if self.shuffled and len(tests) > 1:
            words += ["-p", "no:randomly"]
        words += [*map(path, files), *map(path, tests), *(f"--deselect={file}" for file in files)]
        if not tests and not files:
            words += ["--collect-only", "-qq"]
        if self.cwd == Path.cwd():
            return shlex.join(words)
        return f"cd {shlex.quote(os.path.relpath(self.cwd))} && {shlex.join(words)}"

    def _options(self) -> list[str]:
        kept: list[str] = []
        remaining = iter(self.args)
        for arg in remaining:
            name = arg.partition("=")[0] if arg.startswith("--") else arg[:2]
            if arg == "teardown_sentinel" and kept[-1:] == ["-p"]:
                kept.pop()
            elif name in _LEFT_OUT and (_LEFT_OUT[name] or name == arg):
                if _LEFT_OUT[name] and name == arg:
                    next(remaining, None)
            elif arg not in self.paths and not name.startswith(("--cov", "--randomly")):
                kept.append(arg)
        return kept
