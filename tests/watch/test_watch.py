import os
import subprocess

import pytest
from support import wait_for

NOTE = "def note(text):\n    with open('seen', 'a') as seen: print(text, file=seen)"
FILES = {
    "conftest.py": "",
    "notes.py": NOTE,
    "shop.py": "PRICE = 1",
    "rate.txt": "low",
    "test_other.py": "from notes import note\ndef test_other(): note(open('rate.txt').read())",
    "test_price.py": "import shop\nfrom notes import note\ndef test_price(): note(f'price {shop.PRICE}')",
}


class Watcher:
    def __init__(self, project):
        self.project, self.runs = project, 0

    def start(self, files, **options):
        self.process = self.project.write(files).start("proctor", "watch", "-q", stdin=subprocess.PIPE, **options)
        return self.next_run()

    def next_run(self):
        """What the tests noted, once the next run is over."""
        self.runs += 1
        wait_for(lambda: self.output().count("waiting for a save") >= self.runs or self.process.poll() is not None)
        assert self.process.poll() is None, self.output()
        seen = self.project.path / "seen"
        lines = seen.read_text().splitlines() if seen.exists() else []
        new, self.lines = lines[len(getattr(self, "lines", ())) :], lines
        return new

    def save(self, files):
        self.project.write(files)
        return self.next_run()

    def press(self, key):
        self.process.stdin.write(key.encode())
        self.process.stdin.flush()

    def output(self):
        return self.process.log.read_text()


@pytest.fixture
def watcher(project):
    yield (watcher := Watcher(project))
    watcher.press("q")
    watcher.process.stdin.close()
    project.finish(watcher.process).expect(0)
    assert not project.survivors()


def test_a_save_runs_what_it_affects(watcher):
    assert watcher.start(FILES) == ["low", "price 1"]
    assert watcher.save({"shop.py": "PRICE = 2"}) == ["price 2"]
    assert "partial" in watcher.output()
    assert watcher.save({"shop.py": "PRICE = 3"}) == ["price 3"]
    assert watcher.save({"rate.txt": "high"}) == ["high", "price 3"]
    assert watcher.save({"new/test_new.py": "from notes import note\ndef test_new(): note('new')"})[0] == "new"
    watcher.press("a")
    assert len(watcher.next_run()) == 3
    assert watcher.output().count("proctor: running") == watcher.runs


def test_failures_run_first_and_nothing_is_lost_to_a_syntax_error_or_a_crash(watcher):
    failing = "import os\nfrom notes import note\ndef test_fine(): note('fine')\ndef test_z(): note('z'); os._exit(1)"
    watcher.start(FILES | {"test_z.py": failing})
    assert watcher.save({"shop.py": "PRICE = ("}) == []
    assert watcher.save({"shop.py": "PRICE = 2"}) == ["z", "price 2"]
    watcher.press("f")
    assert watcher.next_run() == ["z"]


@pytest.mark.parametrize(
    "installed",
    [
        {"shop-1.dist-info/METADATA": "Name: shop", "shop-1.dist-info/entry_points.txt": "[pytest11]\nshop = shop"},
        {"library.py": "import shop"},
    ],
    ids=["the project is a plugin", "a library imports the project"],
)
def test_the_projects_own_code_is_never_kept_warm(watcher, installed):
    project = watcher.project
    project.write({f"../site-packages/{name}": text for name, text in ({"library.py": ""} | installed).items()})
    files = FILES | {"test_price.py": FILES["test_price.py"] + "\nimport library"}
    path = os.pathsep.join([str(project.path), str(project.path.parent / "site-packages")])
    watcher.start(files, env={"PYTHONPATH": path})
    assert watcher.save({"shop.py": "PRICE = 2"}) == ["price 2"]
    assert watcher.save({"shop.py": "PRICE = 3"}) == ["price 3"]


def test_a_save_cancels_a_run(watcher):
    watcher.start(FILES)
    watcher.project.write({"shop.py": "import time\nopen('ready', 'w').close()\ntime.sleep(300)"})
    watcher.project.wait_for("ready")
    assert watcher.save({"shop.py": "PRICE = 2"}) == ["price 2"]


def test_a_source_that_the_tests_write_again_starts_no_run(watcher):
    writes = "import random\ndef test_w():\n    open('made.py', 'w').write(f'A = {random.random()}')"
    watcher.start(FILES | {"conftest.py": "open('shop.py', 'w').write('PRICE = 1')", "test_w.py": writes})
    watcher.press("a")
    watcher.next_run()
    assert watcher.save({"test_other.py": FILES["test_other.py"] + "\n"}) == ["low"]
    assert watcher.output().count("proctor: running") == 3
