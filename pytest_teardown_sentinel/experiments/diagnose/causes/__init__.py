"""One module for each cause. A new file here is all that another takes.

A module has a `RANK`, by which the likelier causes come first, and one of these:

- `investigate(study)`, which returns a `Proof` or None.
- `values(study)`, `SUMMARY` and `ADVICE`, for a source of chance that one dial sets. The first
  value pins it while other causes are tried, and None leaves it free.

It may have `turn(value, bench)`, which sets its dial inside the tested process.
"""

from __future__ import annotations

import importlib
import pkgutil
from types import ModuleType
from typing import Any


def modules() -> dict[str, ModuleType]:
    """By the name of the cause."""
    names = (found.name for found in pkgutil.iter_modules(__path__))
    loaded = {
        name.replace("_", "-"): importlib.import_module(f".{name}", __name__) for name in names
    }
    return dict(sorted(loaded.items(), key=lambda item: item[1].RANK))


def turn(setting: str, bench: Any) -> None:
    """Raises ValueError for a setting that makes no sense."""
    name, _, value = setting.partition("=")
    if name.replace("-", "_") not in {found.name for found in pkgutil.iter_modules(__path__)}:
        raise ValueError(f"there is no cause {name!r}")
    module = importlib.import_module(f".{name.replace('-', '_')}", __name__)
    if not hasattr(module, "turn"):
        raise ValueError("that cause has no dial of its own")
    module.turn(value, bench)
