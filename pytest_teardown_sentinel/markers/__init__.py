"""Advises what to do about each leak, for a project that adopts the leak gate.

`advice` chooses between a fix, an exclusion by name and a marker. `files` writes that up as
markers.md and markers.patch, for which `source` changes test modules and `edits` the
setting `threadleak_exclude`. The user's own files are never written to.
"""
