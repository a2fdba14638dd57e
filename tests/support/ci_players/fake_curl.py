"""Stands in for curl and GitLab's package registry, whose uploads are FOLDER/registry/ID."""

import argparse
import json
import os
import re
import sys
from pathlib import Path

PACKAGES = "https://gitlab.invalid/api/v4/projects/7/packages"
HISTORY = f"{PACKAGES}/generic/sentinel-history/1/history.db"
FILES = f"{PACKAGES}/5/package_files"


def answer(request):
    """Return the status and the body."""
    registry = Path(request.folder, "registry")
    ids = sorted(int(path.name) for path in registry.iterdir())
    if os.environ.get("OUTAGE"):
        return 503, b"later"
    if request.H != "JOB-TOKEN: token-of-the-job":
        return 401, b"{}"
    if request.upload_file and request.url == f"{HISTORY}?select=package_file":
        number = max(ids, default=0) + 1
        (registry / str(number)).write_bytes(Path(request.upload_file).read_bytes())
        return 200, json.dumps({"id": number, "package_id": 5, "file_name": "history.db"}).encode()
    if request.url == HISTORY and ids:
        return 200, (registry / str(ids[-1])).read_bytes()
    if request.url == f"{FILES}?per_page=100":
        files = [{"id": number, "file_name": "history.db"} for number in ids[:100]]
        return 200, json.dumps(files).encode()
    if request.X == "DELETE" and (found := re.fullmatch(rf"{FILES}/(\d+)", request.url)):
        if os.environ["ROLE"] != "maintainer":
            return 403, b"{}"
        (registry / found[1]).unlink()
        return 204, b""
    return 404, b"{}"


def main():
    parser = argparse.ArgumentParser()
    for flag in ("-f", "-s", "-S", "-L"):
        parser.add_argument(flag, action="store_true")
    for name in ("folder", "url", "-H", "-X", "-o", "-w", "--upload-file"):
        parser.add_argument(name)
    request = parser.parse_intermixed_args()
    status, body = answer(request)
    if request.f and status >= 400:
        sys.exit(f"curl: (22) The requested URL returned error: {status}")
    if request.o:
        Path(request.o).write_bytes(body)
    if request.w:
        print(request.w.replace("%{http_code}", str(status)), end="")


main()
