"""Windows's back end: a Job Object for the tree, a debugger's hold at a fault, dbghelp for stacks.

`launch` loads in the tested process, so nothing is imported here.
"""
