import os
import sys
import time

import pytest

from proctor._os import keepers, processes, sockets


def until(probe, seconds=30):
    limit = time.monotonic() + seconds
    while not (found := probe()):
        assert time.monotonic() < limit, "it did not happen"
        time.sleep(0.005)
    return found


class Owner:
    """Holds keepers as the supervisor does."""

    until = staticmethod(until)

    def __init__(self):
        self.keepers = []
        self._events = {}

    def new(self, keeper=None):
        self.keepers.append(keeper := keeper or keepers.Keeper())
        return keeper

    def next(self, keeper):
        events = self._events.setdefault(keeper, [])
        while not events:
            assert sockets.wait([keeper.fileno()], [], 30), "the keeper is silent"
            events += keeper.read()
        return events.pop(0)

    def python(self, keeper, code, *args, **launch):
        keeper.start(keepers.Launch(argv=[sys.executable, "-c", code, *args], env=dict(os.environ), **launch))
        return self.next(keeper).pid

    def dismiss(self, keeper):
        keeper.dismiss()
        until(keeper.is_gone)


@pytest.fixture
def owner(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(keepers, "_keepers", [])
    monkeypatch.setattr(keepers, "_inherited", set())  # so that the test's own process does not become a subreaper
    yield (owner := Owner())
    for keeper in owner.keepers[::-1]:
        owner.dismiss(keeper)
    for each in keepers.orphans():
        processes.kill(each)
