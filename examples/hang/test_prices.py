"""The second test asks a server that never answers."""

import socket
from http.client import HTTPConnection


def fetch_prices(port):
    connection = HTTPConnection("127.0.0.1", port)
    connection.request("GET", "/prices")
    return connection.getresponse().read()


def test_rounding():
    assert round(1.005, 1) == 1.0


def test_fetch():
    with socket.create_server(("127.0.0.1", 0)) as server:
        assert fetch_prices(server.getsockname()[1])
