"""The HTML pages of a report and of the history, in real Chromium."""

import json
import shutil

import pytest
from in_process import check_command

#: A name that would run a script or show an image if a page failed to escape it.
MARKUP = "</script></pre><img src=x onerror=alert(1)>\"'{{title}}"
PHONE_WIDTH = 375
NO_NETWORK = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def browser():
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if not executable:
        pytest.skip("needs chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=NO_NETWORK)


def background_colour(page, scheme):
    page.emulate_media(color_scheme=scheme)
    return page.evaluate("getComputedStyle(document.body).backgroundColor")


@pytest.fixture
def visit(browser):
    """Return a function that opens a page on a phone, and checks what every page must hold."""
    page = browser.new_page(viewport={"width": PHONE_WIDTH, "height": 700})
    requests = []
    errors = []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(error))

    def open_page(path):
        page.goto(path.as_uri())
        assert background_colour(page, "light") != background_colour(page, "dark")
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE_WIDTH
        assert requests == [path.as_uri()]
        return page

    yield open_page
    assert errors == []
    assert page.locator("img").count() == 0
    page.close()


def test_the_report(project, visit):
    project.suite(f"""
        @pytest.mark.parametrize("n", [{MARKUP!r}])
        def test_flaky(n):
            threading.Thread(target=forever, daemon=True, name=n).start()
            atexit.register(segfault)
            assert not first_time(), n
    """)
    project.run()
    project.run("--lf")

    page = visit(project.reports / "report.html")
    assert "teardown-failure" in page.inner_text("h1")
    assert MARKUP in page.inner_text("tbody th")
    attempts = page.locator("tbody td").all_inner_texts()
    assert [attempt.split()[1] for attempt in attempts] == ["failed", "passed"]
    assert page.locator(".process .ending").all_inner_texts() == ["✖ SIGSEGV in atexit"] * 2
    assert page.locator(".pins").first.inner_text().split() == ["▲", "✖"]
    assert "Marker advice" in page.inner_text("main")

    first_fold = page.locator("details").first
    was_open = first_fold.evaluate("fold => fold.open")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert first_fold.evaluate("fold => fold.open") != was_open


def failed_job(name, commit):
    return {
        "name": name,
        "conclusion": "failure",
        "head_sha": f"c{commit}",
        "time": commit + 1,
        "html_url": "javascript:alert(1)",
    }


def test_the_history(tmp_path, visit):
    nodeids = [f"t.py::test_{number}[{MARKUP}]" for number in range(1000)]
    tests = [{"nodeid": nodeid, "outcome": "failed"} for nodeid in nodeids]
    records = [{"schema_version": 1, "run_id": "r", "verdict": "test-failure", "tests": tests}]
    for commit in range(50):
        records += [failed_job(MARKUP, commit), failed_job("docs", commit)]
    (tmp_path / "all.json").write_text(json.dumps(records))
    check_command(tmp_path, "history", "ingest", "all.json")
    check_command(tmp_path, "history", "html", "-o", "history.html")

    page = visit(tmp_path / "history.html")
    assert page.inner_text("h1").startswith("2 jobs keep failing")
    assert page.locator(".grid td.bad").count() == 100
    assert page.locator("a").count() == 0
    commits = page.locator(".grid thead span").all_inner_texts()
    assert len(commits) == 50
    assert commits[0] == "c0"
    assert commits[-1] == "c49"

    page.keyboard.press("Tab")  # to the search box
    page.keyboard.type("test_987[")
    assert page.locator("#tests tbody th:visible").all_inner_texts() == [nodeids[987]]
    page.locator("#tests summary:visible").click()
    assert "next: teardown-sentinel diagnose 't.py::test_987[" in page.inner_text("#tests")
