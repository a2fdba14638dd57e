"""Finds the tests behind a recorded failure. A `Target` goes in, and an `Answer` comes out."""
