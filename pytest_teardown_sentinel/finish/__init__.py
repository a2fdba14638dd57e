"""Closes an attempt."""
