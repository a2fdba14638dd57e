"""`explain` on what our own runs print."""

import subprocess

from in_process import check_command


def explained(project, result):
    project.write("job.log", result.out)
    return check_command(project.path, "explain", "job.log", "--json").json["verdict"]


def test_a_run_that_is_green_after_a_retry(project):
    project.suite("def test_a(): assert not first_time()")
    assert explained(project, project.cli("run", stderr=subprocess.STDOUT)) == "flaky"


def test_a_run_that_exits_in_a_test(project):
    project.suite("def test_a(): os._exit(0)")
    assert explained(project, project.run()) == "aborted"
