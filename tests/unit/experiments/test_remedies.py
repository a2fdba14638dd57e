"""The patches that `diagnose --fix` would try, as text."""

import textwrap

import pytest

from pytest_teardown_sentinel.experiments.diagnose.fixing.modules import SourceModule
from pytest_teardown_sentinel.experiments.diagnose.fixing.remedies import Remedies
from pytest_teardown_sentinel.experiments.diagnose.study import FoundState, Proof
from pytest_teardown_sentinel.model.command import TrialSpec
from pytest_teardown_sentinel.model.state import FixtureSite, StateItem, StateOrigin

RATE = StateItem(
    kind="attribute",
    path=["shop.tax"],
    key="RATE",
    name="RATE",
    old="20",
    new="0",
    module="shop.tax",
)


def remedies(
    folder, source, item=RATE, *, cause="order", line=0, first="test_a", second="test_b", **origin
):
    """Return what test_it.py would be after each remedy, where `first` changes the item."""
    if isinstance(source, str):
        source = textwrap.dedent(source).lstrip().encode()
    (folder / "test_it.py").write_bytes(source)
    module = SourceModule(folder, "test_it.py")
    changer = f"test_it.py::{first}"
    place = StateOrigin(address=[], test=changer, lines=[f"test_it.py:{line}"], **origin)
    proof = Proof(cause, TrialSpec(()), "", "", changer, found_state=[FoundState(item, place)])
    found = Remedies(f"test_it.py::{second}", proof, lambda name: module)
    edited = [remedy.module.edited(remedy.edits) for remedy in found]
    for content in edited:
        compile(content, "test_it.py", "exec")
    return [content.decode("latin-1") for content in edited]


@pytest.mark.parametrize(
    ("statement", "expression"),
    [
        ("import shop.tax", "shop.tax.RATE"),
        ("from shop import tax", "tax.RATE"),
        ("import shop.tax as vat", "vat.RATE"),
        ("import shop.taxi", "shop.tax.RATE"),
    ],
)
def test_state_is_called_what_the_file_calls_it(tmp_path, statement, expression):
    restored = remedies(tmp_path, f"{statement}\ndef test_a(): pass\ndef test_b(): pass\n")[0]
    assert f"    saved = {expression}\n" in restored
    assert restored.count("import ") == (3 if "taxi" in statement else 2)


def test_a_file_keeps_its_encoding_line_ends_and_tabs(tmp_path):
    source = b"# coding: latin-1\r\n# caf\xe9\r\ndef test_a():\r\n\tpass\r\ndef test_b():\r\n\tpass"
    for edited in remedies(tmp_path, source):
        assert edited.startswith("# coding: latin-1\r\n# caf\xe9\r\n")
        assert edited.count("\n") == edited.count("\r\n")
        assert "    " not in edited


def test_no_remedy_removes_or_changes_a_line_of_a_test(tmp_path):
    source = (
        "import os\n\n\n# Cheap.\n@mark\ndef test_a():\n    x = 1\ndef test_b():\n    assert x\n"
    )
    for cause in ("order", "needs-earlier-test"):
        edited = remedies(tmp_path, source, cause=cause, line=7)
        assert edited
        for text in edited:
            remaining = iter(text.splitlines())
            assert all(line in remaining for line in source.splitlines())


def test_a_patch_of_a_unittest_class_is_stopped_where_it_starts(tmp_path):
    source = """
        class TestZone(unittest.TestCase):
            def setUp(self):
                self.rate = mock.patch("é.rate").start()
            def test_a(self): pass
        def test_b(): pass
    """
    item = StateItem(kind="attribute", path=["tax"], key="rate", module="tax", is_patch=True)
    edited = remedies(tmp_path, source, item, line=3, first="TestZone::test_a")[0]
    assert edited.encode("latin-1").decode().splitlines()[2:5] == [
        '        patcher = mock.patch("é.rate")',
        "        self.rate = patcher.start()",
        "        self.addCleanup(patcher.stop)",
    ]


