"""Plays examples/ci/github.yml and our action, with stand-ins for artifacts and the cache."""

import fnmatch
import itertools
import json
import re
import time
import zipfile
from pathlib import Path

import yaml

from .team import ROOT, Job, legs_of

DAY = 86_400
_LONGEST_RETENTION = 90


class GitHub:
    """One repository's workflow, artifacts and caches. `now` is the service's clock."""

    def __init__(self, team):
        self.team = team
        self.workflow = yaml.safe_load(team.recipe)
        self.now = time.time()
        self.caches = {}
        self.numbers = itertools.count(1)
        self._store = team.folder / "artifacts"
        self._store.mkdir()
        team.stand_in("gh", "fake_gh.py")

    def artifacts(self, pattern="*", run=None):
        """Return the records of the artifacts with such a name, the oldest first."""
        found = []
        for path in self._store.glob("*.json"):
            record = json.loads(path.read_text())
            is_of_run = run is None or record["workflow_run"]["id"] == run.id
            if is_of_run and fnmatch.fnmatch(record["name"], pattern):
                found.append(record)
        return sorted(found, key=lambda record: record["id"])

    def upload(self, run, name, path, days=_LONGEST_RETENTION):
        """Store a file or a folder as an artifact, and return its id."""
        number = next(self.numbers)
        packed = self._store / f"{number}.zip"
        with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
            if path.is_file():
                archive.write(path, path.name)
            for file in path.rglob("[!.]*"):
                archive.write(file, file.relative_to(path))
        record = {
            "id": number,
            "name": name,
            "size_in_bytes": packed.stat().st_size,
            "created_at": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(self.now)),
            "expires": self.now + days * DAY,
            "expired": False,
            "workflow_run": {"id": run.id, "repository_id": 1, "head_repository_id": run.head_id},
        }
        (self._store / f"{number}.json").write_text(json.dumps(record))
        return number

    def download(self, record, folder):
        with zipfile.ZipFile(self._store / f"{record['id']}.zip") as archive:
            archive.extractall(folder)

    def delete(self, records):
        for record in records:
            (self._store / f"{record['id']}.zip").unlink()
            (self._store / f"{record['id']}.json").unlink()

    def wait(self, days):
        """Let time pass, and artifacts expire."""
        self.now += days * DAY
        self.delete([record for record in self.artifacts() if record["expires"] <= self.now])

    def history(self):
        """Return the path of the latest copy of the history."""
        folder = self.team.new_folder("history")
        self.download(self.artifacts("sentinel-history")[-1], folder)
        return folder / "sentinel-history.db"


class Run:
    """One run of the workflow: a push to main, or else a pull request from a branch."""

    def __init__(self, github, commit, branch=None, *, from_fork=False):
        self.github = github
        self.commit = commit
        self.branch = branch
        self.id = next(github.numbers)
        self.attempt = 1
        self.head_id = 2 if from_fork else 1
        self.summary = ""
        """What the last job has put on the run's page."""

    def play(self, **env):
        """Run every job, and return the results of the first leg and of the history's job."""
        return self.job("test", **env)[0], self.job("history", **env)[0]

    def rerun_all_jobs(self, **env):
        self.attempt += 1
        self.github.delete(self.github.artifacts(run=self))
        return self.play(**env)

    def job(self, name, **env):
        """Run each leg of a job, and return their results."""
        job = self.github.workflow["jobs"][name]
        results = []
        for index, leg in enumerate(legs_of(job.get("strategy", {}).get("matrix", {}))):
            runner = _Runner(self, name, env)
            context = runner.context | {f"matrix.{key}": value for key, value in leg.items()}
            context["strategy.job-index"] = str(index)
            results.append(runner.steps(job["steps"], context))
            self.summary = Path(runner.env["GITHUB_STEP_SUMMARY"]).read_text()
        return results


def _expand(text, context):
    """Replace each ${{ name }}. Only a step's outputs may be missing."""
    return re.sub(r"\$\{\{ (\S+) \}\}", lambda found: _look_up(found[1], context), str(text))


def _look_up(name, context):
    return context.get(name, "") if name.startswith("steps.") else context[name]


def _holds(condition, context, *, has_failed):
    """Evaluate a step's `if`, whose terms are `always()` or `name == 'text'`."""
    terms = condition.split(" && ") if condition else []
    if "always()" in terms:
        terms.remove("always()")
    elif has_failed:
        return False
    comparisons = [re.fullmatch(r"(\S+) == '(.*)'", term) for term in terms]
    return all(_look_up(found[1], context) == found[2] for found in comparisons)


