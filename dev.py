"""Runs the examples, the tests or the linters in .venv, which it sets up first.

python3 dev.py demo
python3 dev.py history
python3 dev.py test [PYTEST_ARGS]
python3 dev.py lint
python3 dev.py windows [PYTEST_ARGS]
"""

import hashlib
import json
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def python(*args, cwd=ROOT):
    return subprocess.call([str(PYTHON), *args], cwd=cwd)


def install(extra):
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()
    receipt = VENV / f"installed-{extra}"
    if receipt.exists() and receipt.read_text() == wanted:
        return
    print(f"Installing .[{extra}] into {VENV.name} ...", flush=True)
    if not PYTHON.exists():
        venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
    if python("-m", "pip", "install", "--quiet", "--editable", f".[{extra}]"):
        sys.exit("The installation failed; pip's message is above.")
    receipt.write_text(wanted)


def demo():
    install("native")
    example = ROOT / "examples/exit_crash"
    print("$ pytest -q -p teardown_sentinel", flush=True)
    status = python("-m", "pytest", "-q", "-p", "teardown_sentinel", cwd=example)
    report = json.loads((example / "sentinel-reports/report.json").read_text())
    return 0 if status != 0 and report["verdict"] == "teardown-failure" else 1


def history():
    install("native")
    return python("examples/history/demo.py", "sentinel-reports/history-example")


def test(*args):
    install("test")
    workers = min((os.cpu_count() or 1) + 1, 8)
    return python("-m", "pytest", f"-n{workers}", "--dist=worksteal", *args)


def lint():
    install("test")  # mypy reads the optional dependencies' types
    install("lint")
    checks = [("ruff", "check", "."), ("ruff", "format", "--check", ".")]
    checks += [("mypy", f"--platform={system}") for system in ("linux", "darwin", "win32")]
    return max(python("-m", *check) for check in checks)


def windows(*args):
    return subprocess.call(["bash", str(ROOT / ".ci/wine.sh"), *args])


if __name__ == "__main__":
    commands = {"demo": demo, "history": history, "test": test, "lint": lint, "windows": windows}
    if len(sys.argv) < 2 or sys.argv[1] not in commands:
        sys.exit(__doc__)
    sys.exit(commands[sys.argv[1]](*sys.argv[2:]))
