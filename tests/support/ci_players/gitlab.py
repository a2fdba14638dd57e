"""Plays examples/ci/gitlab.yml and our template, with a stand-in for the package registry."""

import itertools
import re
import shutil
import time

import yaml

from .team import ROOT, legs_of

_NOT_JOBS = ("include", "variables", "default")
_STAGES = ("test", ".post")


class _Reference(tuple):
    """The keys that a `!reference` names."""


class _Loader(yaml.SafeLoader):
    """Reads YAML that may hold a `!reference`."""


_Loader.add_constructor(
    "!reference", lambda loader, node: _Reference(loader.construct_sequence(node))
)


def _merged(base, own):
    """Merge as `include` and `extends` do: mappings key by key, and lists not at all."""
    result = dict(base)
    for key, value in own.items():
        if isinstance(value, dict) and isinstance(base.get(key), dict):
            result[key] = _merged(base[key], value)
        else:
            result[key] = value
    return result


class GitLab:
    """One project's configuration and registry. `settings` are the team's own additions."""

    def __init__(self, team, settings=None):
        self.team = team
        example = yaml.load(team.recipe, _Loader)
        assert example["include"] == [{"local": "ci/sentinel.yml"}]
        template = yaml.load((ROOT / "ci/gitlab.yml").read_text(), _Loader)
        self.config = _merged(_merged(template, example), settings or {})
        self.numbers = itertools.count(1)
        self._registry = team.folder / "registry"
        self._registry.mkdir()
        team.stand_in("curl", "fake_curl.py")

    def uploads(self):
        """Return the files in the registry, the oldest first."""
        return sorted(self._registry.iterdir(), key=lambda path: int(path.name))

    def job(self, name):
        """Return a job's settings, with what it extends and the defaults that it inherits."""
        own = self.config[name]
        job = _merged(self.config.get(own.get("extends"), {}), own)
        defaults = self.config.get("default", {})
        for key in job.get("inherit", {}).get("default", defaults):
            if key in defaults:
                job.setdefault(key, defaults[key])
        return job

    def script_of(self, job):
        lines = []
        for line in [*job.get("before_script", []), *job["script"]]:
            if isinstance(line, _Reference):
                name, key = line
                lines += self.config[name][key]
            else:
                lines.append(line)
        return "\n".join(lines)


class Pipeline:
    """One pipeline: for a push to main, or else for a merge request from a branch."""

    def __init__(self, gitlab, commit, branch=None):
        self._gitlab = gitlab
        self._commit = commit
        self._artifacts = {}
        """The folder with the artifacts of each leg's latest try."""
        self.junit_files = []
        self._env = {
            "GITLAB_CI": "true",
            "CI_API_V4_URL": "https://gitlab.invalid/api/v4",
            "CI_PROJECT_ID": "7",
            "CI_PIPELINE_ID": str(next(gitlab.numbers)),
            "CI_PIPELINE_SOURCE": "merge_request_event" if branch else "push",
            "CI_COMMIT_SHA": commit,
            "CI_COMMIT_REF_NAME": branch or "main",
            "CI_DEFAULT_BRANCH": "main",
            "CI_JOB_TOKEN": "token-of-the-job",
            "CI_JOB_TIMEOUT": "3600",
            "ROLE": "developer" if branch else "maintainer",
        }

    def play(self, **env):
        """Run the jobs that this pipeline has, and return each one's first leg by its name."""
        config = self._gitlab.config
        names = [name for name in config if name not in _NOT_JOBS and not name.startswith(".")]
        names.sort(key=lambda name: _STAGES.index(config[name].get("stage", "test")))
        results = {}
        for name in names:
            when = self._when(self._gitlab.job(name))
            has_failed = any(result.status for result in results.values())
            if when == "always" or (when == "on_success" and not has_failed):
                results[name] = self.job(name, **env)
        return results

    def _when(self, job):
        if "rules" not in job:
            is_merge_request = self._env["CI_PIPELINE_SOURCE"] == "merge_request_event"
            return "never" if is_merge_request else job.get("when", "on_success")
        for rule in job["rules"]:
            if self._env.get(re.fullmatch(r"\$(\w+)", rule["if"])[1]):
                return rule.get("when", "on_success")
        return "never"

    def job(self, name, **env):
        """Run or retry each leg of a job, and return the result of the first."""
        job = self._gitlab.job(name)
        (matrix,) = job.get("parallel", {}).get("matrix", [{}])
        results = []
        for leg in legs_of(matrix):
            leg_name = f"{name}: [{', '.join(leg.values())}]" if leg else name
            results.append(self._leg(leg_name, job, leg | env))
        return results[0]

    def _leg(self, name, job, own_env):
        team = self._gitlab.team
        workspace = team.new_folder("workspace")
        team.check_out(self._commit, workspace)
        if job.get("stage") == ".post":
            for folder in self._artifacts.values():
                shutil.copytree(folder, workspace, dirs_exist_ok=True)
        env = self._env | {
            "CI_JOB_ID": str(next(self._gitlab.numbers)),
            "CI_JOB_NAME": name,
            "CI_JOB_STARTED_AT": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
            "CI_PROJECT_DIR": str(workspace),
        }
        env |= own_env
        for key, value in (self._gitlab.config["variables"] | job.get("variables", {})).items():
            env.setdefault(key, _expand(value, env))
        env["PATH"] = team.new_machine(_expand(job["image"], env).removeprefix("python:"))
        result = team.run("bash -eo pipefail", self._gitlab.script_of(job), workspace, env)
        if job.get("stage") != ".post":
            self._keep_artifacts(name, job["artifacts"], workspace)
        return result

    def _keep_artifacts(self, name, artifacts, workspace):
        assert artifacts["when"] == "always"
        self._artifacts[name] = self._gitlab.team.new_folder("artifacts")
        for path in artifacts["paths"]:
            if (workspace / path).exists():
                shutil.copytree(workspace / path, self._artifacts[name] / path)
        self.junit_files = list(workspace.glob(artifacts["reports"]["junit"]))


def _expand(text, env):
    return re.sub(r"\$(\w+)", lambda found: env[found[1]], text)
