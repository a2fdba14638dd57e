"""Stands in for `gh api --method METHOD URL`, on the artifacts in FOLDER/artifacts."""

import json
import os
import sys
from pathlib import Path


def main(folder, _api, _option, method, url):
    store = Path(folder, "artifacts")
    if os.environ.get("OUTAGE"):
        sys.exit("gh: HTTP 503")
    address, _, query = url.partition("?")
    number, _, form = address.removeprefix("repos/team/shop/actions/artifacts/").partition("/")
    if query:
        wanted = dict(pair.split("=") for pair in query.split("&"))
        records = [json.loads(path.read_text()) for path in store.glob("*.json")]
        named = [record for record in records if record["name"] == wanted["name"]]
        named.sort(key=lambda record: record["id"], reverse=True)
        print(json.dumps({"artifacts": named[: int(wanted["per_page"])]}))
    elif not (store / f"{number}.zip").exists():
        sys.exit("gh: Not Found (HTTP 404)")
    elif (method, form) == ("GET", "zip"):
        sys.stdout.buffer.write((store / f"{number}.zip").read_bytes())
    elif (method, form, os.environ["GH_TOKEN"]) == ("DELETE", "", "write"):
        (store / f"{number}.zip").unlink()
        (store / f"{number}.json").unlink()
    else:
        sys.exit("gh: Resource not accessible by integration (HTTP 403)")


main(*sys.argv[1:])
