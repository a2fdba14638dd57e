"""The GitHub Action and the GitLab template, played with stand-ins for the services."""

import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).resolve().parents[2]
#: Stands in for `gh api`. It serves the list of artifacts and their files from $SCRATCH.
GH = """#!/bin/sh
[ -z "$DOWN" ] || exit 1
case $2 in
    */zip) id=${2%/zip}; cat "$SCRATCH/${id##*/}.zip" ;;
    *) cat "$SCRATCH/list.json" ;;
esac
"""
#: Stands in for curl and GitLab's package registry, whose one file is $SCRATCH/registry.
CURL = """#!/bin/sh
while [ $# -gt 1 ]; do
    case $1 in -o) to=$2 ;; --upload-file) from=$2 ;; -w) tell=1 ;; esac; shift
done
if [ "$DOWN" ]; then code=503
elif [ "$from" ]; then cp "$from" "$SCRATCH/registry"; code=200
elif [ -e "$SCRATCH/registry" ]; then cp "$SCRATCH/registry" "$to"; code=200
else code=404; fi
if [ "$tell" ]; then printf $code; else [ $code = 200 ]; fi
"""
DATABASE = "sentinel-history.db"
OUR_REPOSITORY = 1
A_FORK = 2


@pytest.fixture
def project(project):
    """Return a project that has the stand-ins on its PATH, and fails where $BROKEN is set."""
    project.suite("""
        def test_a(): pass
        def test_b(): assert not os.environ["BROKEN"]
    """)
    for name, script in (("gh", GH), ("curl", CURL)):
        (project.scratch / name).write_text(script)
        (project.scratch / name).chmod(0o755)
    project.env["PATH"] = f"{project.scratch}:{Path(sys.executable).parent}:{project.env['PATH']}"
    return project


class Workflow:
    """One run of a GitHub workflow: a leg on each of two systems, then a job that publishes."""

    def __init__(self, project, number, branch):
        self.project = project
        self.number = number
        self.temp = project.scratch / f"run-{number}"
        self.temp.mkdir()
        self.summary = self.temp / "summary"
        self.saved = self.temp / "sentinel-saved"
        self.env = {
            "GITHUB_ACTIONS": "true",
            "GITHUB_REPOSITORY": "a/b",
            "GITHUB_REF_NAME": branch,
            "GITHUB_SHA": str(number) * 40,
            "GITHUB_RUN_ID": str(number),
            "GITHUB_JOB": "test",
            "RUNNER_TEMP": str(self.temp),
            "DATABASE": "",
        }

    def play(self, *, broken_on):
        """Run the whole workflow, and return the result of each leg."""
        self._action("restore")
        legs = {}
        for system in ("Linux", "macOS"):
            env = self.env | {"RUNNER_OS": system, "BROKEN": "1" if system in broken_on else ""}
            legs[system] = self.project.run(f"--sentinel-history={DATABASE}", env=env)
            shutil.move(self.project.reports, self.temp / "sentinel-legs" / system)
        assert self.publish().status == 0
        return legs

    def publish(self, **variables):
        return self._action("publish", GITHUB_STEP_SUMMARY=str(self.summary), **variables)

    def _action(self, mode, **variables):
        script = ROOT / "ci/github.sh"
        return self.project.launch("bash", script, mode, env=self.env | variables).finish()

    def upload(self, repository=OUR_REPOSITORY):
        """Store the history that was published as an artifact, and return GitHub's record of it."""
        with zipfile.ZipFile(self.project.scratch / f"{self.number}.zip", "w") as artifact:
            artifact.write(self.saved / DATABASE, DATABASE)
        return {
            "id": str(self.number),
            "created_at": str(self.number),
            "expired": 0,
            "workflow_run": {"repository_id": OUR_REPOSITORY, "head_repository_id": repository},
        }


def list_artifacts(project, artifacts):
    (project.scratch / "list.json").write_text(json.dumps({"artifacts": artifacts}))


