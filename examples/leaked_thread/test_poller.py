"""This test passes, and leaves its thread running."""

import threading


def poll(stop):
    stop.wait()


def test_starts():
    poller = threading.Thread(target=poll, args=[threading.Event()], name="poller", daemon=True)
    poller.start()
    assert poller.is_alive()
