"""Which state `diagnose` finds, where it is changed, and that the remedy for each kind works."""

import contextlib
import json
import os
import sqlite3
import sys

import pytest
import state_search
from pollution import POLLUTIONS
from searches import finish_search

pytestmark = pytest.mark.slow


def search(project, *files, **variables):
    """Return the state and the patch for each file. The patches are applied."""
    variables["TMPDIR"] = str(project.scratch)
    running = project.launch(sys.executable, state_search.__file__, *files, env=variables)
    return json.loads(finish_search(running).out)


def test_each_kind_of_state(project):
    for name, pollution in POLLUTIONS.items():
        module, tests = pollution.files(f"app_{name}")
        project.write(f"app_{name}.py", module)
        project.write(f"test_{name}.py", tests)

    answers = search(project, *(f"test_{name}.py" for name in POLLUTIONS))

    mended = []
    for name, pollution in POLLUTIONS.items():
        answer = answers[f"test_{name}.py"]
        assert answer["state"], name
        state = answer["state"][0].replace(f"app_{name}", "app")
        assert state.startswith(pollution.state)
        assert f"test_{name}.py:" in state
        assert len(answer["state"]) == (2 if name == "two_items" else 1)
        if pollution.patched is None:
            assert answer["patch"] is None
        else:
            assert pollution.patched in answer["patch"]
            mended.append(f"test_{name}.py")
    result = project.run(*mended, env={"TMPDIR": str(project.scratch)})
    assert result.counts == {"passed": 2 * len(mended)}


def test_a_row_that_a_django_fixture_leaves(project):
    pytest.importorskip("pytest_django")
    project.ini(
        "addopts = -p pytest_django.plugin", "DJANGO_SETTINGS_MODULE = settings", "pythonpath = ."
    )
    project.write(
        "settings.py",
        """
        INSTALLED_APPS = ["shop"]
        DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}}
    """,
    )
    project.write("shop/__init__.py", "")
    project.write(
        "shop/models.py",
        """
        from django.db import models
        class Item(models.Model):
            id = models.AutoField(primary_key=True)
    """,
    )
    project.write(
        "test_it.py",
        """
        import pytest
        from shop.models import Item

        pytestmark = pytest.mark.django_db

        @pytest.fixture(scope="class")
        def stocked(django_db_setup, django_db_blocker):
            with django_db_blocker.unblock():
                Item.objects.create()

        def test_first(stocked): pass
        def test_second(): assert Item.objects.count() == 0
    """,
    )
    answer = search(project, "test_it.py")["test_it.py"]
    assert answer["state"] == [
        "table shop_item: 0 rows -> 1 row, at test_it.py:10, in fixture `stocked`"
    ]
    assert project.run().counts == {"passed": 2}


@pytest.mark.skipif("SENTINEL_POSTGRES" not in os.environ, reason="needs a PostgreSQL server")
def test_a_row_in_a_table_that_sqlalchemy_has_created_on_a_server(project):
    pytest.importorskip("sqlalchemy")
    project.suite("""
        import sqlalchemy as sa
        number = sa.Column("n", sa.Integer, primary_key=True)
        orders = sa.Table("state_orders", sa.MetaData(), number)

        @pytest.fixture(scope="session")
        def engine():
            engine = sa.create_engine(os.environ["URL"].replace("://", "+psycopg://"))
            orders.create(engine)
            yield engine
            orders.drop(engine)

        def test_first(engine):
            with engine.begin() as connection:
                connection.execute(orders.insert().values(n=1))

        def test_second(engine):
            with engine.begin() as connection:
                assert connection.execute(orders.select()).all() == []
    """)
    answer = search(project, "test_it.py", URL=os.environ["SENTINEL_POSTGRES"])["test_it.py"]
    (state,) = answer["state"]
    assert state.startswith("table state_orders: 0 rows -> 1 row, at test_it.py:")


def test_nothing_of_the_users_is_put_back(project, tmp_path):
    """The file and the database are outside the view, though a link in the checkout leads there."""
    outside = tmp_path / "outside"
    outside.mkdir()
    (project.path / "link").symlink_to(outside)
    project.suite("""
        import sqlite3
        def database(): return sqlite3.connect("link/shop.db", isolation_level=None)
        def test_first():
            database().execute("create table if not exists sales (pid)")
            database().execute("insert into sales values (?)", [os.getpid()])
            open(f"link/{os.getpid()}", "w").close()
        def test_second(): assert not os.path.exists(f"link/{os.getpid()}")
    """)
    assert search(project, "test_it.py")["test_it.py"]["state"] == []
    with contextlib.closing(sqlite3.connect(outside / "shop.db")) as database:
        pids = {str(pid) for (pid,) in database.execute("select pid from sales")}
    assert len(pids) > 1
    assert {path.name for path in outside.iterdir()} == {"shop.db", *pids}
