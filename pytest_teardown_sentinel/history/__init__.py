"""Many runs over time: the store, flakiness, alerts and triage."""
