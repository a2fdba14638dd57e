"""`teardown-sentinel run`: retries what failed, and replays what passed only alone."""
