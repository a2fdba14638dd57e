"""Hands a `Plan` to the pytest that a command starts, through a scratch folder."""

from __future__ import annotations

import json
import os
from collections.abc import MutableMapping
from pathlib import Path

from ..model import layout
from ..model import plan as plan_file
from ..model.codec import decode, parse_json
from ..model.plan import Plan
from ..model.structs import fields_of


def store_plan(plan: Plan, folder: Path, environment: MutableMapping[str, str]) -> None:
    """Write a plan into a folder, and name that in the environment that pytest is to get."""
    (folder / plan_file.FILE).write_text(json.dumps(plan, default=fields_of), "utf-8")
    environment[plan_file.VARIABLE] = str(folder)
    environment.pop(layout.WATCHED_VARIABLE, None)  # a nested run would ignore the plan


def read_plan(folder: str) -> Plan:
    """Read the plan that one of our commands has written for this pytest."""
    with open(os.path.join(folder, plan_file.FILE), "rb") as file:
        return decode(Plan, parse_json(file.read()))


def read_receipt(folder: Path) -> Path | None:
    """Return where the pytest that followed a plan has recorded its attempt, if it has."""
    receipt = folder / plan_file.RECEIPT
    if not receipt.exists():
        return None
    attempt_folder = os.fsdecode(receipt.read_bytes())
    return Path(attempt_folder) if attempt_folder else None
