"""A small C++ library that ruins an exit in the way that a test asks for.

`arm(mode)` chooses what its static destructor does. `free_twice()` makes glibc abort, and
`hold(descriptor)` reads until that file ends. `start_worker()` starts a thread that never ends, and
`wait_for_worker()` never returns.
"""

import shutil
import subprocess

import pytest

SOURCE = r"""
#include <cstdio>
#include <cstdlib>
#include <pthread.h>
#include <stdexcept>
#include <thread>
#include <unistd.h>

enum { CRASH = 1, HANG, OTHER_CRASH, CRASH_AS_MAIN_EXITS, CRASH_AMID_NEW_THREADS, TERMINATE };
static int mode;
static int* volatile nowhere;
struct Link {
    void close() { *nowhere = 1; }
    void drain() { for (;;) pause(); }
    void flush() { *nowhere = 2; }
    ~Link() {
        if (mode == CRASH) close();
        if (mode == HANG) drain();
        if (mode == OTHER_CRASH) flush();
        if (mode == CRASH_AS_MAIN_EXITS) { std::thread([this] { close(); }).detach(); usleep(100); }
        if (mode == CRASH_AMID_NEW_THREADS) {
            for (int i = 0; i < 4; i++) std::thread(churn).detach();
            usleep(5000);
            close();
        }
        if (mode == TERMINATE) [&]() noexcept { fail(); }();
    }
    static void churn() { for (;;) std::thread([] {}).join(); }
    static void fail() { throw std::runtime_error("link is still open"); }
};
static Link link_;
extern "C" void arm(int how) { mode = how; }
extern "C" void free_twice() { void* volatile block = malloc(40); free(block); free(block); }
extern "C" void hold(int descriptor) { char byte; while (read(descriptor, &byte, 1)) {} }
extern "C" void wait_for_worker() { for (;;) pause(); }
extern "C" void start_worker() { std::thread(wait_for_worker).detach(); }
"""
#: The modes for `arm`, as in the enum above.
CRASH = 1
HANG = 2
OTHER_CRASH = 3
CRASH_AS_MAIN_EXITS = 4
CRASH_AMID_NEW_THREADS = 5
TERMINATE = 6


def build(folder):
    """Compile the library in a folder and return its path, or skip the test if we cannot."""
    if not shutil.which("g++"):
        pytest.skip("needs g++")
    (folder / "link.cpp").write_text(SOURCE)
    command = ["g++", "-w", "-shared", "-fPIC", "-O0", "-pthread", "-o", "liblink.so", "link.cpp"]
    subprocess.run(command, cwd=folder, check=True)
    return folder / "liblink.so"
