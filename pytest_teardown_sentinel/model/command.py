"""Turns a recorded command line into those that repeat a part of it.

Each keeps the recorded options and seeds. It drops the options that choose tests, spread them over
workers or write files, so that it runs just the named tests and overwrites nothing. For example,
two tests from `pytest -n4 -k slow --junitxml=out.xml --backend=old` become::

    pytest -p teardown_sentinel --backend=old --sentinel-dir=sentinel-reports/again
        --sentinel-order=args test_a.py::test_one test_a.py::test_two

A trial runs the very arguments that we print for it.
"""

from __future__ import annotations

import os
import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from . import nodeids, structs
from .options import DISTRIBUTING, RETRYING, SELECTING, UNDOING, WRITING, Option
from .paths import relative
from .report import Attempt, TrialSetting

PLUGIN = "teardown_sentinel"
#: The two ways to start pytest. They differ: only the second can import from the working directory.
SCRIPT = "pytest"
MODULE = "python -m pytest"
#: Python reads these as it starts, so they are set in the environment and not by --sentinel-vary.
VARIABLE_OF = {"hash-seed": "PYTHONHASHSEED", "timezone": "TZ"}

#: The recorded options that a repeat leaves out, by their `Option.dest`.
_LEFT_OUT = {
    *SELECTING,
    *DISTRIBUTING,
    *WRITING,
    *RETRYING,
    "randomly_seed",
    "no_cov",
    "sentinel_dir",
    "sentinel_exit_code",
    "sentinel_order",
    "sentinel_deadline",
    "sentinel_history",
    "sentinel_quarantine",
    "sentinel_vary",
}
#: These decide which files the recorded paths lead to.
_COLLECTING = ("pyargs", "ignore", "ignore_glob")


@dataclass(frozen=True)
class TrialSpec:
    """What one repeat runs, and under which conditions."""

    tests: tuple[str, ...]
    """In the order in which they run. If one is the test in question, it comes last."""
    imports: tuple[str, ...] | None = ()
    """The test files to import besides those of the tests. None for all that the run did."""
    variations: Mapping[str, str] = field(default_factory=dict)
    """A value for each source of chance that is set, as --sentinel-vary names them."""
    workers: bool = False
    """Whether two xdist workers share the tests."""

    @classmethod
    def from_setting(cls, setting: TrialSetting) -> TrialSpec:
        """Return the spec that a report has stored."""
        imports = None if setting.imports is None else tuple(setting.imports)
        variations = {}
        for variation in setting.vary:
            name, _, value = variation.partition("=")
            variations[name] = value
        return cls(tuple(setting.tests), imports, variations, setting.workers)

    def as_setting(self) -> TrialSetting:
        """Return the form in which a report stores it."""
        imports = None if self.imports is None else list(self.imports)
        vary = [f"{name}={value}" for name, value in self.variations.items()]
        return TrialSetting(list(self.tests), imports, vary, self.workers)

    @property
    def files(self) -> list[str] | None:
        """Every test file that it imports, or None for all that the run did."""
        if self.imports is None:
            return None
        return list(dict.fromkeys([*self.imports, *map(nodeids.file_of, self.tests)]))

    def varied(self, name: str, value: str | None) -> TrialSpec:
        """Return it with one source of chance set to `value`, or for None, left free."""
        variations = dict(self.variations)
        if value is None:
            variations.pop(name, None)
        else:
            variations[name] = value
        return replace(self, variations=variations)

    def after(self, tests: Sequence[str]) -> TrialSpec:
        """Return it with these tests, and no others, before its last one."""
        return replace(self, tests=(*tests, self.tests[-1]))


