"""What to do about each leak. A run's facts go in, and advice, markers.md and a patch come out."""
