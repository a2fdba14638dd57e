"""Reads the manual's examples, and compares what they show with what the commands print.

A comment such as `<!-- in examples/hang -->` begins a *session* in a copy of that folder. Each
`console` block after it has commands, marked by "$ ", and below each a part of what it prints. A
line of three dots stands for any lines that are left out, and so do the start and the end.
"""

import re
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

from checkouts import commit_all
from searches import finish_search

ROOT = Path(__file__).resolve().parents[2]
_PARTS = re.compile(r"(?ms)^<!-- in (?P<folder>\S+) -->$|^```console\n(?P<block>.*?)^```$")
#: What differs between two runs, machines or Pythons.
_VARYING = re.compile(
    r"in [\d.]+s\b|about \d+ s\b"
    r"|(?<=\()\d+ runs(?=\))|(?<=[Pp]roved in )\d+"
    r"|(?<=SEED=)\d+|(?<=not with )\d+"
    r"|(?<=\[)\d+(?= library frames)"
    r"|\((?:ctypes/__init__|http/client|socket|threading)\.py:\d+\)|\(_ctypes\.\S+\)"
    r"|={3,}"
)


class Step(NamedTuple):
    """A command, and what the manual shows of its output."""

    command: str
    shown: str


class Session(NamedTuple):
    """Commands that follow each other in one folder."""

    name: str
    folder: Path
    steps: list[Step]


def sessions_of(page):
    """Return the sessions on a page of the manual."""
    sessions = []
    for part in _PARTS.finditer(page.read_text()):
        if part["folder"]:
            name = f"{page.name}: {part['folder']}"
            sessions.append(Session(name, ROOT / part["folder"], []))
            continue
        for text in re.split(r"(?m)^\$ ", part["block"])[1:]:
            command, _, shown = text.partition("\n")
            sessions[-1].steps.append(Step(command, shown))
    return sessions


def outputs_of(session, project):
    """Run a session's commands in a project, and yield what each prints."""
    ignored = shutil.ignore_patterns("sentinel-reports", ".pytest_cache", "__pycache__")
    shutil.copytree(session.folder, project.path, ignore=ignored, dirs_exist_ok=True)
    project.write(".gitignore", "__pycache__\n")
    commit_all(project)
    env = {
        "PATH": f"{Path(sys.executable).parent}:{project.env['PATH']}",
        "TMPDIR": str(project.scratch),
        "COLUMNS": "80",
    }
    for step in session.steps:
        script = f"exec 2>&1; {step.command}"
        yield finish_search(project.launch("sh", "-c", script, env=env)).out


def first_missing(shown, output):
    """Return the first piece of what is shown that the output lacks, in order, or None."""
    rest = _comparable(output)
    for piece in re.split(r"(?m)^ *\.\.\.$", shown):
        wanted = _comparable(piece)
        if wanted not in rest:
            return piece
        rest = rest.partition(wanted)[2] if wanted else rest
    return None


def _comparable(text):
    return _VARYING.sub("#", " ".join(text.split()))
