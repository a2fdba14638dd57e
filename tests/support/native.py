"""A small C++ library with one function for each way to ruin an exit."""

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

static int mode;
static int* volatile nowhere;
struct Link {
    void close() { *nowhere = 1; }
    void drain() { for (;;) pause(); }
    void flush() { *nowhere = 2; }
    ~Link() {
        if (mode == 1) close();
        if (mode == 2) drain();
        if (mode == 3) flush();
        if (mode == 4) { std::thread([this] { close(); }).detach(); usleep(100); }
        if (mode == 5) {
            for (int i = 0; i < 4; i++) std::thread(churn).detach();
            usleep(5000);
            close();
        }
        if (mode == 6) [&]() noexcept { fail(); }();
    }
    static void churn() { for (;;) std::thread([] {}).join(); }
    static void fail() { throw std::runtime_error("link is still open"); }
};
static Link link_;
extern "C" void arm(int how) { mode = how; }
extern "C" void free_twice() { void* volatile block = malloc(40); free(block); free(block); }
extern "C" void hold(int descriptor) { char byte; while (read(descriptor, &byte, 1)) {} }
"""
CRASH, HANG, OTHER_CRASH, CRASH_AS_MAIN_EXITS, CRASH_AMID_NEW_THREADS, TERMINATE = range(1, 7)


def build(folder):
    if not shutil.which("g++"):
        pytest.skip("needs g++")
    (folder / "link.cpp").write_text(SOURCE)
    command = ["g++", "-w", "-shared", "-fPIC", "-O0", "-pthread", "-o", "liblink.so", "link.cpp"]
    subprocess.run(command, cwd=folder, check=True)
    return folder / "liblink.so"
