"""Finds what earlier tests have changed, puts it back, and says which line changed it.

Everything that can change has a `holders.Holder`, which keeps a shallow copy of it and compares
that with how it is now. `objects` finds the holders that modules and fixtures lead to, and
`process`, `files` and `tables` have the others. `watcher` carries out a `StateRequest` with them.
"""