@pytest.mark.slow
def test_the_action_over_overlapping_runs_and_a_pull_request(project):
    # Neither run on main sees the other's history, so the pull request must merge the two.
    list_artifacts(project, [])
    artifacts = []
    for number in (1, 2):
        on_main = Workflow(project, number, "main")
        on_main.play(broken_on=["macOS"])
        artifacts.append(on_main.upload())
    list_artifacts(project, artifacts)

    pull_request = Workflow(project, 3, "mine")
    legs = pull_request.play(broken_on=["Linux", "macOS"])
    assert legs["Linux"].report["history"][0]["status"] == "new"
    assert legs["macOS"].report["history"][0]["status"] == "broken"
    assert "::error file=test_it.py,title=new%3A test_it.py%3A%3Atest_b::" in legs["Linux"].out
    summary = pull_request.summary.read_text()
    assert "**new** `test [Linux" in summary
    assert "**broken-trunk** `test [macOS" in summary
    assert "1 job keeps failing in the last 2 commits" in summary

    # If the earlier history cannot be fetched, nothing is saved in its place.
    list_artifacts(project, [*artifacts, pull_request.upload(A_FORK)])
    shutil.rmtree(pull_request.saved)
    during_an_outage = pull_request.publish(DOWN="1")
    assert during_an_outage.status == 1
    assert "::error::" in during_an_outage.out
    assert not pull_request.saved.exists()


class Pipeline:
    """One GitLab pipeline, whose jobs run the scripts of our template."""

    def __init__(self, project, number, branch):
        self.project = project
        self.number = number
        self.template = yaml.safe_load((ROOT / "ci/gitlab.yml").read_text())
        self.env = {
            "GITLAB_CI": "1",
            "CI_COMMIT_SHA": str(number) * 40,
            "CI_COMMIT_REF_NAME": branch,
        }
        shutil.rmtree(project.reports, ignore_errors=True)

    def test(self, leg, *, is_broken):
        job = self.template[".sentinel-tests"]
        command = f"teardown-sentinel run --retries 0 -- {job['variables']['SENTINEL_OPTIONS']}"
        return self._job(
            [*job["before_script"], command],
            CI_JOB_ID=f"{self.number}{leg}",
            CI_JOB_NAME=f"test: [{leg}]",
            BROKEN="1" if is_broken else "",
        )

    def publish(self, **variables):
        return self._job(self.template["sentinel-history"]["script"], **variables)

    def junit_artifacts(self):
        pattern = self.template[".sentinel-tests"]["artifacts"]["reports"]["junit"]
        return list(self.project.path.glob(pattern))

    def _job(self, lines, **variables):
        (self.project.path / DATABASE).unlink(missing_ok=True)  # a job has a fresh checkout
        script = "\n".join(lines)
        return self.project.launch("bash", "-ec", script, env=self.env | variables).finish()


@pytest.mark.slow
def test_the_gitlab_template_over_two_commits(project):
    on_main = Pipeline(project, 1, "main")
    on_main.test("old", is_broken=True)
    on_main.test("new", is_broken=False)
    assert on_main.publish().status == 0

    mine = Pipeline(project, 2, "mine")
    mine.test("old", is_broken=True)
    assert "test_b - new: it has not failed" in mine.test("new", is_broken=True).said
    published = mine.publish()
    assert published.status == 0
    assert "new test: [new]" in published.said
    assert "broken-trunk test: [old]" in published.said
    assert len(mine.junit_artifacts()) == 2

    registry = project.scratch / "registry"
    before_the_outage = registry.read_bytes()
    assert mine.publish(DOWN="1").status == 1
    assert registry.read_bytes() == before_the_outage


@pytest.mark.parametrize(
    "command",
    [
        "actionlint examples/ci/github.yml .github/workflows/ci.yml",
        "shellcheck .ci/wine.sh ci/github.sh examples/quarantine/whole_way.sh",
        "check-jsonschema --builtin-schema vendor.github-actions action.yml",
        "check-jsonschema --builtin-schema vendor.gitlab-ci ci/gitlab.yml examples/ci/gitlab.yml",
    ],
)
def test_the_usual_linters_accept_them(command):
    name, *args = command.split()
    program = shutil.which(name) or shutil.which(name, path=Path(sys.executable).parent)
    if program is None:
        pytest.skip(f"needs {name} on PATH")
    assert subprocess.call([program, *args], cwd=ROOT) == 0
