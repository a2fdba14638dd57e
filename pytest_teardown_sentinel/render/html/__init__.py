"""A very small template engine for our HTML pages, which escapes by default.

A template file is a list of *fragments*. Each begins with its name, and may hold placeholders:

    <!-- item -->
    <li>{{text}}</li>

`Fragments("common.html")("item", text="a < b")` then gives `<li>a &lt; b</li>`. That result is
`Markup`, which is not escaped again when it fills another fragment. Loops and conditions are
written in Python. We use no template library, because every run would have to load it.
"""

from __future__ import annotations

import base64
import hashlib
import json
import os
import re
from collections.abc import Iterable
from functools import cache

from ..style import visible

_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "'": "&#39;"})
_FRAGMENT_START = r"(?m)^<!-- (\w+) -->\n"
_PLACEHOLDER = re.compile(r"\{\{(\w+)\}\}")


class Markup(str):
    """Text that is safe to put in a page as it is."""


def escape(value: object) -> str:
    """Return any value as HTML that shows it literally, unless it is `Markup` already."""
    if isinstance(value, Markup):
        return value
    return visible(str(value)).translate(_ESCAPES)


def joined(parts: Iterable[object]) -> Markup:
    """Put values one after the other, escaping those that are not `Markup`."""
    return Markup("".join(escape(part) for part in parts))


@cache
def asset(name: str) -> Markup:
    """Return the content of a file in this package, or of one that is given by its full path."""
    path = os.path.join(os.path.dirname(__file__), name)
    with open(path, encoding="utf-8") as file:
        return Markup(file.read())


class Fragments:
    """The fragments of some template files. Call it to fill one in."""

    def __init__(self, *files: str) -> None:
        source = "".join(asset(file) for file in files)
        # The split gives what precedes the first fragment, and then each name and its text.
        _, *parts = re.split(_FRAGMENT_START, source)
        names = parts[0::2]
        texts = [text.rstrip("\n") for text in parts[1::2]]
        self._by_name = dict(zip(names, texts, strict=True))

    def __call__(self, fragment: str, /, **values: object) -> Markup:
        """Return the fragment of this name, with each placeholder replaced by its value."""
        template = self._by_name[fragment]
        return Markup(_PLACEHOLDER.sub(lambda found: escape(values[found[1]]), template))

    def page(self, title: str, parts: Iterable[object], *, style: str, script: str) -> Markup:
        """Return a whole page, which loads nothing and lets no other script run.

        `style` and `script` are the page's own, and come after those that all pages share.
        """
        whole_script = Markup(asset("copy.js") + script)
        digest = hashlib.sha256(whole_script.encode()).digest()
        return self(
            "page",
            title=f"{title} - teardown-sentinel",
            style=Markup(asset("page.css") + style),
            script=whole_script,
            allowed_script=f"'sha256-{base64.b64encode(digest).decode()}'",
            content=joined(parts),
        )

    def data(self, element_id: str, value: object) -> Markup:
        """Return an element that holds a value as JSON, for the page's script."""
        # Escaped, so that a test's name cannot close the element.
        text = json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")
        return self("data", id=element_id, json=Markup(text))

    def section(self, title: str, parts: Iterable[object]) -> Markup:
        """Return the parts under a heading, or nothing if they are all empty."""
        content = joined(parts)
        if not content:
            return Markup()
        return self("section", title=title, content=content)

    def table(self, label: str, headings: Iterable[object], rows: Iterable[Markup]) -> Markup:
        """Return a table, or nothing if it has no rows. `label` names it for screen readers."""
        body = joined(rows)
        if not body:
            return Markup()
        head = joined(self("heading", text=text) for text in headings)
        return self("table", label=label, head=head, body=body)

    def bullets(self, items: Iterable[object]) -> Markup:
        """Return a list, or nothing if it has no items."""
        content = joined(self("item", text=item) for item in items)
        if not content:
            return Markup()
        return self("list", items=content)
