"""report.html of real runs, in real Chromium."""

import shutil
import signal

import pytest
from browser import MARKUP, PHONE_WIDTH
from harness import NO_NATIVE_STACKS, ONE_WORKER, RERUNS, paste

from pytest_teardown_sentinel.model.report import Attempt, Case, Execution, Report
from pytest_teardown_sentinel.render.html import report_page

pytestmark = pytest.mark.slow

JOB = {"GITHUB_ACTIONS": "true", "GITHUB_RUN_ID": "7"}
RAW_IDS = "disable_test_id_escaping_and_forfeit_all_rights_to_community_support = true"


def copied(box):
    """Press the "Copy" button in an element, and return what is then on the clipboard."""
    box.page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    box.get_by_role("button", name="Copy").first.click()
    box.get_by_role("button", name="Copied").wait_for()
    return box.page.evaluate("navigator.clipboard.readText()")


def row_of(page, name):
    return page.locator("tbody tr", has=page.locator("th", has_text=name))


def shown_names(page):
    return page.locator("tbody th").all_text_contents()


@pytest.mark.essential
def test_the_report(project, visit):
    project.suite(f"""
        @pytest.mark.parametrize("n", [{MARKUP!r}])
        def test_flaky(n):
            threading.Thread(target=forever, daemon=True, name=n).start()
            atexit.register(segfault)
            assert not first_time(), n
    """)
    project.run(NO_NATIVE_STACKS)
    project.run(NO_NATIVE_STACKS, "--lf")

    page = visit(project.reports / "report.html")
    assert "teardown-failure" in page.inner_text("h1")
    assert MARKUP in page.inner_text("tbody th")
    first, second = page.locator(".goes div").all_inner_texts()
    assert first == "1. first run: ✖ failed"
    assert second.endswith("(--lf): ✔ passed")
    assert page.locator(".process .ending").all_inner_texts() == ["✖ SIGSEGV in atexit"] * 2
    assert page.locator(".pins").first.inner_text().split() == ["▲", "✖"]
    assert "Marker advice" in page.inner_text("main")


def test_rows_attempts_and_commands_after_a_download(project, visit, tmp_path):
    project.ini(RAW_IDS)
    project.suite(r"""
        DIRT = []
        def test_polluter(): DIRT.append(1)
        def test_victim(): assert not DIRT
        def test_flaky(): assert not first_time()
        @pytest.mark.parametrize("n", [1], ids=["it's  \"$HOME\"\t\n\r\x1b[0m"])
        def test_odd(n): assert False
        def test_known(): raise KeyError
    """)
    project.run("-k", "known")
    entry = ("--owner=@shop", "--reason=Races.", "--until=2999-01-01")
    project.cli("quarantine", "add", "test_it.py::test_known", *entry)
    project.cli("run", "--", *ONE_WORKER)
    download = shutil.move(project.reports, tmp_path / "download")

    page = visit(download / "report.html")
    results = page.locator("tbody .badge").all_inner_texts()
    assert results == ["✖ order-dependent", "✖ failed", "▲ flaky", "▲ quarantined"]
    assert "It fails after test_it.py::test_polluter" in row_of(page, "test_victim").inner_text()
    assert "diagnose has not been run" in row_of(page, "test_odd").inner_text()
    assert "@shop, until 2999-01-01" in row_of(page, "test_known").inner_text()
    assert page.locator(".attempt h3").all_inner_texts()[:3] == [
        "Attempt 1, first run: test-failure",
        "Attempt 2, retry alone: test-failure",
        "Attempt 3, replay: test-failure",
    ]

    first_run, retry, replay = (copied(page.locator(".attempt").nth(n)) for n in range(3))
    assert first_run == "python -m pytest -p teardown_sentinel -p xdist -n1"
    assert "put it there as sentinel-reports/" in page.locator(".where").first.inner_text()
    shutil.copytree(download, project.reports)
    alone = paste(project, retry).out
    assert "1 failed, 2 passed" in alone
    assert "workers" not in alone
    in_order = paste(project, replay).out
    assert "FAILED test_it.py::test_victim" in in_order
    assert "1 worker" in in_order

    row_of(page, "test_odd").locator("summary").click()
    words = paste(project, "printf '%s|' " + copied(row_of(page, "test_odd"))).out.split("|")
    assert words[:2] == ["teardown-sentinel", "diagnose"]
    assert (project.path / words[2].removeprefix("--reports=") / "report.json").exists()
    assert words[3] == 'test_it.py::test_odd[it\'s  "$HOME"\t\n\r\x1b[0m]'


def test_a_retry_that_hung_and_a_rerun_plugin(project, visit):
    project.suite("""
        GOES = []
        def test_rerun():
            GOES.append(1)
            assert len(GOES) > 1
        def test_hangs():
            arrived()
            forever()
    """)
    args = (*RERUNS, "1", NO_NATIVE_STACKS)
    project.run_into_limit("--sentinel-test-timeout", *args)
    project.run_into_limit("--sentinel-test-timeout", *args, "--lf")

    page = visit(project.reports / "report.html")
    endings = page.locator(".process .ending").all_inner_texts()
    assert [ending.split()[1] for ending in (endings[0], endings[-1])] == ["hung", "hung"]
    assert "✖ failed, then ✔ passed" in row_of(page, "test_rerun").inner_text()


