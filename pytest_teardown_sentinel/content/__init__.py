"""Tells whether a retry ran on the same files as the attempt that it retries.

An attempt that leaves debts stores a `snapshot` of the project. Two questions are asked of it:

- Has the user edited the project since (`edits`)? Then a `--lf` is a new run, and no retry.
- Has a test altered a file that the retry then used (`alterations`)? Then its pass proves nothing.
  Say that a test finds a generated client out of date, rewrites it and fails. Its retry passes, but
  the committed client is still wrong.

`comparison.Content` asks both for one attempt. `uncommitted` is for the history: it tells whether
a run was on the files of its commit.
"""
