"""Plays examples/ci/Jenkinsfile as a multibranch job, on one agent whose workspaces persist."""

import itertools
import re
from pathlib import Path

from .team import Job


class Jenkins:
    """One agent, whose workspaces lie below its home folder."""

    def __init__(self, team):
        self.team = team
        self.home = Path(team.env["HOME"])
        self.junit_files = []
        """What the last build has given to the JUnit viewer."""
        self._path = team.new_machine()
        self._numbers = itertools.count(1)

    def build(self, commit, pull_request=None, **env):
        """Run the stages for a commit on main, or for a pull request such as "PR-1"."""
        branch = pull_request or "main"
        workspace = self.home / "workspace" / f"shop_{branch}"
        self.team.check_out(commit, workspace)
        env |= {
            "PATH": self._path,
            "JENKINS_URL": "https://jenkins.invalid/",
            "JOB_NAME": f"shop/{branch}",
            "BRANCH_NAME": branch,
            "BUILD_NUMBER": str(next(self._numbers)),
            "GIT_COMMIT": commit,
            "CHANGE_TARGET": "main" if pull_request else "",
        }
        head, *stages = re.split(r"stage\('.*'\)", self.team.recipe)
        for name, value in re.findall(r'(?m)^ *(\w+) = "(.*)"$', head):
            env[name] = value.replace("${env.HOME}", str(self.home))
        self.junit_files = []
        log = ""
        for stage in stages:
            steps, _, always = re.sub(r"post \{\s*always", "\0", stage).partition("\0")
            result = self._steps(steps, workspace, env)
            after = self._steps(always, workspace, env)
            log += result.log + after.log
            if result.status or after.status:
                return Job(result.status or after.status, log)
        return Job(0, log)

    def _steps(self, block, workspace, env):
        """Run a block's steps until one fails."""
        log = ""
        for step, text in re.findall(r"(?m)^ *(sh|junit testResults:) '([^']*)'", block):
            if step != "sh":
                self.junit_files = list(workspace.glob(text))
                continue
            result = self.team.run("sh -xe", text, workspace, env)
            log += result.log
            if result.status:
                return Job(result.status, log)
        return Job(0, log)
