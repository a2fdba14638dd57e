"""What the docs name exists, what exists is in the docs, and the manual's examples work."""

import argparse
import re
import shlex
import shutil
import sys
from pathlib import Path
from typing import get_args

import pytest
from checkouts import commit_all, git
from harness import Project
from in_process import check_command
from searches import finish_search

from pytest_teardown_sentinel.analysis.exits.mechanisms import FIXES
from pytest_teardown_sentinel.cli.main import build_parser, parse
from pytest_teardown_sentinel.model.verdicts import Verdict

ROOT = Path(__file__).resolve().parents[2]
README = ROOT / "README.md"
PAGES = [README, ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
CI_EXAMPLES = sorted(ROOT.glob("examples/ci/*"))
MANUAL = "\n".join(path.read_text() for path in [*PAGES, *CI_EXAMPLES])


def code_blocks(language, text=MANUAL):
    return re.findall(rf"(?s)```{language}\n(.*?)```", text)


# The names in the docs


def mentioned_arguments():
    """Return the arguments of each `teardown-sentinel` that begins a line or a step of a CI job."""
    return sorted(
        set(re.findall(r"(?m)(?:^ *|- |run: |bin/)teardown-sentinel (\w[^'\n]*)", MANUAL))
    )


@pytest.mark.parametrize("arguments", mentioned_arguments())
def test_documented_commands_parse(arguments):
    assert parse(shlex.split(arguments, comments=True)).handle


def with_subcommands(parser):
    """Yield a parser, and those of all the commands below it."""
    yield parser
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for subparser in action.choices.values():
                yield from with_subcommands(subparser)


each_parser = pytest.mark.parametrize(
    "parser", list(with_subcommands(build_parser())), ids=lambda parser: parser.prog
)


@each_parser
def test_a_commands_help_ends_with_an_example_that_parses(parser):
    _program, *arguments = parser.epilog.splitlines()[-1].split()
    assert parse(arguments).handle


@each_parser
def test_a_commands_options_are_documented(parser):
    for action in parser._actions:
        spellings = action.option_strings
        if spellings:
            assert any(spelling in MANUAL for spelling in spellings), f"{spellings} is missing"


def plugin_options_in(text):
    return set(re.findall(r"--sentinel-[\w-]+", text))


def test_the_plugins_options_are_documented_and_each_has_an_ini_key(project):
    help_text = project.run("--help").out
    offered = set(re.findall(r"(?m)^  (--sentinel-[\w-]+)", help_text))
    assert offered == plugin_options_in(MANUAL)
    assert offered == plugin_options_in((ROOT / "docs/options.md").read_text())
    for option in offered:
        ini_key = option.removeprefix("--").replace("-", "_")
        assert f"  {ini_key} (" in help_text


def test_verdicts_and_mechanisms_are_documented():
    names = [*get_args(Verdict), *FIXES]
    assert [name for name in names if f"`{name}`" not in MANUAL] == []


def anchors_of(page):
    """Return the anchors that GitHub gives to a page's headings."""
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return [re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_within_the_project(page):
    for file, anchor in re.findall(r"\]\((?!https://)([^)#]+)#?([^)]*)\)", page.read_text()):
        target = page.parent / file
        assert target.exists()
        if anchor:
            assert anchor in anchors_of(target)


# The examples

#: The commit that the manual's commands name.
CI = {"GITLAB_CI": "true", "CI_COMMIT_SHA": "4c87c8e", "CI_COMMIT_REF_NAME": "main"}
#: It covers that test's failure, so `run --investigate` has only the other one to explain.
ENTRY = """\
[[entry]]
test = "test_tags.py::test_label"
signature = "AssertionError <any>"
owner = "@shop"
until = 2099-01-01
reason = "known"
"""
POLLUTER = "SALES = []\ndef test_sale(): SALES.append(1)\n"


@pytest.fixture(scope="module")
def red_checkout(tmp_path_factory):
    """Return a checkout after a red run, with every file and test that the manual's commands name.

    Two tests fail, each after another of its file. A search finds that in few trials, and with
    `--dist loadfile` it does not depend on which worker runs which file.
    """
    project = Project(tmp_path_factory.mktemp("manual") / "project")
    project.ini("addopts = -p xdist --dist loadfile")
    project.write("conftest.py", "def pytest_addoption(parser): parser.addoption('--password')")
    project.suite(POLLUTER + "def test_total(): assert not SALES", "tests/test_cart.py")
    commit_all(project)
    git(project, "branch", "origin/main")
    project.suite(POLLUTER + "def test_label(): assert not SALES", "test_tags.py")

    red_run = project.run("--junitxml=first.xml", env=CI)
    project.end_processes()
    check_command(project.path, "history", "ingest", project.reports)
    project.write("job.log", red_run.out)
    project.write("sentinel-quarantine.toml", ENTRY)
    shutil.copy(project.path / "first.xml", project.path / "retry.xml")
    for name in ("downloaded-artifact", "shard-1", "shard-2"):
        shutil.copytree(project.reports, project.path / name)
    return project.path


#: How each command of the manual must end in `red_checkout`: its status, and something that it
#: says. A command takes the last entry whose words it contains.
ENDINGS = {
    "pytest -p": (1, "teardown-sentinel: test-failure"),
    "--lf": (0, "Order was not checked"),
    "teardown-sentinel run": (0, "Merged JUnit"),
    "--investigate": (1, "tests/test_cart.py::test_sale"),
    "bisect": (1, "No answer: the budget ran out"),
    "diagnose": (0, "::test_sale."),
    "stress --changed": (0, "test_tags.py::test_label: 0 of 2 runs failed"),
    "--shuffle": (1, "::test_sale."),
    "--was 30%": (1, "test_tags.py::test_label: 9 of 9 runs failed"),
    "explain": (0, "captured: tests/test_cart.py::test_total"),
    "history alerts": (0, "No job keeps failing"),
    "history flaky": (0, "newly failing on main"),
    "history html": (0, "Wrote history.html"),
    "history ingest": (0, "Added 0 runs"),
    "history prune": (0, "Deleted 0 runs"),
    "history show": (0, "next: teardown-sentinel diagnose tests/test_cart.py::test_total"),
    "history triage": (0, "1 job failed on 4c87c8e"),
    "quarantine add": (0, "Entered in sentinel-quarantine.toml: 1 entry"),
    "quarantine remove": (0, "Removed from sentinel-quarantine.toml: 1 entry"),
    "reconcile": (1, "Failed (2)"),
    "--exit-code 139": (139, "SIGSEGV ended the process"),
}
#: What is replaced in a command before it is run. Time limits are raised, so that a busy machine
#: changes no answer. Repeats and victims are cut, since tests/e2e has whole searches.
REPLACEMENTS = {
    r"(--budget|--investigate) \d+": r"\1 3600",
    r"--runs \d+": "--runs 2",
    r"(diagnose|--shuffle)(?= --|$)": r"\1 tests/test_cart.py",
    r"teardown-sentinel bisect": "teardown-sentinel bisect --max-runs 2",
    r"teardown-sentinel run(?! --investigate)": "teardown-sentinel run --replay-budget 0",
}
SEARCHES = ("diagnose", "stress", "--investigate")


def shell_examples():
    """Return a test parameter for each of our commands in the manual's shell blocks."""
    commands = set()
    for line in "".join(code_blocks("sh")).splitlines():
        if line.startswith(("pytest ", "teardown-sentinel ")):
            commands.add(line.partition("  #")[0].strip())
    parameters = []
    for command in sorted(commands):
        is_search = any(word in SEARCHES for word in command.split())
        marks = [pytest.mark.slow] if is_search else []
        parameters.append(pytest.param(command, marks=marks, id=command))
    return parameters


@pytest.mark.parametrize("command", shell_examples())
def test_the_manuals_commands_run(project, red_checkout, command):
    endings = [ending for words, ending in ENDINGS.items() if words in command]
    assert endings, "say in ENDINGS how this command must end"
    status, text = endings[-1]
    shutil.copytree(red_checkout, project.path, dirs_exist_ok=True)
    project.env["PYTEST_XDIST_AUTO_NUM_WORKERS"] = "1"
    project.env["PATH"] = f"{Path(sys.executable).parent}:{project.env['PATH']}"
    for pattern, replacement in REPLACEMENTS.items():
        command = re.sub(pattern, replacement, command)

    result = finish_search(project.launch("sh", "-c", command))
    assert result.status == status
    assert text in result.said
    assert not re.search("Traceback|error: |warning: ", result.err)


def test_the_manuals_python_runs(project, red_checkout):
    blocks = code_blocks("python")
    (code,) = [
        block for block in blocks if block.startswith("from pytest_teardown_sentinel import")
    ]
    assert project.python("-c", code, cwd=red_checkout).status == 0


def test_the_manuals_quarantine_file_is_valid(tmp_path):
    entries = next(block for block in code_blocks("toml") if block.startswith("[["))
    (tmp_path / "sentinel-quarantine.toml").write_text(entries)
    assert "@shop/catalogue" in check_command(tmp_path, "quarantine", "list").out


def test_the_readme_shows_what_its_example_prints(project):
    shown = re.search(r"(?s)```text\n.*?(=+ teardown-sentinel.*?)```", README.read_text())[1]
    for path in (ROOT / "examples/exit_crash").glob("*.py"):
        project.write(path.name, path.read_text())
    said = project.run("-q", "--sentinel-native-stacks=off").said
    # The other lines hold times and stacks, which vary.
    for pattern in (r"No test failed.*", r"suspect: \S+ at \S+", r"next: .*"):
        line = re.search(pattern, shown)[0]
        assert " ".join(line.split()) in said
