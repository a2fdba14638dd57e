"""pytest's node ids: their parts, when two name the same test, and their JUnit names.

In `tests/test_a.py::TestB::test_c[x::y]@db`, the file is followed by a class, the function, its
parameters, and the group that xdist adds under `--dist loadgroup`. Parameters may hold any text.
"""

from __future__ import annotations

#: Stands for a test's id when xdist's workers have collected different tests.
XDIST_COLLECTION = "(xdist collection)"
#: How xdist's error for that begins.
WORKERS_DIFFER = "Different tests were collected"


def split(nodeid: str) -> list[str]:
    """Return the file, any classes, and the test's name with its parameters."""
    file, separator, rest = nodeid.partition("::")
    if not separator:
        return [file]
    names, bracket, parameters = rest.partition("[")
    parts = [file, *names.split("::")]
    parts[-1] += bracket + parameters
    return parts


def file_of(nodeid: str) -> str:
    """Return the file of a test, relative to the rootdir."""
    return nodeid.partition("::")[0]


def without_parameters(nodeid: str) -> str:
    """Return the id of a test's function, which all of its parameter sets share."""
    *containers, name = split(nodeid)
    if not containers:
        return nodeid
    return "::".join([*containers, name.partition("[")[0]])


def without_group(nodeid: str) -> str:
    """Return a node id without the "@group" that xdist adds under `--dist loadgroup`.

    A test is the same test with its group and without, so every comparison of ids from two runs
    goes through this. An "@" in the file's path or inside the parameters is no group.
    """
    if "@" not in nodeid or "::" not in nodeid:
        return nodeid
    after_file = nodeid.partition("::")[2]
    after_parameters = after_file.rpartition("]")[2]
    group_start = after_parameters.find("@")
    if group_start < 0:
        return nodeid
    return nodeid.removesuffix(after_parameters[group_start:])


def same_test(nodeid: str, other: str) -> bool:
    """Return True if two ids name the same test, although only one may have xdist's group."""
    return without_group(nodeid) == without_group(other)


def enclosing(nodeid: str) -> list[str]:
    """Return the ids of the file, classes and function that hold a test, and then its own."""
    parts = split(without_parameters(nodeid))
    containers = ["::".join(parts[:end]) for end in range(1, len(parts) + 1)]
    return [*containers, nodeid]


def of_failed_collector(nodeid: str, error_text: str) -> str:
    """Return the id of what could not be collected.

    When xdist's workers collect different tests, it gives whichever worker came second as the id.
    That is no test, and differs from run to run.
    """
    if error_text.startswith(WORKERS_DIFFER):
        return XDIST_COLLECTION
    return nodeid


def junit_names(nodeid: str, classname: str | None = None) -> tuple[str, str]:
    """Return the classname and name that pytest's JUnit XML gives a test.

    Pass `classname` for a test that was read from JUnit, and so has one already.
    """
    if classname is not None:
        return classname, nodeid.removeprefix(f"{classname}::")
    parts = split(nodeid)
    parts[0] = parts[0].replace("/", ".").removesuffix(".py")
    return ".".join(parts[:-1]), parts[-1]