@dataclass(frozen=True, kw_only=True)
class RecordedCommand:
    """An attempt's command line, as it must be typed here and now."""

    attempt: Attempt
    masked_options: list[Option] | None = None
    """If the attempt's options hold secrets, the same without them."""
    is_parsed: bool = True
    """Until pytest has read the attempt's arguments, its options, paths and rootdir are unknown."""
    rootdir: str
    cwd: str
    """Where pytest is to run."""
    folder: str
    """The report folder for the repeats."""
    here: str
    """Where the commands will be typed."""

    @property
    def program(self) -> str:
        """`SCRIPT` or `MODULE`. Where that was not recorded, the one that can import more."""
        return self.attempt.program or MODULE

    def masked(self) -> RecordedCommand:
        """Return it without its secrets, for what goes into the report folder."""
        if self.masked_options is None:
            return self
        return replace(self, attempt=structs.replace(self.attempt, options=self.masked_options))

    def environment(self, spec: TrialSpec) -> dict[str, str]:
        """Return the environment variables that a repeat needs."""
        variables = {}
        if self.attempt.hash_seed is not None:
            variables[VARIABLE_OF["hash-seed"]] = str(self.attempt.hash_seed)
        for name, value in spec.variations.items():
            if name in VARIABLE_OF:
                variables[VARIABLE_OF[name]] = value
        return variables

    def arguments(self, spec: TrialSpec) -> list[str]:
        """Return pytest's arguments for a repeat that names its tests.

        It can import all files only if it runs no test.
        """
        if spec.imports is None:
            named = [nodeids.file_of(path) for path in self.attempt.paths]
        else:
            with_tests = {nodeids.file_of(test) for test in spec.tests}
            files = [file for file in spec.imports if file not in with_tests]
            named = [self._as_argument(nodeid) for nodeid in (*files, *spec.tests)]
        # Even for one test, since the project's addopts may name a folder of others.
        return [*self._options(spec), "--sentinel-order=args", *named]

    def arguments_to_collect(self, spec: TrialSpec) -> list[str]:
        """Return pytest's arguments to collect a repeat's files. Its tests must be given apart."""
        if spec.files is None:
            return [*self._options(spec), *self.attempt.paths]
        return [*self._options(spec), *map(self._as_argument, spec.files)]

    def shell_line(self, spec: TrialSpec, order_file: str | None = None) -> str:
        """Return the shell command for a repeat. It reads the tests from any `order_file`."""
        if order_file is None:
            arguments = self.arguments(spec)
        else:
            order = f"--sentinel-order={relative(order_file, self.cwd)}"
            arguments = [order, *self.arguments_to_collect(spec)]
        variables = [
            f"{name}={shlex.quote(value)}" for name, value in self.environment(spec).items()
        ]
        line = " ".join([*variables, self.program, shlex.join(["-p", PLUGIN, *arguments])])
        way_there = relative(self.cwd, self.here)
        if way_there == ".":
            return line
        return f"cd {shlex.quote(way_there)} && {line}"

    def _as_argument(self, nodeid: str) -> str:
        """Return a node id, whose file is relative to the rootdir, as it must be typed in `cwd`."""
        file, separator, rest = nodeids.without_group(nodeid).partition("::")
        return relative(os.path.join(self.rootdir, file), self.cwd) + separator + rest

    def _options(self, spec: TrialSpec) -> list[str]:
        """Return the recorded options that a repeat keeps, and those that it adds."""
        folder = relative(self.folder, self.cwd)
        keep = _COLLECTING if spec.imports is None else ()
        words = []
        for option in self.attempt.options:
            if _is_repeated(option, keep):
                words += option.words
        # What the project's configuration turns on must be turned off, or sent elsewhere.
        for dest in self.attempt.configured:
            if dest in UNDOING:
                words.append(UNDOING[dest])
            else:
                words.append(f"{WRITING.get(dest)}={folder}-{dest}")
        if self.attempt.random_seed is not None:  # pytest-randomly is on
            seed = spec.variations.get("random-seed", self.attempt.random_seed)
            words.append(f"--randomly-seed={seed}")
        words.append(f"--sentinel-dir={folder}")
        words += vary_options(spec.variations)
        if spec.workers:
            words += ["-n2", "--dist=load"]
        return words


def vary_options(variations: Mapping[str, str]) -> list[str]:
    """Return a --sentinel-vary for each variation that is not an environment variable."""
    return [
        f"--sentinel-vary={name}={value}"
        for name, value in variations.items()
        if name not in VARIABLE_OF
    ]


def _is_repeated(option: Option, keep: Collection[str]) -> bool:
    """Return True if a repeat takes over this recorded option."""
    if option.dest in _LEFT_OUT and option.dest not in keep:
        return False
    if option.dest.startswith("cov_"):
        return False
    return option.words[-1] not in (PLUGIN, f"-p{PLUGIN}")  # every command has that already
