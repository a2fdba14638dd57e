"""What the two shortcuts in the tested process save: `Struct`, and the journal's mapped window.

python benchmarks/shortcuts.py
"""

import ctypes  # noqa: F401 - the journal maps itself only where this is loaded
import dataclasses
import statistics
import tempfile
import time

from pytest_teardown_sentinel.journal import events
from pytest_teardown_sentinel.journal.writer import Journal, encode
from pytest_teardown_sentinel.model.structs import Struct
from pytest_teardown_sentinel.probe import install  # noqa: F401 - defines the types that we count

TESTS = 50_000


def subclasses_of(base):
    """Yield a class's subclasses, and theirs in turn."""
    for subclass in base.__subclasses__():
        yield subclass
        yield from subclasses_of(subclass)


def median_seconds(action, *args, **keywords):
    """Call a function nine times, and return the median of its durations."""
    times = []
    for _ in range(9):
        began = time.perf_counter()
        action(*args, **keywords)
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def define_structs(shapes):
    metaclass = type(Struct)
    return [metaclass("One", (Struct,), {"__annotations__": fields}) for fields in shapes]


def define_dataclasses(shapes):
    return [dataclasses.make_dataclass("One", fields) for fields in shapes]


def write_passes(*, mapped):
    """Write the lines of `TESTS` passing tests to a new journal."""
    passed = (events.Test("test_a.py::test_b"), events.Call(), events.Pass(250), events.End())
    lines = [encode(event) for event in passed]
    with tempfile.TemporaryDirectory() as folder:
        journal = Journal(f"{folder}/main.jsonl", 0, print)
        journal.write(events.Collected())
        if mapped:
            journal.allow_mapping()
        for _ in range(TESTS):
            for line in lines:
                journal.append(line)
        journal.stop_mapping()


def main():
    shapes = [dict.fromkeys(struct.FIELDS, "int") for struct in subclasses_of(Struct)]
    for name, define in (("Struct", define_structs), ("dataclass", define_dataclasses)):
        seconds = median_seconds(define, shapes)
        print(f"defining {len(shapes)} types with {name}: {seconds * 1e3:.1f} ms")
    for name, mapped in (("mapped", True), ("plain", False)):
        seconds = median_seconds(write_passes, mapped=mapped)
        print(f"a test's lines, {name}: {seconds / TESTS * 1e6:.1f} us")


if __name__ == "__main__":
    main()