class _Runner:
    """The machine on which one leg of a job runs."""

    def __init__(self, run, job_name, env):
        self._run = run
        self._github = run.github
        self._team = run.github.team
        self._workspace = self._team.new_folder("workspace")
        self._temp = self._team.new_folder("temp")
        (self._temp / "summary").touch()
        workflow = self._github.workflow
        permissions = workflow["jobs"][job_name].get("permissions", workflow["permissions"])
        is_fork = run.head_id != 1
        head = "stranger/shop" if is_fork else "team/shop"
        self.context = {
            "github.job": job_name,
            "github.run_id": str(run.id),
            "github.run_attempt": str(run.attempt),
            "github.token": "read" if is_fork else permissions["actions"],
            "github.event.pull_request.head.repo.full_name": head if run.branch else "",
            "runner.temp": str(self._temp),
        }
        self.env = env | {
            "PATH": self._team.new_machine(),
            "GITHUB_ACTIONS": "true",
            "GITHUB_ACTION_PATH": str(ROOT),
            "GITHUB_REPOSITORY": "team/shop",
            "GITHUB_WORKFLOW": workflow["name"],
            "GITHUB_JOB": job_name,
            "GITHUB_SHA": run.commit,
            "GITHUB_REF_NAME": f"{run.id}/merge" if run.branch else "main",
            "GITHUB_HEAD_REF": run.branch or "",
            "GITHUB_BASE_REF": "main" if run.branch else "",
            "GITHUB_RUN_ID": str(run.id),
            "GITHUB_RUN_ATTEMPT": str(run.attempt),
            "GITHUB_WORKSPACE": str(self._workspace),
            "GITHUB_STEP_SUMMARY": str(self._temp / "summary"),
            "GITHUB_OUTPUT": str(self._temp / "output"),
            "RUNNER_TEMP": str(self._temp),
        }

    def steps(self, steps, context):
        """Run the steps of a job or of an action."""
        status = 0
        log = ""
        for step in steps:
            if not _holds(step.get("if"), context, has_failed=status != 0):
                continue
            (self._temp / "output").write_text("")
            result = self._step(step, context) or Job(0, "")
            status = status or result.status
            log += result.log
            for line in (self._temp / "output").read_text().splitlines():
                name, _, value = line.partition("=")
                context[f"steps.{step.get('id')}.outputs.{name}"] = value
        return Job(status, log)

    def _step(self, step, context):
        if "run" in step:
            env = {name: _expand(value, context) for name, value in step.get("env", {}).items()}
            return self._team.run("bash -eo pipefail", step["run"], self._workspace, self.env | env)
        actions = {
            "_OWNER_/pytest-teardown-sentinel": self._our_action,
            "actions/cache/restore": self._restore_cache,
            "actions/cache/save": self._save_cache,
            "actions/checkout": self._check_out,
            "actions/download-artifact": self._download,
            "actions/setup-python": self._set_up_python,
            "actions/upload-artifact": self._upload,
        }
        inputs = {name: _expand(value, context) for name, value in step.get("with", {}).items()}
        return actions[step["uses"].partition("@")[0]](inputs)

    def _our_action(self, inputs):
        action = yaml.safe_load((ROOT / "action.yml").read_text())
        context = dict(self.context)
        for name, declared in action["inputs"].items():
            context[f"inputs.{name}"] = inputs.get(name, declared["default"])
        return self.steps(action["runs"]["steps"], context)

    def _check_out(self, _inputs):
        self._team.check_out(self._run.commit, self._workspace)

    def _set_up_python(self, inputs):
        self.env["PATH"] = self._team.new_machine(inputs["python-version"])

    def _upload(self, inputs):
        path = self._workspace / inputs["path"]
        if not path.exists():
            return None
        namesakes = self._github.artifacts(inputs["name"], self._run)
        is_refused = bool(namesakes) and inputs.get("overwrite") != "True"
        if is_refused or self.env.get("QUOTA_IS_USED_UP"):
            return Job(1, "Failed to CreateArtifact")
        self._github.delete(namesakes)
        days = int(inputs.get("retention-days", _LONGEST_RETENTION))
        number = self._github.upload(self._run, inputs["name"], path, days)
        (self._temp / "output").write_text(f"artifact-id={number}\n")
        return None

    def _download(self, inputs):
        records = self._github.artifacts(inputs["pattern"], self._run)
        for record in records:
            subfolder = record["name"] if len(records) > 1 else ""
            self._github.download(record, Path(inputs["path"], subfolder))

    def _save_cache(self, inputs):
        content = (self._workspace / inputs["path"]).read_bytes()
        self._github.caches.setdefault((inputs["path"], inputs["key"]), content)

    def _restore_cache(self, inputs):
        for (path, key), content in self._github.caches.items():  # the latest is written last
            if path == inputs["path"] and key.startswith(inputs["restore-keys"]):
                (self._workspace / path).write_bytes(content)
