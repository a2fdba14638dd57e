"""Fetches and deletes the copies of the history that a GitHub repository has as artifacts.

    github_copies.py fetch FOLDER N    unpacks each of the latest N into FOLDER/ID
    github_copies.py delete <IDS       deletes those of the ids that are not needed as spares

github.sh runs this on the runner's own Python, with nothing installed.
"""

from __future__ import annotations

import io
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path
from typing import NamedTuple

#: "Re-run all jobs" discards a run's copy, as deleting the run does. So this many of the latest
#: stay, and since a day's runs may be rerun all at once, so does the first of the latest few days.
LATEST_KEPT = 3
DAYS_KEPT = 2
#: More copies than this show that deleting fails for good, and not by a passing fault.
TOO_MANY = 20


class Copy(NamedTuple):
    """One artifact that holds the history."""

    created_at: str
    """Such as 2026-01-31T12:00:00Z."""
    id: int

    @property
    def day(self) -> str:
        """The date on which it was saved."""
        return self.created_at.partition("T")[0]


def call_api(path: str, method: str = "GET") -> bytes:
    """Return the answer to a request about the artifacts, or raise `CalledProcessError`."""
    url = f"repos/{os.environ['GITHUB_REPOSITORY']}/actions/artifacts{path}"
    return subprocess.check_output(["gh", "api", "--method", method, url])


def list_copies() -> list[Copy]:
    """Return the copies that can be trusted, the latest first."""
    copies = []
    for artifact in json.loads(call_api("?name=sentinel-history&per_page=100"))["artifacts"]:
        run = artifact["workflow_run"]
        # A fork's pull request could have put anything in its artifact.
        if run["head_repository_id"] == run["repository_id"] and not artifact["expired"]:
            copies.append(Copy(artifact["created_at"], artifact["id"]))
    return sorted(copies, reverse=True)


def fetch(folder: Path, most: int) -> None:
    """Unpack each of the latest copies into a folder that is named after its id."""
    for copy in list_copies()[:most]:
        try:
            packed = call_api(f"/{copy.id}/zip")
        except subprocess.CalledProcessError:
            if copy in list_copies():
                raise
            continue  # another run has just deleted it, and so has saved what was in it
        with zipfile.ZipFile(io.BytesIO(packed)) as archive:
            archive.extractall(folder / str(copy.id))


def spares(copies: list[Copy]) -> set[Copy]:
    """Return the copies that stay even once they are merged. `copies` has the latest first."""
    first_of_day = {copy.day: copy for copy in copies}
    latest_days = sorted(first_of_day)[-DAYS_KEPT:]
    return {*copies[:LATEST_KEPT], *(first_of_day[day] for day in latest_days)}


def delete(merged_ids: set[int]) -> int:
    """Delete the merged copies, except for the spares, and return the step's exit status."""
    copies = list_copies()
    kept = spares(copies)
    for copy in copies:
        if copy.id not in merged_ids or copy in kept:
            continue
        try:
            call_api(f"/{copy.id}", "DELETE")
        except subprocess.CalledProcessError:
            if copy in list_copies():  # or else another run was quicker
                return report_refusal(len(copies))
    return 0


def report_refusal(count: int) -> int:
    """Say that a copy could not be deleted, and return the step's exit status."""
    problem = (
        "The history is saved, but its older copies could not be deleted, and they use up the "
        "storage quota. Give this job 'actions: write'."
    )
    if count > TOO_MANY:
        print(f"::error::{problem}")
        return 1
    print(f"::warning::{problem}")
    return 0


def main(command: str, *args: str) -> int:
    """Run one of the two commands, and return its exit status."""
    if command == "fetch":
        folder, most = args
        try:
            fetch(Path(folder), int(most))
        except subprocess.CalledProcessError:  # gh has said why
            return 1
        return 0
    try:
        return delete({int(line) for line in sys.stdin})
    except subprocess.CalledProcessError:
        print("::warning::The history is saved. A later run will delete its older copies.")
        return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
