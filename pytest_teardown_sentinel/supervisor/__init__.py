"""Outside the tested process. Its journal and its fate go in, and exits and stacks are journalled.

A `launch` splits the process, `main` is the other half, and its `loop` talks to one `Backend`.
"""
