"""The examples, and the package as users install it."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from harness import paste

ROOT = Path(__file__).resolve().parents[2]


def copy_example(project, name):
    ignored = shutil.ignore_patterns("sentinel-reports", ".*", "__pycache__")
    shutil.copytree(ROOT / "examples" / name, project.path, dirs_exist_ok=True, ignore=ignored)


def test_the_exit_crash_example(project):
    copy_example(project, "exit_crash")
    result = project.run()
    assert result.report["verdict"] == "teardown-failure"
    assert "3 passed" in result.out


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy(project, tmp_path, source):
    checkout, environment = tmp_path / "checkout", tmp_path / "env"
    shutil.copytree(ROOT / "pytest_teardown_sentinel", checkout / "pytest_teardown_sentinel")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, checkout)
    if source == "wheel":
        subprocess.run(
            [sys.executable, "-m", "hatchling", "build", "-twheel"], cwd=checkout, check=True
        )
        (target,) = checkout.glob("dist/*.whl")
    else:
        identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
        for command in (("init",), ("add", "."), (*identity, "commit", "-mall")):
            subprocess.run(["git", *command], cwd=checkout, check=True)
        target = f"git+{checkout.as_uri()}"
    venv.create(environment, symlinks=True)
    (packages,) = environment.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    python = environment / "bin/python"
    offline = ("--no-deps", "--no-build-isolation", "--no-index", "--ignore-installed")
    subprocess.run([python, "-m", "pip", "install", *offline, target], cwd=tmp_path, check=True)

    copy_example(project, "exit_crash")
    project.conftest(f"""
        import pytest_teardown_sentinel
        assert pytest_teardown_sentinel.__file__.startswith({str(packages)!r})
    """)
    result = project.launch(python, "-m", "pytest", "-p", "teardown_sentinel").finish()
    assert result.report["verdict"] == "teardown-failure"
    shown = project.launch(environment / "bin/teardown-sentinel", "report").finish()
    assert "SIGSEGV" in shown.out


def test_the_founding_case(project):
    copy_example(project, "founding_case")
    path = f"{Path(sys.executable).parent}:{project.env['PATH']}"
    env = {"CRASH_RATE": "1", "PATH": path, "PYTEST_ADDOPTS": "-p xdist"}
    result = project.launch("sh", "pipeline.sh", env=env).finish()
    assert result.ending == ("teardown-failure", 139)
    assert (result.report["counts"]["passed"], result.finding["retry"]) == (953, "reproduced")


def test_the_history_example(project):
    result = project.python(ROOT / "examples/history/demo.py")
    assert result.status == 0
    for answer in ("flaky: ", "Started failing", "broken-trunk", "teardown-failure"):
        assert answer in result.out


def test_the_quarantine_example(project):
    result = paste(project, f"sh {ROOT}/examples/quarantine/whole_way.sh")
    assert result.status == 0
    for answer in ("flaky: ", "teardown-sentinel: quarantined", "hash-seed:", "0 of ", "Removed"):
        assert answer in result.out
