"""The back end for Linux. It adds ptrace, which holds a process at a fault, and /proc."""
