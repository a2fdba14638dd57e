"""The back end for Windows.

A Job Object knows pytest's descendants, the debugging API holds a process at a fault, and dbghelp
reads its stacks. The tested process imports `launch`, so this file imports nothing.
"""
