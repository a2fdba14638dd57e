"""Finds what a test leaves in force that does not run, and whether a later failure touches it.

Such a *remnant* is a patch, an environment variable, an event loop's state, or an open connection
or file. Most do no harm. So while tests pass, each detector here only notes who left one, and
`ledger` journals that. The costly part waits until something fails: `scene` then looks at the
traceback, and each remnant and survivor is asked whether the failure has touched it.
"""
