"""Tolerates a known failure until a date. Entries and a report go in, and a report comes out.

The tested process imports this package, so nothing is imported here.
"""
