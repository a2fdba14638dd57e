"""A thread or process that we follow, from its start to its end or its judgement."""

from __future__ import annotations

import itertools
from typing import Any

from ...model.text import clip
from ..owners import Origin

_keys = itertools.count(1)


class Tracked:
    kind = ""
    """thread, native or process"""

    def __init__(self, origin: Origin, started: float) -> None:
        self.key = next(_keys)
        self.origin = origin
        self.started = started
        self.ident: int | None = None
        self.os_id: int | None = None
        self.daemon = False
        self.joined_at_exit = False
        self.outlived = False
        """It was seen alive when its grace period was over."""

    def alive(self) -> bool:
        raise NotImplementedError

    def name(self) -> str:
        raise NotImplementedError

    def marks(self) -> list[str]:
        """For the rules in model.harmless."""
        return []

    def job(self) -> Origin | None:
        """If it is a pool's and is busy, who submitted the work."""
        return None

    def is_pooled(self) -> bool:
        return False

    def data(self) -> dict[str, Any]:
        return {
            "key": self.key,
            "kind": self.kind,
            "name": clip(self.name(), 300),
            "daemon": self.daemon,
            "joined_at_exit": self.joined_at_exit,
            "pooled": self.is_pooled(),
            "ident": self.ident,
            "os_id": self.os_id,
            "t": self.started,
            "origin": self.origin.data(),
        }