def test_state_that_a_wide_fixture_changes_is_put_back_after_that(tmp_path):
    source = "def test_a(): pass\ndef test_b(): pass\n"
    by_module = remedies(tmp_path, source, fixture=FixtureSite("zone", "module"))
    assert '@pytest.fixture(autouse=True, scope="module")' in by_module[0]
    (by_session,) = remedies(tmp_path, source, fixture=FixtureSite("zone", "session"))
    assert 'monkeypatch.setattr(shop.tax, "RATE", 20)' in by_session


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("(scope='session')", ""),
        ('(scope="module", name="x")', '(name="x")'),
        ("(name='x', scope='class')", "(name='x')"),
    ],
)
def test_a_cheap_fixture_is_no_longer_shared(tmp_path, before, after):
    source = (
        f"@pytest.fixture{before}\ndef cart(): return []\ndef test_a(): pass\ndef test_b(): pass\n"
    )
    item = StateItem(kind="contents", path=["<fixture cart>"], container="list")
    item.fixture = FixtureSite("cart", "session", "test_it.py", 1)
    assert remedies(tmp_path, source, item)[0].startswith(f"@pytest.fixture{after}\n")
    item.fixture.seconds = 5.0
    assert remedies(tmp_path, source, item)[0].count(before) == 1


def test_only_the_set_up_that_a_test_needs_is_copied(tmp_path):
    source = """
        def test_a(registry, capsys):
            unit = Unit("furlong")
            print("unrelated")
            registry.add(unit)
            assert registry.names() == ["furlong"]
        def test_b(): pass
    """
    edited = remedies(tmp_path, source, cause="needs-earlier-test", line=4)[0]
    fixture = edited.partition("def test_a")[0].strip().splitlines()
    assert fixture[-4] == "def after_a(registry):"
    assert fixture[-2:] == ['    unit = Unit("furlong")', "    registry.add(unit)"]
    assert '@pytest.mark.usefixtures("after_a")\ndef test_b' in edited


def test_a_test_gets_the_fixture_that_has_set_it_up_for_another(tmp_path):
    source = "def test_a(units): pass\ndef test_b(): pass\n"
    fixture = FixtureSite("units", "function")
    edited = remedies(tmp_path, source, cause="needs-earlier-test", fixture=fixture)[0]
    assert edited.endswith('@pytest.mark.usefixtures("units")\ndef test_b(): pass\n')


def test_a_doctest_and_a_hidden_value_get_no_patch(tmp_path):
    secret = StateItem(kind="environment", path=["os.environ"], key="TOKEN", new="(hidden)")
    source = "def double(n): pass\ndef test_b(): pass\n"
    assert remedies(tmp_path, source, secret, cause="needs-earlier-test", first="it.double") == []
    assert remedies(tmp_path, source, first="it.double", second="it.double") == []


TWO_TESTS = "import shop\ndef test_a(): pass\ndef test_b(): pass\n"


def test_djangos_cache_is_cleared_only_where_it_is_in_memory(tmp_path):
    module = "django.core.cache.backends.locmem"
    path = [module, "._expire_info", "['']"]
    item = StateItem(kind="key", path=path, key="':1:a'", old="unset", new="1.5", module=module)
    edited = remedies(tmp_path, TWO_TESTS, item)
    assert edited
    for text in edited:
        assert "if isinstance(backend, LocMemCache):\n            backend.clear()" in text
        assert "_expire_info" not in text


def test_an_override_of_djangos_settings_is_not_half_undone(tmp_path):
    path = ["django.conf", ".settings"]
    item = StateItem(kind="attribute", path=path, key="_wrapped", old="a Settings", module=path[0])
    assert remedies(tmp_path, TWO_TESTS, item) == []


def test_a_scoped_session_is_removed(tmp_path):
    path = ["shop", ".db", ".registry", ".registry"]
    item = StateItem(
        kind="attribute", path=path, key="value", old="unset", new="a Session", module="shop"
    )
    assert "    yield\n    shop.db.remove()\n" in remedies(tmp_path, TWO_TESTS, item)[0]
