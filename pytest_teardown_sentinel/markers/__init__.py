"""Advises what to do about each leak, for a project that adopts the leak gate.

`advice` chooses between a fix, an exclusion by name and a marker. `markdown` writes that up, and
`patch` makes markers.patch, for which `source` changes test modules and `edits` the
setting `threadleak_exclude`. The user's own files are never written to.
"""
