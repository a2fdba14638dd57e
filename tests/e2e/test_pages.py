"""Both pages, in real Chromium, and the GitHub Actions output."""

import json
import re
import shutil

import pytest

from pytest_teardown_sentinel.cli.main import main

HOSTILE = "</script></pre><img src=x onerror=alert(1)>\"'{{title}}"


@pytest.fixture(scope="module")
def browser():
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if not executable:
        pytest.skip("needs chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
        yield playwright.chromium.launch(executable_path=executable, args=quiet)


@pytest.fixture
def visit(browser):
    """Opens a page at phone width, and checks what every page must hold."""
    page = browser.new_page(viewport={"width": 375, "height": 700})
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(error))

    def open_page(path):
        page.goto(path.as_uri())
        backgrounds = set()
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert len(backgrounds) == 2
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        assert requests == [path.as_uri()]
        return page

    yield open_page
    assert (errors, page.locator("img").count()) == ([], 0)
    page.close()


def test_the_report(project, visit):
    project.suite(f"""
        @pytest.mark.parametrize("n", [{HOSTILE!r}])
        def test_flaky(n):
            threading.Thread(target=forever, daemon=True, name=n).start()
            atexit.register(segfault)
            assert not first_time(), n
    """)
    project.run()
    project.run("--lf")
    page = visit(project.reports / "report.html")
    assert "teardown-failure" in page.inner_text("h1")
    assert HOSTILE in page.inner_text("tbody th")
    assert [cell.split()[1] for cell in page.locator("tbody td").all_inner_texts()] == [
        "failed",
        "passed",
    ]
    assert page.locator(".process .ending").all_inner_texts() == ["✖ SIGSEGV in atexit"] * 2
    assert page.locator(".pins").first.inner_text().split() == ["▲", "✖"]
    assert "Marker advice" in page.inner_text("main")
    first = page.locator("details").first
    was_open = first.evaluate("fold => fold.open")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert first.evaluate("fold => fold.open") != was_open


def test_the_history(tmp_path, visit):
    failed = [{"nodeid": f"t.py::test_{n}[{HOSTILE}]", "outcome": "failed"} for n in range(1000)]
    records = [{"schema_version": 1, "run_id": "r", "verdict": "test-failure", "tests": failed}]
    records += [
        {
            "name": name,
            "conclusion": "failure",
            "head_sha": f"c{n}",
            "time": n + 1,
            "html_url": "javascript:alert(1)",
        }
        for n in range(50)
        for name in (HOSTILE, "docs")
    ]
    (tmp_path / "all.json").write_text(json.dumps(records))
    database = ("--db", str(tmp_path / "history.db"))
    assert main(["history", "ingest", str(tmp_path / "all.json"), *database]) == 0
    assert main(["history", "html", "-o", str(tmp_path / "history.html"), *database]) == 0
    page = visit(tmp_path / "history.html")
    assert page.inner_text("h1").startswith("2 jobs keep failing")
    assert (page.locator(".grid td.bad").count(), page.locator("a").count()) == (100, 0)
    page.keyboard.press("Tab")
    page.keyboard.type("test_987[")
    assert page.locator("#tests tbody th:visible").all_inner_texts() == [failed[987]["nodeid"]]
    page.locator("#tests summary:visible").click()
    assert "next: teardown-sentinel diagnose 't.py::test_987[" in page.inner_text("#tests")
    assert page.locator(".grid thead span").all_inner_texts()[::49] == ["c0", "c49"]


def on_github(project):
    summary = project.scratch / "summary"
    variables = {"GITHUB_WORKSPACE": project.path.parent, "GITHUB_STEP_SUMMARY": summary}
    return summary, {"GITHUB_ACTIONS": "true", **{k: str(v) for k, v in variables.items()}}


def commands(result):
    return [line for line in result.out.splitlines() if line.lstrip().startswith("::")]


def test_github_gets_a_summary_and_an_annotation(project):
    project.suite(r"""
        NAME = "100%\n::error::forged ##[error]x <b>@someone [a](http://example.invalid)"
        def test_a(): threading.Thread(target=forever, daemon=True, name=NAME).start()
        def test_b(): atexit.register(segfault)
    """)
    summary, env = on_github(project)
    result = project.run(env=env)
    error, warning = commands(result)
    assert error.startswith(
        "::error file=project/test_it.py,line=4,title=teardown-failure%3A crash::SIGSEGV"
    )
    assert "100%25%0A" in warning
    assert "##[" not in result.out
    prose = re.sub(r"(?s)```.*?```", "", summary.read_text())
    assert "## teardown-sentinel: teardown-failure" in prose
    assert not re.search(r"<b>|@someone|(?<!\\)\]\(", prose)

    summary.unlink()
    assert commands(project.run("--sentinel-github=off", env=env)) == []
    assert not summary.exists()


def test_githubs_limits(project):
    leak = "threading.Thread(target=forever, daemon=True).start()"
    project.suite("".join(f"def test_{n}(): {leak}\n" for n in range(15)))
    summary, env = on_github(project)
    summary.write_text("x" * (2**20 - 300))
    assert len(commands(project.run(env=env))) == 10
    assert 2**20 - 300 < summary.stat().st_size <= 2**20


def test_run_speaks_once_for_all_attempts(project):
    project.suite("def test_a(): first_time() and crash_after_python()")
    summary, env = on_github(project)
    assert [line.split()[0] for line in commands(project.cli("run", env=env))] == ["::warning"]
    assert re.findall("(?m)^## .*", summary.read_text()) == ["## teardown-sentinel: flaky"]
