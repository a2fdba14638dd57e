"""Inside the tested process: turns pytest's hooks into journal events."""
