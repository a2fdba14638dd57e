"""Reads other programs' files: JUnit XML, CI job records, raw CI logs and CODEOWNERS.

Any of them may be huge, cut off, in an odd encoding or not what its name says. A reader keeps what
it can, and otherwise raises an `InputError` that says what is wrong.

Start at `junit` for JUnit XML, and at `logs` for the modules whose names begin with `log_`.
"""
