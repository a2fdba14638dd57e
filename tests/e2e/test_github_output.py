"""The annotations and the step summary that a run writes on GitHub Actions."""

import re

import pytest

MAX_ANNOTATIONS = 10
MAX_SUMMARY_BYTES = 2**20


@pytest.fixture
def step_summary(project):
    """Put the project on GitHub Actions, and return the path of its step summary."""
    path = project.scratch / "summary"
    project.env["GITHUB_ACTIONS"] = "true"
    project.env["GITHUB_WORKSPACE"] = str(project.path.parent)
    project.env["GITHUB_STEP_SUMMARY"] = str(path)
    return path


def workflow_commands(result):
    return [line for line in result.out.splitlines() if line.lstrip().startswith("::")]


def test_a_summary_and_annotations_in_which_a_name_is_only_text(project, step_summary):
    project.suite(r"""
        NAME = "100%\n::error::forged ##[error]x <b>@someone [a](http://example.invalid)"
        def test_a(): threading.Thread(target=forever, daemon=True, name=NAME).start()
        def test_b(): atexit.register(segfault)
    """)
    result = project.run()
    error, warning = workflow_commands(result)
    assert error.startswith(
        "::error file=project/test_it.py,line=4,title=teardown-failure%3A crash::SIGSEGV"
    )
    assert "100%25%0A" in warning
    assert "##[" not in result.out

    outside_code_blocks = re.sub(r"(?s)```.*?```", "", step_summary.read_text())
    assert "## teardown-sentinel: teardown-failure" in outside_code_blocks
    assert "<b>" not in outside_code_blocks
    assert "@someone" not in outside_code_blocks
    assert not re.search(r"(?<!\\)\]\(", outside_code_blocks), "it has a link"


def test_it_can_be_turned_off(project, step_summary):
    project.suite("def test_a(): atexit.register(segfault)")
    result = project.run("--sentinel-github=off")
    assert result.report["verdict"] == "teardown-failure"
    assert workflow_commands(result) == []
    assert not step_summary.exists()


def test_githubs_limits_are_kept(project, step_summary):
    leak = "threading.Thread(target=forever, daemon=True).start()"
    project.suite("".join(f"def test_{number}(): {leak}\n" for number in range(15)))
    already_used = MAX_SUMMARY_BYTES - 300
    step_summary.write_text("x" * already_used)
    assert len(workflow_commands(project.run())) == MAX_ANNOTATIONS
    assert already_used < step_summary.stat().st_size <= MAX_SUMMARY_BYTES


def test_run_speaks_once_for_all_attempts(project, step_summary):
    project.suite("""
        def test_a():
            if first_time(): crash_after_python()
    """)
    (command,) = workflow_commands(project.cli("run"))
    assert command.startswith("::warning ")
    headings = re.findall("(?m)^## .*", step_summary.read_text())
    assert headings == ["## teardown-sentinel: flaky"]
