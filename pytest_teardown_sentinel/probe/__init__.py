"""Watches pytest from inside the tested process: its hooks go in, and journal events come out.

Only this package and `plugin` know pytest. Start with `install`, which puts the parts together, and
`context`, which holds what they share.

This code runs among the user's tests, which sets its rules:

* It changes no result. Whatever may fail runs under `Context.shield`.
* A test may mock anything, so clocks and files are reached through `system.real`.
* It keeps nothing alive that Python would otherwise destroy, since a crash at exit often depends on
  the order of destruction.
* It imports no library that the run does not need. See `import_patcher`.
* Each use of someone else's private API is in `private`.
"""
