"""Whether our cost grows in line with the work: leaked threads, and futures.

python benchmarks/growth.py
"""

import tempfile
from pathlib import Path

from overhead import PLUGIN_ON, measure

THREADS = """import threading, pytest
threading.stack_size(2**18)
never = threading.Event()
@pytest.fixture(scope="class")
def server(): yield
@pytest.mark.parametrize("n", range({} // 4))
def test_a(server, n):
    for _ in range(4): threading.Thread(target=never.wait, daemon=True).start()
"""
FUTURES = """from concurrent.futures import Future
def request(depth): return request(depth - 1) if depth else Future()
def test_a(): [request(15) for _ in range({})]
"""


def cost(source, args):
    """Run a test file three times, and return the cost of the run that took the least CPU."""
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / "test_it.py").write_text(source)
        costs = [measure(folder, args) for _ in range(3)]
    return min(costs, key=lambda run: run.cpu)


def main():
    few = cost(THREADS.format(1_000), PLUGIN_ON)
    many = cost(THREADS.format(4_000), PLUGIN_ON)
    print(f"4,000 leaked threads take {many.cpu / few.cpu:.1f} times the CPU of 1,000")

    source = FUTURES.format(200_000)
    plain = cost(source, [])
    ours = cost(source, PLUGIN_ON)
    cpu_ratio = ours.cpu / plain.cpu
    memory_ratio = ours.memory / plain.memory
    print(f"200,000 futures: {cpu_ratio:.2f}x CPU, {memory_ratio:.2f}x memory")


if __name__ == "__main__":
    main()
