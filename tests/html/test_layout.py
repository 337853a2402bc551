"""Where things lie on the timeline."""

import random
from itertools import pairwise

from proctor._model.summary import Activity, Incident, Step
from proctor._report.html.timeline import lay_out


def spans(timeline, kind):
    return [[(bar.start, bar.start + bar.duration) for bar in row.bars] for row in timeline.rows if row.kind == kind]


def test_each_worker_has_a_lane_with_what_it_started_beneath(examples):
    assert [(row.lane, row.kind) for row in lay_out(examples.run()).rows] == [
        ("", "bursts"),
        ("", "incidents"),
        ("gw0", "tests"),
        ("gw0", "span"),
        ("gw0", "process"),
        ("gw0", "service"),
        ("gw2", "tests"),
        ("gw2", "leak"),
        ("gw10", "tests"),
    ]


def test_every_attempt_has_a_bar(examples):
    [row] = [row for row in lay_out(examples.run()).rows if (row.lane, row.kind) == ("gw2", "tests")]
    assert [(bar.mark, bar.attempt, bar.start) for bar in row.bars[-2:]] == [("crashed", 0, 8), ("flaky", 1, 9)]


def test_a_leak_runs_until_its_end_or_else_the_runs(make):
    leaks = [Incident(kind="leak", phase="teardown", at=1, until=3), Incident(kind="leak", phase="teardown", at=2)]
    assert spans(lay_out(make.summary([], leaks, duration=9)), "leak") == [[(1, 3)], [(2, 9)]]


def test_leaks_that_pile_up_all_get_a_bar_in_few_rows(make):
    leaks = [Incident(kind="leak", phase="teardown", at=at) for at in range(500)]
    rows = spans(lay_out(make.summary([], leaks, duration=600)), "leak")
    assert (len(rows), sum(map(len, rows))) == (6, 500)


def test_children_that_ran_together_do_not_hide_each_other(make):
    chance = random.Random(7)
    children = [
        Activity(kind="process", name="child", start=second + chance.randrange(4) / 4, duration=1)
        for second in range(100)
        for _ in range(2)
    ]
    rows = spans(lay_out(make.summary([make.test("a", make.attempt("passed", activities=children))])), "process")
    assert sum(map(len, rows)) == 200
    assert all(one[1] <= other[0] for row in rows for one, other in pairwise(row))


def test_a_childs_bar_names_its_files_without_their_folders(make):
    child = Activity(kind="process", name="/usr/bin/python /app/x.py a/b", start=0, duration=1, outcome="SIGABRT")
    rows = lay_out(make.summary([make.test("a", make.attempt("passed", activities=[child]))])).rows
    assert rows[1].bars[0].label == "python x.py a/b: SIGABRT"


def test_tests_that_overlap_by_rounding_keep_to_one_row(make):
    tests = [make.test(f"t{n}", make.attempt("passed", start=n / 1000, duration=0.0012)) for n in range(50)]
    assert len(lay_out(make.summary(tests)).rows) == 1


def test_without_start_times_each_workers_tests_lie_end_to_end(make):
    attempts = [make.attempt("passed", worker, 0, 2) for worker in ("gw0", "gw1", "gw0")]
    timeline = lay_out(make.summary([make.test("a", each) for each in attempts], started=0))
    assert (timeline.timed, timeline.end, spans(timeline, "tests")) == (False, 4, [[(0, 2), (2, 4)], [(0, 2)]])


def test_steps_that_ran_are_named_with_their_round(make):
    steps = [
        Step(name="unit", runner="pytest", start=0, duration=1),
        Step(name="gpu", runner="pytest", state="skipped"),
        Step(name="unit", round=2, runner="pytest", start=1, duration=1, exit_code=1),
    ]
    [row] = lay_out(make.summary([], steps=steps)).rows
    assert [(bar.label, bar.mark) for bar in row.bars] == [("unit, round 1", "passed"), ("unit, round 2", "failed")]
