"""Makes git repositories of the tests' projects."""

import subprocess

GIT = ("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid")


def git(project, *args, stdin=""):
    """Run git in the project, and return its output. It must succeed."""
    command = [*GIT, *args]
    return subprocess.check_output(
        command, cwd=project.path, env=project.env, input=stdin, text=True
    )


def commit_all(project, folder="."):
    """Commit everything in a folder of the project, which becomes a repository if it is none."""
    git(project, "-C", folder, "init", "-q")
    git(project, "-C", folder, "add", ".")
    git(project, "-C", folder, "commit", "-qm", "all")
