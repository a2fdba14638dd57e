"""Explains pytest runs that pass every test and still crash, hang or go red.

The public interface is the options, commands and files, and the names below. Every submodule is
internal.
"""

from typing import TYPE_CHECKING

__all__ = ["Finding", "InputError", "Report", "__version__", "load_report"]
__version__ = "0.2.0"

if TYPE_CHECKING:
    from .model.report import Finding, Report
    from .model.stored import InputError
    from .runs.latest import load_report
else:
    _HOMES = {
        "Finding": "model.report",
        "Report": "model.report",
        "InputError": "model.stored",
        "load_report": "runs.latest",
    }

    def __getattr__(name):
        """Every pytest run imports this module, so these load only on request."""
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(__import__(f"{__name__}.{_HOMES[name]}", fromlist=[name]), name)
