"""Finds who owns a file, by GitHub's or GitLab's CODEOWNERS."""

from __future__ import annotations

import re
from pathlib import Path

from ..model.errors import InputError
from ..model.nodeids import file_of
from ..system.git import repository_top
from .text import read_text

#: Where the file may be, from the repository's top. The first that exists counts.
_PLACES = (".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS", ".gitlab/CODEOWNERS")
#: GitLab's "^[Section][2] @owner", whose owners are the default for the rules below it.
_SECTION = re.compile(r"\^?\[[^\]]+\](?:\[\d+\])?(?:\s+(?P<owners>.*))?")
_UNESCAPED_SPACE = re.compile(r"(?<!\\)\s+")
_WILDCARD = re.compile(r"(\*\*/|\*\*|\*|\?)")
_ANY_FOLDERS = "(?:.*/)?"
_REGEX_OF_WILDCARD = {"**/": _ANY_FOLDERS, "**": ".*", "*": "[^/]*", "?": "[^/]"}


class CodeOwners:
    """The owners of the files in the repository that holds `rootdir`."""

    def __init__(self, rootdir: Path) -> None:
        rootdir = rootdir.resolve()
        top = Path(repository_top(str(rootdir)) or rootdir)
        self._rootdir_from_top = rootdir.relative_to(top)
        self._rules = _parse(_read_codeowners(top))

    def of(self, nodeid: str) -> str | None:
        """Return the owners of a test or a file that is named from the rootdir."""
        path = self._rootdir_from_top / file_of(nodeid)
        return self.from_top(path.as_posix())

    def from_top(self, nodeid: str) -> str | None:
        """Return the owners of a test or a file that is named from the repository's top.

        The last rule that matches wins, even if it names nobody.
        """
        path = file_of(nodeid)
        for pattern, owners in reversed(self._rules):
            if pattern.match(path):
                return owners or None
        return None


def _read_codeowners(top: Path) -> str:
    """Return the text of a repository's CODEOWNERS, which is empty if it has none."""
    for place in _PLACES:
        path = top / place
        if path.is_file():
            try:
                return read_text(path)
            except InputError as error:
                raise InputError(f"cannot read {path}: {error}") from None
    return ""


def _parse(text: str) -> list[tuple[re.Pattern[str], str]]:
    """Return each rule's pattern and its owners, in order."""
    rules = []
    default_owners = ""
    for whole_line in text.splitlines():
        line = whole_line.partition(" #")[0].strip()
        if not line or line.startswith("#"):
            continue
        if section := _SECTION.fullmatch(line):
            default_owners = section["owners"] or ""
        else:
            pattern, *owners = _UNESCAPED_SPACE.split(line)
            rules.append((_compile(pattern), " ".join(owners) or default_owners))
    return rules


def _compile(pattern: str) -> re.Pattern[str]:
    """Turn a pattern in the style of .gitignore into a regex for a path from the top."""
    regex = ""
    is_anchored = "/" in pattern.rstrip("/")
    if not is_anchored:
        regex += _ANY_FOLDERS
    for piece in _WILDCARD.split(pattern.replace("\\ ", " ").strip("/")):
        regex += _REGEX_OF_WILDCARD.get(piece, re.escape(piece))
    if pattern.endswith("/"):  # only a folder
        regex += "/.*"
    elif not pattern.endswith("/*"):  # that would be a folder's own files, and none below
        regex += "(?:/.*)?"
    return re.compile(regex + "$")
