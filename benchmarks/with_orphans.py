"""Runs a command and waits for its orphans too, so that their CPU time counts as its own.

    python benchmarks/with_orphans.py COMMAND...

The plugin's supervisor adopts orphans. Without this, only a run with the plugin would pay for them.
"""

import ctypes
import os
import sys

PR_SET_CHILD_SUBREAPER = 36


def main(command):
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    child = os.posix_spawn(command[0], command, os.environ)
    while True:
        pid, wait_status = os.wait()
        if pid == child:
            return os.waitstatus_to_exitcode(wait_status)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
