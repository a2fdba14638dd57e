"""Explains pytest runs that pass every test and still crash, hang or go red.

The public interface is the options, commands and files, and the names below. Every submodule is
internal. docs/contributing.md has the map of the packages.
"""

import importlib
from typing import TYPE_CHECKING

__all__ = ["Finding", "InputError", "Report", "__version__", "load_report"]
__version__ = "0.3.0"

if TYPE_CHECKING:
    from .finish.latest import load_report
    from .model.errors import InputError
    from .model.report import Finding, Report
else:
    _MODULE_OF = {
        "Finding": ".model.report",
        "Report": ".model.report",
        "InputError": ".model.errors",
        "load_report": ".finish.latest",
    }

    def __getattr__(name):
        """Import a public name when it is first used, since every pytest run loads this module."""
        if name not in _MODULE_OF:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = importlib.import_module(_MODULE_OF[name], __name__)
        return getattr(module, name)
