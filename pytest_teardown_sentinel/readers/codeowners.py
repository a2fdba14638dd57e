"""Finds who owns a file, by GitHub's or GitLab's CODEOWNERS.

The two read one file differently:

                    GitHub                          GitLab
    api/tests/      from the repository's top       at any depth
    /docs           a file, or a folder's content   only a file
    [Section]       -                               each section names owners, and all count
    !path           -                               nobody in this section owns it
"""

from __future__ import annotations

import fnmatch
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from ..model.errors import InputError
from ..model.nodeids import file_of
from ..system.git import repository_top, run_git
from .text import read_text

#: Where each service looks, from the repository's top. The first that exists counts.
_GITHUB_PLACES = (".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS")
_GITLAB_PLACES = ("CODEOWNERS", "docs/CODEOWNERS", ".gitlab/CODEOWNERS")
#: GitLab's "^[Section][2] @owner", whose owners are the default for the rules below it.
_SECTION = re.compile(r"\^?\[(?P<name>[^\]]+)\](?:\[\d+\])?(?:\s+(?P<owners>.*))?")
_UNESCAPED_SPACE = re.compile(r"(?<!\\)\s+")
#: A wildcard, a set of characters such as [a-c], or a character that is escaped.
_SPECIAL = re.compile(r"(\*\*/|\*\*|\*|\?|\[[!^]?[^\]/]+\]|\\.)")
_ANY_FOLDERS = "(?:.*/)?"
_GITHUB_WILDCARDS = {"**/": _ANY_FOLDERS, "**": ".*", "*": "[^/]*", "?": "[^/]"}
_GITLAB_WILDCARDS = {**_GITHUB_WILDCARDS, "**": "[^/]*"}


@dataclass
class _Section:
    """Rules of which one at most applies to a file. To GitHub the whole file is one section."""

    rules: list[tuple[re.Pattern[str], list[str]]] = field(default_factory=list)
    exclusions: list[re.Pattern[str]] = field(default_factory=list)

    def owners(self, path: str) -> list[str]:
        """Return the owners in the last rule that matches, even if it names nobody."""
        if any(pattern.fullmatch(path) for pattern in self.exclusions):
            return []
        for pattern, owners in reversed(self.rules):
            if pattern.fullmatch(path):
                return owners
        return []


class CodeOwners:
    """The owners of the files in the repository that holds `rootdir`."""

    def __init__(self, rootdir: Path) -> None:
        rootdir = rootdir.resolve()
        top = Path(repository_top(str(rootdir)) or rootdir)
        self._rootdir_from_top = rootdir.relative_to(top)
        self._sections = _load(top)

    def of(self, nodeid: str) -> str | None:
        """Return the owners of a test or a file that is named from the rootdir."""
        path = self._rootdir_from_top / file_of(nodeid)
        return self.from_top(path.as_posix())

    def from_top(self, nodeid: str) -> str | None:
        """Return the owners of a test or a file that is named from the repository's top."""
        path = file_of(nodeid)
        owners = []
        for section in self._sections:
            owners += section.owners(path)
        return " ".join(dict.fromkeys(owners)) or None


def _load(top: Path) -> list[_Section]:
    """Return the sections of a repository's CODEOWNERS, or none if it has no such file."""
    found = [place for place in {*_GITHUB_PLACES, *_GITLAB_PLACES} if (top / place).is_file()]
    if not found:
        return []
    is_on_gitlab = _is_on_gitlab(top)
    places = _GITLAB_PLACES + _GITHUB_PLACES if is_on_gitlab else _GITHUB_PLACES + _GITLAB_PLACES
    place = min(found, key=places.index)
    lines = _read_lines(top / place)
    if place not in _GITLAB_PLACES:
        return _parse(lines, gitlab=False)
    has_gitlab_syntax = any(_SECTION.fullmatch(line) or line.startswith("!") for line in lines)
    return _parse(lines, gitlab=is_on_gitlab or has_gitlab_syntax or place not in _GITHUB_PLACES)


def _is_on_gitlab(top: Path) -> bool:
    """Tell a repository's service from its remote's address, else from CI, else from its files."""
    address = run_git(str(top), "config", "--get", "remote.origin.url", timeout=5) or b""
    host = re.match(rb"(?:\w+://)?(?:[^/]*@)?([^/:]*)", address)
    if host and b"gitlab" in host[1]:
        return True
    if host and b"github" in host[1]:
        return False
    if os.environ.get("GITLAB_CI"):
        return True
    return (top / ".gitlab-ci.yml").exists() or (top / ".gitlab").is_dir()


def _read_lines(path: Path) -> list[str]:
    """Return the lines of a file that say something, without their comments."""
    try:
        text = read_text(path)
    except InputError as error:
        raise InputError(f"cannot read {path}: {error}") from None
    lines = [re.sub(r"(?<!\\)\s#.*", "", line).strip() for line in text.splitlines()]
    return [line for line in lines if line and not line.startswith("#")]


def _parse(lines: list[str], *, gitlab: bool) -> list[_Section]:
    """Return a file's sections. Those whose names differ only in case are one."""
    section = _Section()
    sections = {"": section}
    default_owners: list[str] = []
    compile_pattern = _gitlab_pattern if gitlab else _github_pattern
    for line in lines:
        pattern, *owners = _UNESCAPED_SPACE.split(line)
        if heading := _SECTION.fullmatch(line):
            section = sections.setdefault(heading["name"].lower(), _Section())
            default_owners = (heading["owners"] or "").split()
        elif not pattern.startswith("!"):
            section.rules.append((compile_pattern(pattern), owners or default_owners))
        elif gitlab:
            section.exclusions.append(compile_pattern(pattern[1:]))
    return list(sections.values())


def _github_pattern(pattern: str) -> re.Pattern[str]:
    """Turn a pattern in the style of .gitignore into a regex for a path from the top."""
    regex = _translate(pattern.strip("/"), gitlab=False)
    if "/" not in pattern.rstrip("/"):
        regex = _ANY_FOLDERS + regex
    if pattern.endswith("/"):  # only a folder
        regex += "/.*"
    elif not pattern.endswith("/*"):  # that would be a folder's own files, and none below
        regex += "(?:/.*)?"
    return re.compile(regex)


def _gitlab_pattern(pattern: str) -> re.Pattern[str]:
    """Turn a pattern in the style of a shell into a regex for a path from the top."""
    if not pattern.startswith("/"):
        pattern = f"/**/{pattern}"
    if pattern.endswith("/"):
        pattern += "**/*"
    return re.compile(_translate(pattern[1:], gitlab=True))


def _translate(pattern: str, *, gitlab: bool) -> str:
    """Return the regex for a pattern's wildcards and text. Only GitLab has sets of characters."""
    wildcards = _GITLAB_WILDCARDS if gitlab else _GITHUB_WILDCARDS
    regex = ""
    for position, piece in enumerate(_SPECIAL.split(pattern)):
        is_special = position % 2 == 1
        if piece in wildcards:
            regex += wildcards[piece]
        elif is_special and piece.startswith("\\"):
            regex += re.escape(piece[1])
        elif is_special and gitlab:
            regex += _character_set(piece)
        else:
            regex += re.escape(piece)
    return regex


def _character_set(piece: str) -> str:
    """Return the regex for one of some characters, as in [a-c], or for any other, as in [^a-c]."""
    whole_text = fnmatch.translate(piece.replace("[^", "[!", 1))
    return re.sub(r"\\[Zz]$", "", whole_text)
