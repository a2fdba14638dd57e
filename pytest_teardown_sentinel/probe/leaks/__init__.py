"""Finds what outlives the test or fixture that started it."""
