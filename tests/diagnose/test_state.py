"""What the agent sees a culprit change, and whether it can put that back. One run holds every kind of state."""

import json
import os

import pytest

from proctor._model.secrets import SECRET_NAME

APP = """
    import functools

    LIMIT, settings, password = 1, {"tax": 20}, "before-plum"

    class Registry:
        names = []

    class Wary:
        __slots__ = ("inner",)

        def _trap(self, *_):
            open("called", "w").close()

        __repr__ = __eq__ = __hash__ = __len__ = __getattr__ = _trap
        trap = property(_trap)

    wary = Wary()

    def rate(): return 1

    @functools.cache
    def cached(): return LIMIT
    """
TESTS = """
    import logging, os, random, sqlite3, sys
    from unittest import mock
    import app, pytest

    random.seed(1)
    HERE, FIRST_DRAW = os.getcwd(), random.Random(1).random()

    @pytest.fixture(scope="module")
    def cart(): return []

    def test_culprit(cart, database):
        app.LIMIT = 2
        app.settings["tax"] = 0
        app.Registry.names.append("ann")
        app.wary.inner = app.Wary()
        app.password = "after-quince"
        app.cached()
        mock.patch("app.rate").start()
        cart.append("pear")
        os.environ["REGION"] = "us"
        sys.path.append("nowhere")
        sys.modules["ghost"] = app
        logging.getLogger("shop").setLevel(50)
        logging.disable(40)
        random.random()
        open("left.txt", "w").close()
        database.execute("insert into rows values (1)")
        os.chdir("/")

    @pytest.fixture(scope="module")
    def database(tmp_path_factory):
        connection = sqlite3.connect(tmp_path_factory.mktemp("db") / "rows", isolation_level=None)
        connection.execute("create table rows (n)")
        return connection

    def test_victim(cart, database):
        assert not database.execute("select * from rows").fetchall()
        assert (app.LIMIT, app.settings, app.Registry.names, app.rate(), app.cached()) == (1, {"tax": 20}, [], 1, 1)
        assert (cart, os.getcwd(), random.random()) == ([], HERE, FIRST_DRAW)
        assert not {"REGION", "nowhere", "ghost", "left.txt"} & {*os.environ, *sys.path, *sys.modules, *os.listdir()}
        assert logging.getLogger("shop").isEnabledFor(30)
    """
EXPECTED = {
    "app.LIMIT": ("global", "1", "2", "test_a.py:12"),
    "app.settings['tax']": ("global", "20", "0", "test_a.py:13"),
    "app.Registry.names": ("class attribute", "[]", "['ann']", "test_a.py:14"),
    "app.wary.inner": ("global", "(absent)", "<Wary>", "test_a.py:15"),
    "app.password": ("global", "***", "***", "test_a.py:16"),
    "app.rate": ("patch", "<function rate>", "<MagicMock>", "test_a.py:18"),
    "<fixture cart>": ("fixture", "[]", "['pear']", "test_a.py:19"),
    "os.environ['REGION']": ("variable", "(absent)", "'us'", "test_a.py:20"),
    "sys.modules['ghost']": ("module", "(absent)", "<module>", "test_a.py:22"),
    "logging.root.manager._disable": ("logging", "0", "40", "test_a.py:24"),
    "the state of random": ("random", "one state", "another", "test_a.py:25"),
    "left.txt": ("file", "(absent)", "a file of 0 bytes", "test_a.py:26"),
}


def watch(project, **options):
    """Gives the victim's attempt, and the changes by name."""
    notes = project.path.parent / "notes"
    files = {"backup": str(project.path.parent / "backup"), "unseen_writes": [], "private": []}
    state = {"victim": "test_a.py::test_victim", "tests": 1, "modules": [], "undo": None, "keep": [], "trace": []}
    state |= {"files": files, "secret_name": SECRET_NAME.pattern, **options}
    job = {"runner": "pytest", "args": [], "experiment": {"state": state, "activity": "on", "notes": str(notes)}}
    project.write({"app.py": APP, "test_a.py": TESTS, "../job": json.dumps(job)})
    with open(project.path.parent / "job") as request:
        summary = json.loads(project.command("python", "-m", "proctor._engine.standalone", stdin=request).output)
    sent = map(json.loads, notes.read_text().splitlines())
    return summary["tests"][1]["attempts"][0], {value["name"]: value for topic, value in sent if topic == "change"}


def test_each_kind_is_described_with_its_line_and_put_back(project):
    victim, changes = watch(project, trace=list(EXPECTED))
    described = {
        name: tuple(each[key] for key in ("kind", "before", "after", "line")) for name, each in changes.items()
    }
    assert {name: described.get(name) for name in EXPECTED} == EXPECTED
    assert {os.path.join("<tmp_path_factory>", "db0", "rows"), "sys.path", "the working directory"} <= changes.keys()
    assert victim["verdict"] == "passed", victim["detail"]
    assert not (project.path / "called").exists()


@pytest.mark.thorough
def test_only_what_is_named_is_put_back(project):
    victim, _ = watch(project, undo=["app.LIMIT"])
    assert "At index 1 diff: {'tax': 0}" in victim["message"]
