"""Turns a `Report` into text, with one module for each output format.

These modules only format. Whether a run is red is decided in `verdict`.

- `terminal`, `markdown` and `html` are for people. `sections` lists what they show, and `words`
  and `stacks` hold the phrases that they share.
- `junit`, `ctrf` and `github` are for CI services.

Test names and messages may hold anything, so each format escapes them in its own way.
"""
