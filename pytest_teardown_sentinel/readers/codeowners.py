"""Who owns a file, by GitHub's or GitLab's CODEOWNERS."""

from __future__ import annotations

import re
from pathlib import Path

from ..model.errors import InputError
from .text import read_text

_PLACES = (".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS", ".gitlab/CODEOWNERS")
_PIECES = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


class CodeOwners:
    """Those of the repository that `rootdir` is in."""

    def __init__(self, rootdir: Path) -> None:
        rootdir = rootdir.resolve()
        top = next((one for one in (rootdir, *rootdir.parents) if (one / ".git").exists()), rootdir)
        self._prefix = rootdir.relative_to(top)
        self._rules: list[tuple[re.Pattern[str], str]] = []
        path = next((top / place for place in _PLACES if (top / place).is_file()), None)
        try:
            lines = read_text(path).splitlines() if path else []
        except InputError as error:
            raise InputError(f"cannot read {path}: {error}") from None
        default = ""
        for line in (line.partition(" #")[0].strip() for line in lines):
            if section := re.match(r"\^?\[[^\]]+\](?:\[\d+\])?(?:\s+(.*))?$", line):
                default = section[1] or ""
            elif line and not line.startswith("#"):
                pattern, *owners = re.split(r"(?<!\\)\s+", line)
                self._rules.append((_compiled(pattern), " ".join(owners) or default))

    def of(self, nodeid: str) -> str | None:
        """The last rule that matches wins."""
        return self.from_top((self._prefix / nodeid.partition("::")[0]).as_posix())

    def from_top(self, nodeid: str) -> str | None:
        path = nodeid.partition("::")[0]
        return next((who for rule, who in reversed(self._rules) if rule.match(path)), None) or None


def _compiled(pattern: str) -> re.Pattern[str]:
    pieces = re.split(r"(\*\*/|\*\*|\*|\?)", pattern.replace("\\ ", " ").strip("/"))
    body = "".join(_PIECES.get(piece) or re.escape(piece) for piece in pieces)
    anywhere = "" if "/" in pattern.rstrip("/") else "(?:.*/)?"
    below = "/.*" if pattern.endswith("/") else "" if pattern.endswith("/*") else "(?:/.*)?"
    return re.compile(f"{anywhere}{body}{below}$")
