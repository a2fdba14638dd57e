"""Self-contained pages. The markup, styles and script are in the files beside the code."""
