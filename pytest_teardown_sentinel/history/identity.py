"""Identity, in one place: which runs are of one suite, and which tests and branches are equal."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

from ..model.attempt import Build
from ..model.history import HistoryRun
from ..model.nodeids import junit_names
from ..model.report import Case

_LIST = re.compile(r"\(([^()]*)\)")
_SHARD = re.compile(
    r"(?i)[ ,_:-]*[\[(]?\b"
    r"(?:(?:shard|group|part)[ _=:-]*\d+(?:(?:/|[ -]of[ -])\d+)?"
    r"|(?<![.\d])\d+(?:/| of )\d+)\b(?![./])[\])]?"
)
_SEPARATOR = "\t"


def key_of(test: Case) -> str:
    """JUnit's form, since a node id can be turned into that but not back."""
    return ".".join(junit_names(test.nodeid, test.classname))


def branch_of(build: Build) -> str | None:
    return f"{build.fork}:{build.branch}" if build.fork else build.branch


def environment_of(build: Build) -> str | None:
    parts = (build.path, build.workflow, build.name, build.python, build.platform)
    words = ((part or "").replace(_SEPARATOR, " ") for part in parts)
    return _SEPARATOR.join(words) if any(parts) else None


def job_key(name: str) -> str:
    """What a report calls the job that GitHub's records call "workflow / job (matrix)"."""
    return re.split(r" [(\[]", name.rpartition(" / ")[2])[0]


def identify(runs: Sequence[HistoryRun]) -> None:
    """Gives each its `job` and `path`. A name says only what tells a job's suites apart."""
    jobs = jobs_of((run.name, run.commit) for run in runs)
    environments: dict[str, set[str]] = {}
    for run in (one for one in runs if one.environment):
        environments.setdefault(jobs[run.name], set()).add(run.environment or "")
    names = {(job, e): n for job, some in environments.items() for e, n in _named(job, some)}
    forks = {r.pipeline: r.branch for r in runs if r.source != "job" and ":" in (r.branch or "")}
    for run in runs:
        job, environment = jobs[run.name], run.environment
        if environment is None and len(known := environments.get(job, set())) == 1:
            (environment,) = known
        run.job = names[job, environment] if environment else job
        run.path = (environment or "").partition(_SEPARATOR)[0]
        if run.source == "job" and run.pipeline:  # its record does not say whose branch it is
            run.branch = forks.get(run.pipeline, run.branch)


def _named(job: str, environments: set[str]) -> Iterator[tuple[str, str]]:
    split = {environment: environment.split(_SEPARATOR) for environment in environments}
    differing = [len(set(column)) > 1 for column in zip(*split.values(), strict=False)]
    for environment, parts in split.items():
        telling = ", ".join(part or "-" for part in itertools.compress(parts, differing))
        yield environment, f"{job} [{telling}]" if telling else job


def jobs_of(seen: Iterable[tuple[str, str | None]]) -> dict[str, str]:
    """Each name without its shard, from the names and the commits that they ran on.

    In "(default, 2, 4, runner)" two numbers are a shard only if there is a first shard too. What
    follows them is the runner, unless one commit has that shard on two of those.
    """
    commits: dict[str, set[str | None]] = {}
    for name, commit in seen:
        commits.setdefault(name, set()).add(commit)
    pairs = {name: list(_number_pairs(name)) for name in commits}
    firsts = {(p[0], p[2]) for some in pairs.values() for p in some if p[1] <= 1}
    shards = {n: p for n, some in pairs.items() for p in some[::-1] if (p[0], p[2]) in firsts}
    runners: dict[tuple[object, ...], str] = {}
    varied = set()
    for name, (head, number, _, following, tail) in shards.items():
        for commit in commits[name]:
            if runners.setdefault((head, number, tail, commit), following) != following:
                varied.add(head)
    jobs = {}
    for name in commits:
        short = name
        if name in shards:
            head, _, _, following, tail = shards[name]
            kept = following * (head in varied or bool(re.fullmatch(r"(py)?[\d.]+", following)))
            short = re.sub(r"(?<=\(), |, (?=[,)])| ?\((, )*\)", "", f"{head}{kept}{tail}")
        jobs[name] = _SHARD.sub(_keep_brackets_paired, short).strip() or name
    return jobs


def _number_pairs(name: str) -> Iterator[tuple[str, int, int, str, str]]:
    """The text before them, the numbers, the next item, and the rest."""
    for listed in _LIST.finditer(name):
        items = [item.strip() for item in listed[1].split(",")]
        for at, pair in enumerate(itertools.pairwise(items)):
            if all(map(str.isdecimal, pair)) and int(pair[0][:9]) <= int(pair[1][:9]):
                head = name[: listed.start(1)] + "".join(f"{item}, " for item in items[:at])
                tail = "".join(f", {item}" for item in items[at + 3 :]) + name[listed.end(1) :]
                yield (
                    head,
                    int(pair[0][:9]),
                    int(pair[1][:9]),
                    "".join(items[at + 2 : at + 3]),
                    tail,
                )


def _keep_brackets_paired(found: re.Match[str]) -> str:
    opens, closes = (any(bracket in found[0] for bracket in pair) for pair in ("([", ")]"))
    return "" if opens == closes else re.sub(r"[^()\[\]]", "", found[0]).replace("(", " (")
