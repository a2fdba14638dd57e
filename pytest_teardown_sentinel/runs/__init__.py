"""The report folder: opening a run, reading it back, and publishing its files."""
