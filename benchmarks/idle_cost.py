"""What the plugin costs when it is installed but not switched on.

That is too little to see in whole runs, so this times its import and its hooks inside pytest.
"""

import os
import statistics
import subprocess
import sys
import tempfile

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

load, register = EntryPoint.load, pluggy.PluginManager.register
EntryPoint.load = lambda self: (timed(load) if self.name == "teardown_sentinel" else load)(self)

def timed_register(self, plugin, name=None):
    if name != "teardown_sentinel":
        return register(self, plugin, name)
    timed(register)(self, plugin, name)  # this calls pytest_addoption
    for hook in self.hook.pytest_configure.get_hookimpls():
        if hook.plugin is plugin:
            hook.function = timed(hook.function)

pluggy.PluginManager.register = timed_register
pytest.main(["-q"])
print(spent * 1000)
"""

with tempfile.TemporaryDirectory() as folder:
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    command = [sys.executable, "-c", MEASURE]
    outputs = [subprocess.check_output(command, cwd=folder, env=environment) for _ in range(15)]
print(f"{statistics.median(float(output.split()[-1]) for output in outputs):.1f} ms (median of 15)")
