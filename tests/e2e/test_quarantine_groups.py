"""A test is the same test with and without the "@group" that `--dist loadgroup` adds to its id."""

import json

from checkouts import git
from harness import XDIST
from history_records import report
from in_process import check_command

LOADGROUP = (*XDIST, "--dist=loadgroup")


def apply_suggestion(project):
    """Apply the patch of `quarantine suggest`, and return the one entry that it adds."""
    patch = check_command(project.path, "quarantine", "suggest").out
    git(project, "apply", stdin=patch)
    (entry,) = check_command(project.path, "quarantine", "list", "--json").json["entries"]
    return entry


def history_of(project, nodeid):
    (test,) = check_command(project.path, "history", "show", nodeid, "--json").json["tests"]
    return test


def test_a_suggested_entry_covers_a_test_in_a_group(project):
    project.suite("""
        @pytest.mark.xdist_group("db")
        def test_a():
            if first_time(os.environ["RUN"]): raise OSError("busy")
    """)
    assert project.cli("run", "--", *LOADGROUP, env={"RUN": "1"}).ending == ("flaky", 0)
    check_command(project.path, "history", "ingest", "sentinel-reports")
    assert history_of(project, "test_it.py::test_a")["failures"] == 1

    entry = apply_suggestion(project)
    assert entry["test"] == "test_it.py::test_a"
    assert not entry["gone"]
    assert project.run(*LOADGROUP, env={"RUN": "2"}).ending == ("quarantined", 0)


def test_runs_with_and_without_the_group_have_one_history(project):
    # These reports are made up, since not every release of pytest lets the group into them.
    reports = []
    for commit, failed in enumerate(["a", "", "a", ""]):
        reports.append(report(commit, failed=failed, exception="OSError"))
    for grouped in reports[:3]:
        grouped["tests"][0]["nodeid"] = "t.py::a@db"
    project.write("runs.json", json.dumps(reports))
    project.write("t.py", "def a(): pass")
    check_command(project.path, "history", "ingest", "runs.json")

    assert history_of(project, "t.py::a")["recent"] == "F.F."
    entry = apply_suggestion(project)
    assert entry["test"] == "t.py::a"
    assert not entry["gone"]
