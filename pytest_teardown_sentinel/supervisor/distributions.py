"""Finds the Python distribution that installed a shared library."""

from __future__ import annotations

import os
from collections.abc import Iterable

from ..model.events import Shipped
from ..system.real import read_file


def shipped_by(libraries: Iterable[str]) -> list[Shipped]:
    by_site: dict[str, dict[bytes, str]] = {}
    for library in libraries:
        site, separator, inside = library.rpartition("-packages/")
        if separator:
            by_site.setdefault(site + separator, {})[b"\n" + os.fsencode(inside) + b","] = library
    found = []
    for site, wanted in by_site.items():
        for entry in os.listdir(site) if os.path.isdir(site) else ():
            if entry.endswith(".dist-info"):
                record = b"\n" + read_file(f"{site}{entry}/RECORD")
                name = entry.removesuffix(".dist-info").replace("-", " ")
                found += [Shipped(path, name) for line, path in wanted.items() if line in record]
    return found
