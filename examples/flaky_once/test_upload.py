"""One test fails the first time, as if a service had been slow to start.

To see that again, delete the folder .pytest_cache.
"""

from pathlib import Path

WAS_STARTED = Path(__file__).parent / ".pytest_cache" / "service-was-started"


def upload():
    if not WAS_STARTED.exists():
        WAS_STARTED.parent.mkdir(exist_ok=True)
        WAS_STARTED.touch()
        raise ConnectionError("the service is not up yet")
    return "ok"


def test_file_name():
    assert "report.csv".endswith(".csv")


def test_upload():
    assert upload() == "ok"
