"""Fills in HTML fragments. Every value is escaped unless it is itself a filled fragment."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from functools import cache

from ..style import visible

_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "'": "&#39;"})
_PLACEHOLDER = re.compile(r"\{\{(\w+)\}\}")


class Markup(str):
    """Text that is safe to put in a page as it is."""


def escape(value: object) -> str:
    return value if isinstance(value, Markup) else visible(str(value)).translate(_ESCAPES)


def joined(parts: Iterable[object]) -> Markup:
    return Markup("".join(map(escape, parts)))


@cache
def asset(name: str) -> Markup:
    """A file of this package, or one that is given by its full path."""
    with open(os.path.join(os.path.dirname(__file__), name), encoding="utf-8") as file:
        return Markup(file.read())


class Fragments:
    """Those of a file in which each begins with a line `<!-- name -->`."""

    def __init__(self, *files: str) -> None:
        parts = re.split(r"(?m)^<!-- (\w+) -->\n", "".join(map(asset, files)))
        self._by_name = {
            name: _PLACEHOLDER.split(text.rstrip("\n"))
            for name, text in zip(parts[1::2], parts[2::2], strict=True)
        }

    def __call__(self, fragment: str, /, **values: object) -> Markup:
        pieces = list(self._by_name[fragment])
        pieces[1::2] = [escape(values[name]) for name in pieces[1::2]]
        return Markup("".join(pieces))

    def section(self, title: str, parts: Iterable[object]) -> Markup:
        """Nothing if there are no parts."""
        content = joined(parts)
        return self("section", title=title, content=content) if content else content

    def table(self, label: str, headings: Iterable[object], rows: Iterable[Markup]) -> Markup:
        body = joined(rows)
        head = joined(self("heading", text=text) for text in headings)
        return self("table", label=label, head=head, body=body) if body else body

    def bullets(self, items: Iterable[object]) -> Markup:
        content = joined(self("item", text=item) for item in items)
        return self("list", items=content) if content else content
