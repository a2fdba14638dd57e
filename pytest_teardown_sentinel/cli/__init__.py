"""The teardown-sentinel command, one thin module for each. Arguments go in, a status comes out."""
