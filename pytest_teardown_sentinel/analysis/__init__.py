"""Pure functions. A run's `Facts` go in, and its `Report` comes out; `assemble` is the way in."""
