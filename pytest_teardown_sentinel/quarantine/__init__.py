"""Tolerates a known failure until a date. docs/quarantine.md describes it for users.

- `location` finds the quarantine file, `file` reads its entries, and `editing` changes them.
- `matching.entry_for` says which entry covers a failure. The probe asks it as a test fails, and
  `cover` asks it for the faults at exit and for the failures in a JUnit file, which `junit` reads.
- `signatures` finds what to enter for a failure in a report, `gone` notices an entry whose test no
  longer exists, and `expiry` one that is running out.

The tested process imports this package, so nothing is imported here.
"""
