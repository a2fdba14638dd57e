"""Finds which Python distribution installed a native library, so that a finding can name it."""

from __future__ import annotations

import os
from collections.abc import Iterable

from ..journal.events import Shipped
from ..system.real import read_file

#: How the paths of both site-packages and Debian's dist-packages end.
_SITE_SUFFIX = "-packages/"


def find_distributions(libraries: Iterable[str]) -> list[Shipped]:
    """Return the distribution of each library that a RECORD file in its site folder lists."""
    paths_by_site: dict[str, list[str]] = {}
    for library in libraries:
        prefix, suffix, path_in_site = library.rpartition(_SITE_SUFFIX)
        if suffix:
            paths_by_site.setdefault(prefix + suffix, []).append(path_in_site)
    shipped = []
    for site, paths in paths_by_site.items():
        if os.path.isdir(site):
            shipped += _search_site(site, paths)
    return shipped


def _search_site(site: str, paths: list[str]) -> list[Shipped]:
    """Look up paths, which are relative to a site folder, in each of its distributions."""
    shipped = []
    for entry in os.listdir(site):
        if not entry.endswith(".dist-info"):
            continue
        name_and_version = entry.removesuffix(".dist-info").replace("-", " ")
        # Each line of a RECORD is "path,hash,size".
        record = b"\n" + read_file(f"{site}{entry}/RECORD")
        for path in paths:
            if b"\n" + os.fsencode(path) + b"," in record:
                shipped.append(Shipped(site + path, name_and_version))
    return shipped
