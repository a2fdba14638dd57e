"""The examples, and the package as users install it."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from checkouts import GIT

ROOT = Path(__file__).resolve().parents[2]


def copy_example(project, name):
    ignored = shutil.ignore_patterns("sentinel-reports", ".*", "__pycache__")
    shutil.copytree(ROOT / "examples" / name, project.path, dirs_exist_ok=True, ignore=ignored)


def test_the_exit_crash_example(project):
    copy_example(project, "exit_crash")
    result = project.run()
    assert result.report["verdict"] == "teardown-failure"
    assert "3 passed" in result.out


@pytest.fixture
def checkout(tmp_path):
    """Return a copy of all that a build needs."""
    path = tmp_path / "checkout"
    shutil.copytree(ROOT / "pytest_teardown_sentinel", path / "pytest_teardown_sentinel")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, path)
    return path


def build_wheel(checkout):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-twheel"], cwd=checkout, check=True
    )
    (wheel,) = checkout.glob("dist/*.whl")
    return wheel


def commit_for_git_url(checkout):
    subprocess.run([*GIT, "init"], cwd=checkout, check=True)
    subprocess.run([*GIT, "add", "."], cwd=checkout, check=True)
    subprocess.run([*GIT, "commit", "-m", "all"], cwd=checkout, check=True)
    return f"git+{checkout.as_uri()}"


@pytest.mark.slow
@pytest.mark.parametrize("publish", [build_wheel, commit_for_git_url], ids=["wheel", "git"])
def test_an_installed_copy(project, tmp_path, checkout, publish):
    environment = tmp_path / "env"
    venv.create(environment, symlinks=True)
    python = environment / "bin/python"
    (packages,) = environment.glob("lib/*/site-packages")
    # It borrows pip and the dependencies from our own environment, so that it needs no network.
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    offline = ("--no-deps", "--no-build-isolation", "--no-index", "--ignore-installed")
    requirement = publish(checkout)
    subprocess.run(
        [python, "-m", "pip", "install", *offline, requirement], cwd=tmp_path, check=True
    )

    copy_example(project, "exit_crash")
    project.conftest(f"""
        import pytest_teardown_sentinel
        assert pytest_teardown_sentinel.__file__.startswith({str(packages)!r})
    """)
    result = project.launch(python, "-m", "pytest", "-p", "teardown_sentinel").finish()
    assert result.report["verdict"] == "teardown-failure"
    shown = project.launch(environment / "bin/teardown-sentinel", "report").finish()
    assert "SIGSEGV" in shown.out


@pytest.mark.slow
@pytest.mark.essential
def test_the_founding_case(project):
    copy_example(project, "founding_case")
    path = f"{Path(sys.executable).parent}:{project.env['PATH']}"
    env = {"CRASH_RATE": "1", "PATH": path, "PYTEST_ADDOPTS": "-p xdist"}
    result = project.launch("sh", "pipeline.sh", env=env).finish()
    assert result.ending == ("teardown-failure", 139)
    assert result.report["counts"]["passed"] == 953
    assert result.finding["retry"] == "reproduced"
