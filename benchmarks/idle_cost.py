"""What the plugin costs when it is installed but not switched on.

python benchmarks/idle_cost.py

That is too little to see in whole runs, so this times its import and its hooks inside pytest.
"""

import os
import statistics
import subprocess
import sys
import tempfile

RUNS = 15
#: Runs pytest, and then prints the milliseconds that it has spent in our code.
MEASURE = """
import time, pluggy, pytest
from importlib.metadata import EntryPoint
spent = 0.0

def timed(function):
    def wrapper(*args):
        global spent
        began = time.perf_counter()
        try:
            return function(*args)
        finally:
            spent += time.perf_counter() - began
    return wrapper

load = EntryPoint.load
register = pluggy.PluginManager.register

def timed_load(self):
    if self.name != "teardown_sentinel":
        return load(self)
    return timed(load)(self)

def timed_register(self, plugin, name=None):
    if name != "teardown_sentinel":
        return register(self, plugin, name)
    timed(register)(self, plugin, name)  # this calls pytest_addoption
    for hook in self.hook.pytest_configure.get_hookimpls():
        if hook.plugin is plugin:
            hook.function = timed(hook.function)

EntryPoint.load = timed_load
pluggy.PluginManager.register = timed_register
pytest.main(["-q"])
print(spent * 1000)
"""


def milliseconds_of_one_run(folder):
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    output = subprocess.check_output([sys.executable, "-c", MEASURE], cwd=folder, env=environment)
    return float(output.split()[-1])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        times = [milliseconds_of_one_run(temporary) for _ in range(RUNS)]
    print(f"{statistics.median(times):.1f} ms (median of {RUNS})")
