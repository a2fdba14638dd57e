"""The first test leaves its transaction open, so the second finds the database locked."""

import pytest
from sqlalchemy import create_engine, text
from sqlalchemy.orm import scoped_session, sessionmaker

ADD_ORDER = text("INSERT INTO orders DEFAULT VALUES")
session = scoped_session(sessionmaker())


@pytest.fixture(scope="session")
def engine(tmp_path_factory):
    path = tmp_path_factory.mktemp("database") / "shop.db"
    engine = create_engine(f"sqlite:///{path}", connect_args={"timeout": 0.1})
    with engine.begin() as connection:
        connection.execute(text("CREATE TABLE orders (id INTEGER PRIMARY KEY)"))
    session.configure(bind=engine)
    yield engine
    engine.dispose()


def test_draft(engine):
    assert session.execute(ADD_ORDER).rowcount == 1


def test_checkout(engine):
    with engine.begin() as connection:
        assert connection.execute(ADD_ORDER).rowcount == 1
