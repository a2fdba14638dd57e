"""Runs pytest again. A report goes in, `Plan`s go to the one `runner`, and `Trial`s come back."""
