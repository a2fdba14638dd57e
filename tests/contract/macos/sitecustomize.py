"""Makes Linux look like macOS to us: no /proc, ptrace, prctl, waitid or real-time signals.

psutil still reads /proc, in place of the calls that it makes there. kqueue reports nothing.
"""

import _signal
import ctypes
import os
import posix
import select
import selectors  # noqa: F401 - it must choose before there is a kqueue
import signal
import subprocess  # noqa: F401
import sys
import sysconfig
import types

import psutil  # noqa: F401

sysconfig.get_config_vars()
sys.platform = "darwin"
sys.modules["_scproxy"] = types.SimpleNamespace(_get_proxy_settings=dict, _get_proxies=dict)
sys.executable = os.environ["SIMULATED_PYTHON"]

for module in (signal, _signal):
    del module.SIGRTMIN, module.SIGRTMAX, module.sigwaitinfo, module.sigtimedwait
del os.waitid


def without_proc(function):
    """Wrap a function that takes a path, so that it finds nothing under /proc or /sys."""

    def call(path=".", *args, **kwargs):
        if str(path).startswith(("/proc", "/sys")):
            raise FileNotFoundError(2, "No such file or directory", path)
        return function(path, *args, **kwargs)

    return call


for name in ("open", "stat", "listdir", "access", "readlink"):
    setattr(posix, name, without_proc(getattr(posix, name)))
ctypes.CDLL.ptrace = ctypes.CDLL.prctl = property(lambda _: os.abort())

select.KQ_NOTE_EXIT = 0x80000000
select.KQ_FILTER_PROC = -5
select.KQ_EV_ADD = 1
select.kevent = lambda ident, filter, flags, fflags: None
select.kqueue = lambda: types.SimpleNamespace(control=lambda changes, most, timeout=None: [])
