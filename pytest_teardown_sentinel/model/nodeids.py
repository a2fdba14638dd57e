"""pytest's node ids and their JUnit names."""

from __future__ import annotations


def split(nodeid: str) -> list[str]:
    """The file, any classes, and the test's name with its parameters, which may hold "::"."""
    head, separator, rest = nodeid.partition("::")
    if not separator:
        return [head]
    names, bracket, parameters = rest.partition("[")
    parts = [head, *names.split("::")]
    parts[-1] += bracket + parameters
    return parts


def without_parameters(nodeid: str) -> str:
    parts = split(nodeid)
    return "::".join([*parts[:-1], parts[-1].partition("[")[0]]) if len(parts) > 1 else nodeid


def enclosing(nodeid: str) -> list[str]:
    """The ids of the file, classes and function that hold this test, and then its own."""
    parts = split(without_parameters(nodeid))
    return [*("::".join(parts[:end]) for end in range(1, len(parts) + 1)), nodeid]


def junit_names(nodeid: str, classname: str | None = None) -> tuple[str, str]:
    """The classname and name that pytest gives this test, unless its classname is known."""
    if classname is not None:
        return classname, nodeid.removeprefix(f"{classname}::")
    parts = split(nodeid)
    parts[0] = parts[0].replace("/", ".").removesuffix(".py")
    return ".".join(parts[:-1]), parts[-1]
