"""Explains pytest runs that pass every test and still crash, hang or go red.

The public interface is the options, commands and files. Every submodule is internal.
"""

__all__ = ["__version__"]

__version__ = "0.1.0"
