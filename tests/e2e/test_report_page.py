"""report.html of real runs, in real Chromium."""

import pytest
from browser import MARKUP

pytestmark = pytest.mark.slow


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
