"""Fixtures that open our HTML pages in real Chromium."""

import shutil

import pytest

#: A name that would run a script or show an image if a page failed to escape it.
MARKUP = "</script></pre><img src=x onerror=alert(1)>\"'{{title}}"
PHONE_WIDTH = 375
NO_NETWORK = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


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
