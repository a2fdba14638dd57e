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


def descendants(kind):
    return [one for child in kind.__subclasses__() for one in (child, *descendants(child))]


def median_seconds(action):
    times = []
    for _ in range(9):
        began = time.perf_counter()
        action()
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def journal_passes(*, mapped):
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


if __name__ == "__main__":
    shapes = [dict.fromkeys(kind.FIELDS, "int") for kind in descendants(Struct)]
    makers = {
        "Struct": lambda names: type(Struct)("One", (Struct,), {"__annotations__": names}),
        "dataclass": lambda names: dataclasses.make_dataclass("One", names),
    }
    for name, make in makers.items():
        seconds = median_seconds(lambda make=make: [make(names) for names in shapes])
        print(f"defining {len(shapes)} types with {name}: {seconds * 1e3:.1f} ms")
    for mapped in (True, False):
        seconds = median_seconds(lambda mapped=mapped: journal_passes(mapped=mapped))
        print(f"a test's lines, {'mapped' if mapped else 'plain'}: {seconds / TESTS * 1e6:.1f} us")
