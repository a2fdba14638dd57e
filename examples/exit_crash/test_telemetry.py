"""Every test passes, and then the process segfaults."""

from telemetry import Client


def test_a_client_starts_empty():
    assert Client().pending == []


def test_events_are_queued():
    client = Client()
    client.flush_at_exit()
    client.record("login")
    assert client.pending == ["login"]


def test_events_keep_their_order():
    client = Client()
    client.record("a")
    client.record("b")
    assert client.pending == ["a", "b"]
