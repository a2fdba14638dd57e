"""Starts pytest with a plan (see probe.replay), and finds the report that it leaves."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..model import layout
from ..model.report import Report
from .latest import latest_report


class Invocation:
    def __init__(self, scratch: Path, args: Sequence[str], plan: dict[str, Any]) -> None:
        self._receipt = scratch / "receipt"
        self._receipt.unlink(missing_ok=True)
        plan_file = scratch / "plan.json"
        plan_file.write_text(json.dumps({**plan, "receipt": str(self._receipt)}), "utf-8")
        self.command = [sys.executable, "-m", "pytest", "-p", "teardown_sentinel", *args]
        self.environment = {**os.environ, layout.PLAN_VARIABLE: str(plan_file)}
        self.environment.pop(layout.WATCHED_VARIABLE, None)  # a nested run would ignore the plan

    def run_folder(self) -> Path | None:
        written = self._receipt.read_bytes() if self._receipt.exists() else b""
        return Path(os.fsdecode(written)) if written else None

    def report(self) -> Report | None:
        """None if pytest recorded no run, as after --help, or could not finish the record."""
        folder = self.run_folder()
        return latest_report(folder) if folder and (folder / layout.REPORT).exists() else None
