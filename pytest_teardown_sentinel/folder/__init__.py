"""The report folder. A `AttemptInfo` opens a run in it, and the run's facts close it with its files."""
