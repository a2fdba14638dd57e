"""The evidence that a SIGKILL came from the kernel's out-of-memory killer."""

from __future__ import annotations

import re

from ..system.real import read_file


def oom_kills(membership: str = "/proc/self/cgroup", root: str = "/sys/fs/cgroup") -> int:
    """How many processes of our cgroup it has killed so far. 0 where that cannot be read."""
    candidates = []
    for line in read_file(membership).decode(errors="replace").splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        # In a container the cgroup is often mounted as the root, so its path is not found.
        if "memory" in controllers.split(","):
            candidates += [f"{root}/memory{where}/memory.oom_control" for where in (path, "")]
        elif not controllers:
            candidates += [f"{root}{where}/memory.events" for where in (path, "")]
    for candidate in candidates:
        if found := re.search(rb"^oom_kill (\d+)$", read_file(candidate), re.MULTILINE):
            return int(found[1])
    return 0
