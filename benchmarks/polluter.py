"""`bisect` beside detect-test-pollution, on real runs of 950 tests with one polluter.

Needs detect-test-pollution installed.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

VICTIM = "test_it.py::test_victim"
TOOLS = {
    "bisect": ["teardown-sentinel", "bisect"],
    "detect-test-pollution": ["detect-test-pollution", "--failing-test", VICTIM, "--tests", "."],
}


def run(folder, program, *args):
    command = [Path(sys.executable).with_name(program), *args]
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


with tempfile.TemporaryDirectory() as temporary:
    folder, log = Path(temporary, "project"), Path(temporary, "runs.log")
    folder.mkdir()  # the log stays outside, since what a trial writes in here is thrown away
    tests = (f"def test_{n}(): {'state.append(1)' if n == 617 else 'pass'}\n" for n in range(949))
    (folder / "test_it.py").write_text(
        f"state = []\n{''.join(tests)}def test_victim(): assert not state\n"
    )
    (folder / "conftest.py").write_text("with open('../runs.log', 'a') as log: log.write('.')")
    run(folder, "pytest", "-p", "teardown_sentinel")
    for name, command in TOOLS.items():
        log.write_text("")
        began = time.perf_counter()
        right = "test_617" in run(folder, *command).stdout
        runs = len(log.read_text())
        seconds = time.perf_counter() - began
        print(f"{name}: {runs} runs, {seconds:.0f} s, {'right' if right else 'wrong'}")