def test_later_invocations_take_nothing_away(project, visit):
    leak = "threading.Thread(target=forever, daemon=True).start()"
    project.suite(f"def test_bad(): assert False\ndef test_leak(): {leak}", "test_unit.py")
    project.suite(f"def test_leak(): {leak}", "test_api.py")
    project.suite("def test_a(): os.killpg(0, signal.SIGKILL)", "test_killed.py")
    project.launch("git", "init", "-q").finish()
    project.cli("run", "--retries=0", "--", "test_unit.py", env=JOB)
    assert project.run("test_api.py", env=JOB).ending == ("passed", 0)
    killed = project.run("test_killed.py", env=JOB)
    assert killed.ending == ("incomplete", -signal.SIGKILL)

    page = visit(project.reports / "report.html")
    assert page.title().startswith("incomplete")
    assert page.locator("h1").all_inner_texts() == ["✖ incomplete", "✖ test-failure", "✔ passed"]
    assert shown_names(page) == ["test_unit.py::test_bad"]
    advice = page.locator("section", has=page.locator(".patch")).first
    assert copied(advice) == "@pytest.mark.threadleak(enabled=False)"
    assert "+@pytest.mark.threadleak" in advice.locator(".patch").inner_text()
    assert paste(project, copied(advice.locator("article").last) + " --check").status == 0

    assert paste(project, "git apply sentinel-reports/markers.patch").status == 0
    for name in ("test_unit.py", "test_api.py"):
        assert "threadleak" in (project.path / name).read_text()


@pytest.fixture(scope="module")
def page_of_many(tmp_path_factory):
    """Return the path of a page with 2,000 failures, whose last ones have awkward names."""
    names = [f"t.py::test_a[{number}]" for number in range(1995)]
    names += ["t.py::test_a", "t.py::b[x\ty\nz  ']", f"t.py::c[{MARKUP}]", "t.py::" + "d" * 900]
    names.append("t.py::" + "e" * 1982 + "...#0123abcd")
    failure = Execution("failed", message="m" * 900, text=("wide " * 80 + "\n") * 20)
    tests = [Case(name, "failed", attempts=[failure]) for name in names]
    tests[0].outcome = "flaky"
    report = Report(
        run_id="r", verdict="test-failure", attempts=[Attempt("test-failure")], tests=tests
    )
    path = tmp_path_factory.mktemp("many") / "report.html"
    path.write_text(report_page.render_all([("", report)]), "utf-8")
    return path


def test_any_failure_is_found_by_its_whole_name(page_of_many, visit):
    page = visit(page_of_many)
    assert page.inner_text("[role=status]") == "2,000 tests; the first 200 are shown"
    page.click(".show-more")
    assert len(shown_names(page)) == 400

    for typed, name in {
        "t.py::test_a[1994]": "t.py::test_a[1994]",
        "t.py::b[x\ty z  ']": "t.py::b[x\ty\nz  ']",
        r"t.py::b[x\ty\nz  ']": "t.py::b[x\ty\nz  ']",
        f"t.py::c[{MARKUP}]": f"t.py::c[{MARKUP}]",
        "t.py::" + "e" * 3000: "t.py::" + "e" * 1982 + "...#0123abcd",
    }.items():
        page.fill("input", typed)
        assert shown_names(page) == [name]
    page.fill("input", "t.py::test_a")
    assert shown_names(page)[0] == "t.py::test_a"
    page.select_option("select", "flaky")
    assert shown_names(page) == ["t.py::test_a[0]"]
    assert page.inner_text("[role=status]") == "1 of 2,000 tests"


def test_an_open_failure_leaves_the_table_on_the_screen(page_of_many, visit):
    page = visit(page_of_many)
    page.fill("input", "t.py::ddd")
    page.locator("tbody summary").press("Enter")
    assert "wide wide" in page.inner_text(".panel")
    assert page.locator(".panel").bounding_box()["height"] < page.viewport_size["height"] * 0.6
    row = page.locator("tbody tr").bounding_box()
    assert row["x"] + row["width"] <= PHONE_WIDTH


def test_without_scripts_every_failure_is_named(page_of_many, browser):
    with browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        page.goto(page_of_many.as_uri())
        assert len(shown_names(page)) == 200
        assert len(page.inner_text(".rest").splitlines()) == 1800
        assert page.locator("input:visible, button:visible").count() == 0


def test_the_filter_points_to_matches_in_other_invocations(tmp_path, visit):
    def invocation(*names):
        tests = [Case(name, "failed", attempts=[Execution("failed")]) for name in names]
        return "", Report(run_id="r", verdict="test-failure", tests=tests)

    path = tmp_path / "report.html"
    invocations = [invocation("t.py::a"), invocation("t.py::b", "t.py::c"), invocation("t.py::d")]
    path.write_text(report_page.render_all(invocations), "utf-8")
    page = visit(path)
    first, second, _ = page.locator(".cases").all()

    first.locator("input").fill("t.py::c")
    assert first.get_by_role("link").all_inner_texts() == ["1 match in invocation 2 (test-failure)"]
    first.get_by_role("link").click()
    assert shown_names(second) == ["t.py::c"]
    assert page.url.endswith("#" + second.get_attribute("id"))
    first.locator("input").fill("")
    assert first.get_by_role("link").count() == 0
