"""`diagnose --fix`: makes a patch from the state that was confirmed, and proves it.

`remedies` lists the patches that could help, the one that a reviewer would like best first. Each
adds a few lines to a test file (`modules`), which undo a change (`recipes`) or repeat another
test's set-up (`borrowing`). None skips, retries or removes anything. `patcher` tries them in turn,
in a private view, until one is proved.
"""
