"""Follows the path of pytest's own XML, beside which the sidecar goes."""

from __future__ import annotations

from collections.abc import Callable

import pytest

from ..options import junit_path
from ..system import files
from .context import Context


class JunitWatcher:
    """A conftest or a plugin may set the path after the run has been opened."""

    def __init__(
        self, context: Context, known: str | None, moved: Callable[[str | None], None]
    ) -> None:
        self._context, self._known, self._moved = context, known, moved

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        path = junit_path(config.getoption("xmlpath", None))
        if path != self._known:
            self._context.journal.write("junit", path=path, stamp=path and files.stamp(path))
            self._moved(path)
