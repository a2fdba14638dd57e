"""`stress`: repeats tests in fresh processes, to find a flaky one or to prove a fix."""
