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
SUITE = "def test_a(): pass\ndef test_b(): assert not os.environ['BROKEN']"
GH = """#!/bin/sh
[ -z "$DOWN" ] || exit 1
case $2 in */zip) id=${2%/zip}; cat "$SCRATCH/${id##*/}.zip" ;; *) cat "$SCRATCH/list.json" ;; esac
"""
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


@pytest.fixture
def service(project):
    project.suite(SUITE)
    for name, text in (("gh", GH), ("curl", CURL)):
        (project.scratch / name).write_text(text)
        (project.scratch / name).chmod(0o755)
    project.env["PATH"] = f"{project.scratch}:{Path(sys.executable).parent}:{project.env['PATH']}"
    return project


class GitHub:
    def __init__(self, project):
        self.project, self.artifacts = project, []

    def step(self, mode, env):
        (self.project.scratch / "list.json").write_text(json.dumps({"artifacts": self.artifacts}))
        return self.project.launch("bash", ROOT / "ci/github.sh", mode, env=env).finish()

    def workflow(self, number, branch, broken):
        """Returns the legs' results, and the environment after the job that publishes."""
        temporary = self.project.scratch / f"run-{number}"
        temporary.mkdir()
        env = {"GITHUB_ACTIONS": "true", "GITHUB_SHA": str(number) * 40, "GITHUB_JOB": "test"}
        env |= {"GITHUB_REF_NAME": branch, "GITHUB_RUN_ID": str(number), "DATABASE": ""}
        env |= {"GITHUB_REPOSITORY": "a/b", "RUNNER_TEMP": str(temporary)}
        self.step("restore", env)
        legs = {}
        for system in ("Linux", "macOS"):
            leg = env | {"RUNNER_OS": system, "BROKEN": "1" * (system in broken)}
            legs[system] = self.project.run("--sentinel-history=sentinel-history.db", env=leg)
            shutil.move(self.project.reports, temporary / "sentinel-legs" / system)
        env["GITHUB_STEP_SUMMARY"] = str(temporary / "summary")
        assert self.step("publish", env).status == 0
        return legs, env

    def save(self, env, repository=1):
        number = env["GITHUB_RUN_ID"]
        with zipfile.ZipFile(self.project.scratch / f"{number}.zip", "w") as artifact:
            name = "sentinel-history.db"
            artifact.write(Path(env["RUNNER_TEMP"], "sentinel-saved", name), name)
        run = {"repository_id": 1, "head_repository_id": repository}
        self.artifacts += [{"id": number, "created_at": number, "expired": 0, "workflow_run": run}]


def test_the_action_over_overlapping_runs_and_a_pull_request(service):
    github = GitHub(service)
    overlapping = [github.workflow(number, "main", ["macOS"])[1] for number in (1, 2)]
    for env in overlapping:
        github.save(env)
    legs, env = github.workflow(3, "mine", ["Linux", "macOS"])
    assert [leg.report["history"][0]["status"] for leg in legs.values()] == ["new", "broken"]
    assert "::error file=test_it.py,title=new%3A test_it.py%3A%3Atest_b::" in legs["Linux"].out
    summary = Path(env["GITHUB_STEP_SUMMARY"]).read_text()
    assert "**new** `test [Linux" in summary
    assert "**broken-trunk** `test [macOS" in summary
    assert "1 job keeps failing in the last 2 commits" in summary

    github.save(env, repository=2)
    shutil.rmtree(Path(env["RUNNER_TEMP"], "sentinel-saved"))
    failed = github.step("publish", env | {"DOWN": "1"})
    assert (failed.status, "::error::" in failed.out) == (1, True)
    assert not Path(env["RUNNER_TEMP"], "sentinel-saved").exists()


def test_the_gitlab_template_over_two_commits(service):
    template = yaml.safe_load((ROOT / "ci/gitlab.yml").read_text())
    tests, history = template[".sentinel-tests"], template["sentinel-history"]

    def job(script, **env):
        (service.path / "sentinel-history.db").unlink(missing_ok=True)
        return service.launch("bash", "-ec", "\n".join(script), env=env).finish()

    run = f"teardown-sentinel run --retries 0 -- {tests['variables']['SENTINEL_OPTIONS']}"
    for number, branch in ((1, "main"), (2, "mine")):
        shutil.rmtree(service.reports, ignore_errors=True)
        env = {"GITLAB_CI": "1", "CI_COMMIT_SHA": str(number) * 40, "CI_COMMIT_REF_NAME": branch}
        for leg, broken in (("old", "1"), ("new", "1" * (number == 2))):
            own = {"CI_JOB_ID": f"{number}{leg}", "CI_JOB_NAME": f"test: [{leg}]", "BROKEN": broken}
            result = job([*tests["before_script"], run], **env, **own)
        published = job(history["script"], **env)
        assert published.status == 0
    assert "test_b - new: it has not failed" in result.said
    assert "new test: [new]" in published.said
    assert "broken-trunk test: [old]" in published.said
    assert len(list(service.path.glob(tests["artifacts"]["reports"]["junit"]))) == 2
    before = (service.scratch / "registry").read_bytes()
    assert job(history["script"], **env, DOWN="1").status == 1
    assert (service.scratch / "registry").read_bytes() == before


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
