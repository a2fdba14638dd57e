"""What the docs name exists, what exists is in the docs, and the manual's examples work."""

import argparse
import re
import shlex
from pathlib import Path
from typing import get_args

import pytest
from in_process import check_command
from manual import first_missing, outputs_of, sessions_of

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
        set(re.findall(r"(?m)(?:^|\$ |- |run: |bin/)teardown-sentinel (\w[^'|>\n]*)", MANUAL))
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
    for file, anchor in re.findall(r"\]\((?!https://)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            assert anchor in anchors_of(target)


# The examples

SESSIONS = [session for page in PAGES for session in sessions_of(page)]


@pytest.mark.slow
@pytest.mark.parametrize("session", SESSIONS, ids=lambda session: session.name)
def test_the_manuals_commands_print_what_it_shows(project, session):
    for step, output in zip(session.steps, outputs_of(session, project), strict=True):
        assert first_missing(step.shown, output) is None, step.command
        assert "teardown-sentinel: error" not in output


@pytest.mark.parametrize(
    ("shown", "missing"),
    [("a\n...\nc in 9.1s", None), ("c\n...\na", "\na"), ("a\nc", "a\nc")],
)
def test_shown_output_must_be_whole_and_in_order(shown, missing):
    assert first_missing(shown, "a\nb\nc in 0.2s") == missing


def test_the_manuals_python_runs(project):
    project.suite("def test_a(): os._exit(3)")
    project.run()
    blocks = code_blocks("python")
    (code,) = [
        block for block in blocks if block.startswith("from pytest_teardown_sentinel import")
    ]
    assert project.python("-c", code).out.startswith("aborted early-exit")


def test_the_manuals_quarantine_file_is_valid(tmp_path):
    entries = next(block for block in code_blocks("toml") if block.startswith("[["))
    (tmp_path / "sentinel-quarantine.toml").write_text(entries)
    assert "@shop/catalogue" in check_command(tmp_path, "quarantine", "list").out
