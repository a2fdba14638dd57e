"""The back end for macOS. It adds native stacks of hangs, and the exit status of a host."""
