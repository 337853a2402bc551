"""Without a subreaper, only a process that can be shown to be ours is a member."""

import pytest

from proctor._os.process_info import ProcessInfo
from proctor._os.real import Real

pytestmark = pytest.mark.needs("signals")


def process(pid, parent=1, group=None, start=None, name=""):
    return ProcessInfo((pid, start or pid), parent, group or pid, 1, name, "sleeping")


@pytest.fixture
def members():
    """Gives the pids below the root, 10, when these are the machine's processes."""
    from proctor._os.posix.marked_tree import MarkedTree

    table = []
    tree = MarkedTree(process(10), lambda start: table, lambda each: each.name == "marked")

    def members(*processes):
        table[:] = [process(10), *processes]
        return [each.pid for each in tree.descendants()]

    return members


def test_by_parent_by_mark_and_by_group(members):
    family = [process(11, parent=10), process(12, group=11), process(13, name="marked"), process(14, parent=13)]
    assert members(*family, process(15), process(16, parent=15)) == [11, 12, 13, 14]


def test_one_that_was_seen_stays_but_its_pid_does_not(members):
    assert members(process(11, parent=10)) == [11]
    assert members(process(11)) == [11]
    assert members(process(11, start=99), process(12, group=11, start=100)) == []


def test_the_rest_of_the_roots_pipeline_is_spared(members):
    assert members(process(11, parent=10, group=10), process(12, group=10)) == [11]


@pytest.mark.parametrize(("pause", "found"), [(0, [12]), (60, [])])
def test_a_dead_leaders_group_counts_only_while_its_number_cannot_have_been_reused(members, monkeypatch, pause, found):
    members(process(11, parent=10))
    later = Real.monotonic() + pause
    monkeypatch.setattr(Real, "monotonic", lambda: later)
    assert members(process(12, group=11)) == found
