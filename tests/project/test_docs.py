"""What the docs name exists, and what exists is in the docs."""

import re
import shlex
import shutil
from pathlib import Path
from typing import get_args

import pytest
from harness import Project, paste

from pytest_teardown_sentinel.analysis.exits.mechanisms import FIXES
from pytest_teardown_sentinel.cli.main import build_parser, parse
from pytest_teardown_sentinel.model.verdicts import Verdict

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
TEXT = "\n".join(path.read_text() for path in [*PAGES, *sorted(ROOT.glob("examples/ci/*"))])
COMMANDS = re.findall(r"(?m)(?:^ *|- |run: |bin/)teardown-sentinel (\w[^'\n]*)", TEXT)


def parsers(parser):
    yield parser
    for action in parser._actions:
        for child in action.choices.values() if isinstance(action.choices, dict) else ():
            yield from parsers(child)


@pytest.mark.parametrize("command", sorted(set(COMMANDS)))
def test_documented_commands_parse(command):
    assert parse(shlex.split(command, comments=True)).handle


SHOWN = [
    line.partition("  #")[0].strip()
    for block in re.findall(r"(?s)```sh\n(.*?)```", TEXT)
    for line in block.splitlines()
    if line.startswith(("pytest ", "teardown-sentinel "))
]
CI = {"GITLAB_CI": "true", "CI_COMMIT_SHA": "4c87c8e", "CI_COMMIT_REF_NAME": "main"}


@pytest.fixture(scope="module")
def red_project(tmp_path_factory):
    """A checkout after a red run, with all that the manual's commands name."""
    project = Project(tmp_path_factory.mktemp("manual") / "project")
    project.ini("addopts = -p xdist")
    project.write(
        "conftest.py",
        """
        import pytest
        def pytest_addoption(parser): parser.addoption("--password")
        def pytest_runtest_setup(item):
            if item.config.getoption("sentinel_vary"): pytest.skip("so that a search ends soon")
        """,
    )
    project.write("tests/test_cart.py", "def test_total(): assert 1 == 2")
    git = "git -c user.name=a -c user.email=a@example.invalid"
    paste(project, f"git init -q; git add .; {git} commit -qm a; git branch origin/main")
    project.write("test_tags.py", "def test_label(): assert False")
    project.write("job.log", project.run("--junitxml=first.xml", env=CI).out)
    project.cli("history", "ingest", project.reports)
    entry = "test = 'test_tags.py::test_label'\nsignature = 'a'\nowner = 'b'\nreason = 'c'"
    project.write("sentinel-quarantine.toml", f"[[entry]]\n{entry}\nuntil = 2099-01-01\n")
    shutil.copy(project.path / "first.xml", project.path / "retry.xml")
    for name in ("downloaded-artifact", "shard-1", "shard-2"):
        shutil.copytree(project.reports, project.path / name)
    project.end_processes()
    return project.path


@pytest.mark.parametrize("command", sorted(set(SHOWN)))
def test_the_manuals_commands_run(project, red_project, command):
    shutil.copytree(red_project, project.path, dirs_exist_ok=True)
    project.env["PYTEST_XDIST_AUTO_NUM_WORKERS"] = "1"
    result = paste(project, command)
    assert result.status in (0, 1, 139)
    assert not re.search("Traceback|error: |warning: ", result.err)


def test_the_manuals_python_runs(project, red_project):
    (code,) = re.findall(r"(?s)```python\n(from pytest_teardown_sentinel import .*?)```", TEXT)
    assert project.python("-c", code, cwd=red_project).status == 0


def test_the_manuals_quarantine_file_is_valid(project):
    project.write("sentinel-quarantine.toml", re.search(r"(?s)```toml\n(\[\[.*?)```", TEXT)[1])
    assert "@shop/catalogue" in project.cli("quarantine", "list").out


def test_every_command_has_an_example_that_parses_and_documented_options():
    for parser in parsers(build_parser()):
        example = parser.epilog.splitlines()[-1].split()
        assert parse(example[1:]).handle
        options = (action.option_strings for action in parser._actions if action.option_strings)
        assert [names for names in options if not any(name in TEXT for name in names)] == []


def test_the_plugins_options(project):
    shown = project.run("--help").out
    offered = set(re.findall(r"(?m)^  (--sentinel-[\w-]+)", shown))
    assert offered == set(re.findall(r"--sentinel-[\w-]+", TEXT))
    assert offered == set(re.findall(r"--sentinel-[\w-]+", (ROOT / "docs/options.md").read_text()))
    assert all(f"  {option[2:].replace('-', '_')} (" in shown for option in offered)


def test_verdicts_and_mechanisms():
    assert [name for name in (*get_args(Verdict), *FIXES) if f"`{name}`" not in TEXT] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_within_the_project(page):
    for file, anchor in re.findall(r"\]\((?!https://)([^)#]+)#?([^)]*)\)", page.read_text()):
        assert (page.parent / file).exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", (page.parent / file).read_text())
            assert anchor in [
                re.sub(r"[^\w-]", "", one.lower().replace(" ", "-")) for one in headings
            ]


def test_the_readmes_output_is_the_examples(project):
    shown = re.search(r"(?s)```text\n.*?(=+ teardown-sentinel.*?)```", PAGES[0].read_text())[1]
    for path in (ROOT / "examples/exit_crash").glob("*.py"):
        project.write(path.name, path.read_text())
    said = project.run("-q", "--sentinel-native-stacks=off").said
    for steady in (r"No test failed.*", r"suspect: \S+ at \S+", r"next: .*"):
        assert " ".join(re.search(steady, shown)[0].split()) in said
