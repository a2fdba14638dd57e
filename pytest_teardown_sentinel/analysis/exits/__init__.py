"""Explains how a process ended, with at most one finding for each process.

`deaths.death_finding` is the way in. It takes a `LastMoment`, which says where the process was, and
hands it to the module for that kind of end:

=============== ==========================================================================
`crashes`       a fault, such as SIGSEGV. `crash_blame` names the culprit.
`hangs`         a hang after the last test. `hang_causes` works out what it waits for.
`stuck`         a hang in a test, a fixture or an import, before the tests were done
`timeouts`      the limit of pytest-timeout, of faulthandler or of --sentinel-deadline
`killed`        any other signal, or an end that nothing recorded
`exit_calls`    an exit before pytest had returned, or with another status than pytest's
=============== ==========================================================================

`mechanisms` lists the common causes with their fixes, and `stack_names` turns a stack into the
words for a summary or the parts of a signature.
"""
