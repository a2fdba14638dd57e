"""Small projects in which `test_first` changes one kind of state that `test_second` depends on."""

import textwrap
from dataclasses import dataclass


@dataclass
class Pollution:
    state: str
    """How `diagnose` begins the line for it."""
    first: str
    second: str
    app: str = ""
    """The module `app`."""
    above: str = ""
    """What the test file has above the tests."""
    parameters: str = ""
    patched: str | None = ""
    """A part of the patch that mends it, or None if there is none."""

    def files(self, app_name="app"):
        """Return the sources of the module and of its tests."""
        imports = "import asyncio, logging, os, pathlib, sys, tempfile\nfrom unittest import mock"
        header = f"{imports}\n\nimport pytest\n\nimport {app_name} as app\n"
        parts = [header + textwrap.dedent(self.above)]
        for name, body in {"first": self.first, "second": self.second}.items():
            indented = textwrap.indent(textwrap.dedent(body).strip(), "    ")
            parts.append(f"def test_{name}({self.parameters}):\n{indented}\n")
        return textwrap.dedent(self.app), "\n\n".join(parts)


POLLUTIONS = {
    "global": Pollution(
        "app.RATE: 20 -> 0",
        app="RATE = 20",
        first="app.RATE = 0",
        second="assert app.RATE == 20",
        patched="app.RATE = saved",
    ),
    "nested": Pollution(
        "the items of app.CONFIG['db'][0]['hosts']: ['a'] -> ['a', 'b']",
        app="CONFIG = {'db': [{'hosts': ['a']}]}",
        first="app.CONFIG['db'][0]['hosts'].append('b')",
        second="assert len(app.CONFIG['db'][0]['hosts']) == 1",
        patched="['hosts'][:] = saved",
    ),
    "changing_key": Pollution(
        "the items of app.USERS: 0 items -> 1 item",
        app="USERS = {}",
        first="app.USERS[os.getpid()] = 1",
        second="assert not app.USERS",
        patched="mock.patch.dict(app.USERS)",
    ),
    "slots": Pollution(
        "app.LIMITS.most: 3 -> 9",
        app="""
            import dataclasses
            @dataclasses.dataclass(slots=True)
            class Limits:
                most: int = 3
            LIMITS = Limits()
        """,
        first="app.LIMITS.most = 9",
        second="assert app.LIMITS.most == 3",
        patched="app.LIMITS.most = saved",
    ),
    "private_class_attribute": Pollution(
        "app.Pool._Pool__one: None -> a Pool",
        app="""
            class Pool:
                __one = None
                @classmethod
                def get(cls, size):
                    if cls.__one is None:
                        cls.__one = cls()
                        cls.__one.size = size
                    return cls.__one
        """,
        first="app.Pool.get(1)",
        second="assert app.Pool.get(2).size == 2",
        patched="app.Pool._Pool__one = saved",
    ),
    "default_argument": Pollution(
        "the items of app.add.__defaults__[0]: [] -> [1]",
        app="""
            def add(item, basket=[]):
                basket.append(item)
                return basket
        """,
        first="app.add(1)",
        second="assert app.add(2) == [2]",
        patched=None,
    ),
    "closure": Pollution(
        "app.next_id.__closure__[0].cell_contents: 0 -> 1",
        app="""
            def counter():
                count = 0
                def next_id():
                    nonlocal count
                    count += 1
                    return count
                return next_id
            next_id = counter()
        """,
        first="app.next_id()",
        second="assert app.next_id() == 1",
        patched=None,
    ),
    "counter": Pollution(
        "app.IDS: count(1) -> count(2)",
        app="import itertools\nIDS = itertools.count(1)",
        first="next(app.IDS)",
        second="assert next(app.IDS) == 1",
        patched="itertools.count(1)",
    ),
    "cache": Pollution(
        "the cache of app.mode: 0 entries -> 1 entry",
        app="""
            import functools, os
            @functools.cache
            def mode():
                return os.environ.get("SHOP_MODE")
        """,
        first="with mock.patch.dict(os.environ, SHOP_MODE='sale'):\n    app.mode()",
        second="assert app.mode() is None",
        patched="app.mode.cache_clear()",
    ),
    "patch": Pollution(
        "app.rate: a function -> a MagicMock",
        app="def rate(): return 20",
        first="mock.patch.object(app, 'rate', return_value=0).start()",
        second="assert app.rate() == 20",
        patched="mock.patch.stopall()",
    ),
    "installed_package": Pollution(
        "psutil.PROCFS_PATH: ",
        first="import psutil\npsutil.PROCFS_PATH = 'elsewhere'",
        second="import psutil\nassert getattr(psutil, 'PROCFS_PATH', '') != 'elsewhere'",
    ),
    "import": Pollution(
        "sys.modules['colorsys']: unset -> a module",
        first="import colorsys",
        second="assert 'colorsys' not in sys.modules",
        patched="monkeypatch.delitem(sys.modules, 'colorsys', raising=False)",
    ),
    "lazy_settings": Pollution(
        "app.settings.BROKER: unset -> 'x'",
        app="""
            class Lazy:
                def __init__(self): vars(self)["_wrapped"] = type("Settings", (), {})()
                def __getattr__(self, name): return getattr(self._wrapped, name)
                def __setattr__(self, name, value): setattr(self._wrapped, name, value)
                def __delattr__(self, name): delattr(self._wrapped, name)
            settings = Lazy()
        """,
        first="app.settings.BROKER = 'x'",
        second="assert not hasattr(app.settings, 'BROKER')",
        patched=".settings.BROKER\n",
    ),
    "set_by_the_victim_too": Pollution(
        "app.STORE['email']: unset -> 'other'",
        app="STORE = {}",
        first="app.STORE['email'] = 'other'",
        second="assert app.STORE.setdefault('email', 'usual') == 'usual'",
    ),
    "two_items": Pollution(
        "app.A: 0 -> 1",
        app="A = 0\nB = 0\nC = 0",
        first="app.A = app.B = app.C = 1",
        second="assert app.A + app.C == 0",
        patched="app.C = saved_2",
    ),
    "environment": Pollution(
        "environment variable SHOP_ZONE: unset -> 'eu'",
        first="os.environ['SHOP_ZONE'] = 'eu'",
        second="assert not os.environ.get('SHOP_ZONE')",
        patched="mock.patch.dict(os.environ)",
    ),
    "working_directory": Pollution(
        "the working directory: the rootdir -> ",
        first="os.chdir('..')",
        second="assert os.getcwd() == os.path.dirname(__file__)",
        patched="os.chdir(saved)",
    ),
    "handler": Pollution(
        "the `handlers` of logger 'shop': none -> NullHandler",
        first="logging.getLogger('shop').addHandler(logging.NullHandler())",
        second="assert not logging.getLogger('shop').handlers",
        patched="logging.getLogger('shop').handlers = saved",
    ),
    "event_loop": Pollution(
        "the event loop: ",
        first="asyncio.run(asyncio.sleep(0))",
        second="asyncio.get_event_loop().run_until_complete(asyncio.sleep(0))",
        above="\nasyncio.set_event_loop(asyncio.new_event_loop())\n",
        patched="asyncio.set_event_loop",
    ),
    "checkout_file": Pollution(
        "file stale.lock: created",
        first="open('stale.lock', 'w').close()",
        second="assert not os.path.exists('stale.lock')",
        patched="monkeypatch.chdir(tmp_path)",
    ),
    "temporary_file": Pollution(
        "temporary file shop.pid: created",
        first="pathlib.Path(tempfile.gettempdir(), 'shop.pid').touch()",
        second="assert 'shop.pid' not in os.listdir(tempfile.gettempdir())",
        patched="unlink(missing_ok=True)",
    ),
    "shared_folder": Pollution(
        "file out0/a in pytest's temporary folder: created",
        above="""

            @pytest.fixture(scope="session")
            def out(tmp_path_factory):
                return tmp_path_factory.mktemp("out")
        """,
        parameters="out",
        first="(out / 'a').touch()",
        second="assert not os.listdir(out)",
        patched="+@pytest.fixture\n",
    ),
    "shared_value": Pollution(
        "<fixture cart>['tea']: unset -> 1",
        above="""

            @pytest.fixture(scope="module")
            def cart():
                return {}
        """,
        parameters="cart",
        first="cart['tea'] = 1",
        second="assert not cart",
        patched="+@pytest.fixture\n",
    ),
    "sqlite": Pollution(
        "table orders: 1 row -> 2 rows",
        above="""

            @pytest.fixture(scope="session")
            def db():
                import sqlite3
                connection = sqlite3.connect(":memory:")
                connection.executescript("create table orders (n); insert into orders values (1)")
                yield connection
                connection.close()
        """,
        parameters="db",
        first="db.execute('insert into orders values (2)')",
        second="assert db.execute('select count(*) from orders').fetchone() == (1,)",
        patched="+@pytest.fixture\n",
    ),
}
