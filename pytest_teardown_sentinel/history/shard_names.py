"""Takes the shard out of a CI job's name, so that its shards count as one job.

Some names say it in words, as "test (shard 2 of 8)" or "rspec 2/4". In a matrix it may be two bare
numbers, often followed by the runner that this shard happens to get:

    test (default, 1, 4, linux.small, slow)     both are "test (default, slow)"
    test (default, 2, 4, linux.large, slow)

Other values look the same, so the other names decide. Two numbers are a shard only if there is a
first shard too: "t (15, 20)" and "t (16, 20)" stay two jobs. The item after them is the runner,
unless it is a version, or one commit ran the same shard with two of them, as with "t (1, 2, mysql)"
and "t (1, 2, sqlite)".

One bare number could be a shard, as in "web (2)", or a version, as in "node (20)". It is a shard
only in the jobs that the user has named.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

_BRACKETED_LIST = re.compile(r"\(([^()]*)\)")
_SHARD_IN_WORDS = re.compile(
    r"(?i)[ ,_:-]*[\[(]?\b"
    r"(?:(?:shard|group|part)[ _=:-]*\d+(?:(?:/|[ -]of[ -])\d+)?"  # "shard 2", "part 2 of 8"
    r"|(?<![.\d])\d+(?:/| of )\d+)"  # "2/8"
    r"\b(?![./])[\])]?"  # but not the "10/3" in "3.10/3.11"
)
_LONE_NUMBER = re.compile(r"[ :_#-]*[(\[]?\d+[)\]]?")
_NUMBER_IN_A_LIST = re.compile(r"(?P<before>[ :]*[(\[](?:.*, )?)\d+(?P<after>(?:, .*)?[)\]])")
_VERSION = re.compile(r"(py)?[\d.]+")
#: The commas and the empty brackets that remain when items are taken out of a list.
_LEFTOVER_PUNCTUATION = re.compile(r"(?<=\(), |, (?=[,)])| ?\((, )*\)")
#: Python refuses to convert a huge number, and no job has that many shards.
_MOST_DIGITS = 9


class _NumberPair(NamedTuple):
    """Two numbers in a name's bracketed list that could be a shard, and the text around them."""

    head: str
    number: int
    total: int
    next_item: str
    tail: str


def jobs_of(
    seen: Iterable[tuple[str, str | None]], sharded_jobs: Sequence[str] = ()
) -> dict[str, str]:
    """Return each name's job without its shard, given each run's name and commit."""
    commits_by_name: dict[str, set[str | None]] = {}
    for name, commit in seen:
        commits_by_name.setdefault(name, set()).add(commit)
    shards = _numbered_shards(commits_by_name)
    heads_with_a_setting = _heads_with_a_setting(shards, commits_by_name)

    jobs = {}
    for name in commits_by_name:
        job = name
        if shard := shards.get(name):
            is_setting = shard.head in heads_with_a_setting or _VERSION.fullmatch(shard.next_item)
            kept_item = shard.next_item if is_setting else ""
            job = _LEFTOVER_PUNCTUATION.sub("", shard.head + kept_item + shard.tail)
        job = _SHARD_IN_WORDS.sub(_unpaired_brackets, job).strip()
        if job == name:
            job = _without_bare_number(name, sharded_jobs)
        jobs[name] = job or name
    return jobs


def _without_bare_number(name: str, sharded_jobs: Sequence[str]) -> str:
    """Return a name without its last whole number, if it is that of one of the sharded jobs."""
    for job in sharded_jobs:
        # GitHub's records begin with the workflow, which the user need not name.
        found = re.fullmatch(rf"(?P<job>(?:.* / )?{re.escape(job)})(?P<rest>[ :_#(\[-].*)", name)
        if found is None:
            continue
        if _LONE_NUMBER.fullmatch(found["rest"]):
            return found["job"]
        if listed := _NUMBER_IN_A_LIST.fullmatch(found["rest"]):
            items = listed["before"] + listed["after"]
            return found["job"] + re.sub(r"(?<=[(\[]), |, (?=[,)\]])", "", items)
    return name


def _numbered_shards(names: Iterable[str]) -> dict[str, _NumberPair]:
    """Return, for each name that has a shard as two bare numbers, the first such pair."""
    pairs_by_name = {name: list(_number_pairs(name)) for name in names}
    with_a_first_shard = set()
    for pair in itertools.chain.from_iterable(pairs_by_name.values()):
        if pair.number in (0, 1):
            with_a_first_shard.add((pair.head, pair.total))

    shards = {}
    for name, pairs in pairs_by_name.items():
        for pair in pairs:
            if (pair.head, pair.total) in with_a_first_shard:
                shards[name] = pair
                break
    return shards


def _heads_with_a_setting(
    shards: dict[str, _NumberPair], commits_by_name: dict[str, set[str | None]]
) -> set[str]:
    """Return the heads of the names in which the item after the shard is no runner.

    A shard runs once on a commit, so two runs of it with different items are different jobs.
    """
    first_items: dict[tuple[str, int, str, str | None], str] = {}
    heads = set()
    for name, shard in shards.items():
        for commit in commits_by_name[name]:
            place = (shard.head, shard.number, shard.tail, commit)
            first_item = first_items.setdefault(place, shard.next_item)
            if first_item != shard.next_item:
                heads.add(shard.head)
    return heads


def _number_pairs(name: str) -> Iterator[_NumberPair]:
    """Yield each two neighbouring numbers in a name's lists that could mean "N of M"."""
    for listed in _BRACKETED_LIST.finditer(name):
        items = [item.strip() for item in listed[1].split(",")]
        for position, (first, second) in enumerate(itertools.pairwise(items)):
            if not (first.isdecimal() and second.isdecimal()):
                continue
            number = int(first[:_MOST_DIGITS])
            total = int(second[:_MOST_DIGITS])
            if number > total:
                continue
            earlier_items = items[:position]
            next_item, *later_items = items[position + 2 :] or [""]
            yield _NumberPair(
                head=name[: listed.start(1)] + "".join(f"{item}, " for item in earlier_items),
                number=number,
                total=total,
                next_item=next_item,
                tail="".join(f", {item}" for item in later_items) + name[listed.end(1) :],
            )


def _unpaired_brackets(found: re.Match[str]) -> str:
    """Return the bracket that must stay when a shard goes, as the last of "(3.12, shard 2)"."""
    opens = "(" in found[0] or "[" in found[0]
    closes = ")" in found[0] or "]" in found[0]
    if opens == closes:
        return ""
    bracket = re.sub(r"[^()\[\]]", "", found[0])
    return bracket.replace("(", " (")
