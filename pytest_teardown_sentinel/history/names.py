"""One name for a job however it is sharded, and one for a test however it was reported."""

from __future__ import annotations

import itertools
import re
from functools import lru_cache

from ..model.nodeids import junit_names
from ..model.report import Case

_LIST = re.compile(r"\(([^()]*)\)")
_SHARD = re.compile(
    r"(?i)[ ,_:-]*[\[(]?\b"
    r"(?:(?:shard|group|part)[ _=:-]*\d+(?:(?:/|[ -]of[ -])\d+)?"
    r"|(?<![.\d])\d+(?:/| of )\d+)\b(?![./])[\])]?"
)


@lru_cache(maxsize=4096)
def job_of(name: str) -> str:
    """Without "2/4" or "shard 2", and without the "2, 4, runner" of a matrix."""
    return _SHARD.sub(_keep_brackets_paired, _LIST.sub(_without_shard, name)).strip() or name


def _keep_brackets_paired(found: re.Match[str]) -> str:
    opens, closes = (any(bracket in found[0] for bracket in pair) for pair in ("([", ")]"))
    return "" if opens == closes else re.sub(r"[^()\[\]]", "", found[0]).replace("(", " (")


def _without_shard(found: re.Match[str]) -> str:
    items = [item.strip() for item in found[1].split(",")]
    for index, (shard, total) in enumerate(itertools.pairwise(items)):
        if shard.isdecimal() and total.isdecimal() and int(shard[:9]) <= int(total[:9]):
            del items[index : index + 3]
            return f"({', '.join(items)})" if items else ""
    return found[0]


def key_of(test: Case) -> str:
    """JUnit's form, since a node id can be turned into that but not back."""
    return ".".join(junit_names(test.nodeid, test.classname))
