"""The report folder. A `RunInfo` opens a run in it, and the run's facts close it with its files."""
