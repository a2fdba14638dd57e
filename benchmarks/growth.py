"""Whether our cost grows in line with the work: leaked threads, and futures.

python benchmarks/growth.py
"""

import tempfile
from pathlib import Path

from overhead import measure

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
ON = ["-p", "teardown_sentinel"]


def cost(source, args):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "test_it.py").write_text(source)
        return min(measure(folder, args)[1:] for _ in range(3))


if __name__ == "__main__":
    few, many = (cost(THREADS.format(count), ON)[0] for count in (1_000, 4_000))
    print(f"4,000 leaked threads take {many / few:.1f} times the CPU of 1,000")
    plain, ours = (cost(FUTURES.format(200_000), args) for args in ([], ON))
    print(f"200,000 futures: {ours[0] / plain[0]:.2f}x CPU, {ours[1] / plain[1]:.2f}x memory")
