"""Outside the tested process: launch, signals, deadlines and stack capture."""
