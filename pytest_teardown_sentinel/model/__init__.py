"""What the other packages exchange and store: journal facts, reports, and their formats."""
