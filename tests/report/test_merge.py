import json
from xml.etree import ElementTree

import msgspec
import pytest
from report.builders import Run, failure, skip

from proctor._model.shards import digest
from proctor._model.summary import Incident, ModuleResult, Shard
from proctor._report.merge.join import Given, merge

IDS = ["a.py::1", "a.py::2", "b.py::1", "b.py::2"]


def add_share(run, index, verdicts="passed", *, count=2, ids=None, selection=IDS, settings=None, **fields):
    ids = selection[index - 1 :: count] if ids is None else ids
    shard = Shard(index=index, count=count, selected=len(selection), selection=digest(selection))
    settings = {"shard": (index, count)} | (settings or {})
    return run.step(dict.fromkeys(ids, verdicts), shard=shard, settings=settings, **fields)


def shard(index, *args, commit="c0ffee", **options):
    return add_share(Run(commit=commit), index, *args, **options)


def merged(*runs):
    return merge([Given(f"{n}.json", run.summary()) for n, run in enumerate(runs)])


def faults(summary):
    return "\n".join(f"{each.detail}\n{each.report}" for each in summary.incidents)


def test_shards_in_any_order_make_one_run():
    skipped = [ModuleResult(id="gpu.py", verdict="skipped")]
    summary = merged(*(shard(k, modules=skipped, settings={"max_skipped": 1}) for k in (2, 1)))
    assert (summary.exit_code, summary.incidents, summary.notes) == (0, [], [])
    assert sorted(test.id for test in summary.tests) == IDS
    assert [(step.shard, step.modules) for step in summary.steps] == [(None, skipped)]
    assert {test.attempts[0].worker for test in summary.tests} == {"shard1/main", "shard2/main"}


@pytest.mark.parametrize(
    ("others", "said"),
    [
        ([], "shard 2 of 2 is missing"),
        ([shard(2), shard(2)], "shard 2 of 2 is given more than once: 1.json, 2.json"),
        ([shard(2, count=3)], "not shards of one division"),
        ([Run().step(dict.fromkeys(IDS, "passed"))], "no shard: 1.json"),
        ([shard(2, commit="decade")], "decade: 1.json"),
        ([shard(2, commit=None)], "no commit: 1.json"),
        ([shard(2, selection=[*IDS[:3], "c.py::1"])], "different selections"),
        ([shard(2, ids=["a.py::1", "b.py::2"])], "in more than one shard: a.py::1"),
        ([shard(2, ids=["b.py::2"])], "3 tests are not the 4"),
        ([shard(2, [])], "never ran"),
        ([shard(2, [], gated=False)], "no share of the tests was run in 1.json"),
        ([Run().step(state="not_run", settings={"shard": (2, 2)})], "no share of the tests was run in 1.json"),
    ],
)
def test_what_is_not_proved_is_no_evidence(others, said):
    summary = merged(shard(1), *others)
    assert summary.exit_code == 10 and said in faults(summary)


def test_shards_that_only_listed_their_tests_are_no_evidence():
    summary = merged(*(Run().step(gated=False, settings={"shard": (k, 2)}) for k in (1, 2)))
    assert summary.exit_code == 10 and "no shard ran any test" in faults(summary)


def test_a_huge_count_names_only_the_first_missing_shards():
    assert "and 999,999,989 more of 1000000000 are missing" in faults(merged(shard(1, count=10**9)))


@pytest.mark.parametrize(
    ("others", "status"),
    [
        ([shard(2, "failed")], 1),
        ([shard(2), shard(2, "crashed")], 1),
        ([shard(2, incidents=[Incident(kind="leak", phase="call", fatal=True)])], 1),
        ([shard(2, ["crashed", "passed"], settings={"fail_flaky": True})], 1),
        ([shard(2, runner_status=3)], 3),
        ([Run().step(runner_status=2, settings={"shard": (2, 2)})], 2),
    ],
)
def test_a_red_shard_keeps_the_merge_red(others, status):
    assert merged(shard(1), *others).exit_code == status


@pytest.mark.parametrize(
    ("first", "second", "settings", "status"),
    [
        (skip("x"), skip("x"), {}, 10),
        (skip("x"), "passed", {}, 0),
        (skip("x"), "passed", {"forbid_skip": ("x",)}, 10),
        (skip("x"), skip("x"), {"min_ran": 0, "max_skipped": 3}, 10),
        ("passed", "passed", {"min_ran": 4, "min_ran_per_module": 2}, 0),
        ("passed", skip("x"), {"min_ran": 3}, 10),
        ("passed", skip("x"), {"min_ran_per_module": 2}, 10),
    ],
)
def test_gates_are_judged_on_the_whole(first, second, settings, status):
    summary = merged(shard(1, first, settings=settings), shard(2, second, settings=settings))
    assert (summary.exit_code, len(summary.incidents)) == (status, int(status == 10))


def test_empty_shares_are_green_and_an_empty_suite_is_not():
    assert merged(*(shard(k, count=6) for k in range(1, 7))).exit_code == 0
    assert merged(*(shard(k, selection=[], runner_status=5) for k in (1, 2))).exit_code == 5


@pytest.mark.parametrize(("build", "status"), [("passed", 0), (failure(), 1)])
def test_a_step_that_every_shard_runs_whole_is_as_good_as_its_worst_run(build, status):
    runs = [Run(plan="ci").step({"build": each}, name="build", runner="exec") for each in ("passed", build)]
    summary = merged(*(add_share(run, k, name="unit") for k, run in enumerate(runs, 1)))
    assert [(step.name, step.exit_code) for step in summary.steps] == [("build", status), ("unit", 0)]
    assert (summary.exit_code, len(summary.tests)) == (status, 5)


def test_every_round_needs_every_shard():
    def twice(index):
        return add_share(shard(index), index, round=2)

    summary = merged(twice(1), twice(2))
    assert (summary.exit_code, len(summary.tests)) == (0, 8)
    assert merged(twice(1), shard(2)).exit_code == 10
    stopped_early = merged(twice(1), shard(2, "failed"))
    assert (stopped_early.exit_code, stopped_early.incidents) == (1, [])


def test_files_that_cannot_be_read_are_all_named_and_the_reports_are_red(project):
    good = msgspec.json.encode(shard(1).summary()).decode()
    bad = {"torn.json": good[:80], "newer.json": good.replace("run/1", "run/2"), "list.json": "[1]", "empty.json": ""}
    project.write(bad | {"good.json": good})
    result = project.run("good.json", *bad, "absent.json", command="merge").expect(4)
    [line] = result.output.splitlines()
    assert all(name in line for name in [*bad, "absent.json"]) and "good.json" not in line


def test_the_result_never_replaces_a_shard(project):
    good = msgspec.json.encode(shard(1).summary()).decode()
    project.write({"1.json": good}).proctor("merge", "1.json", "--json", "./1.json").expect(4)
    assert project.read("1.json") == good


def test_shuffled_shards_of_a_real_suite_merge_and_balance_the_next(project):
    body = "import pytest\n@pytest.mark.parametrize('n', range(3))\n{mark}def test_n(n): pass\n"
    project.write({f"test_{name}.py": body.format(mark="") for name in "ab"})
    project.write({f"test_{name}.py": body.format(mark="@pytest.mark.xdist_group('db')\n") for name in "cd"})
    project.write({"conftest.py": "import random\ndef pytest_collection_modifyitems(items): random.shuffle(items)"})
    for k in (1, 2):
        project.proctor("run", "--shard", f"{k}/2", "--json", f"{k}.json", "--min-ran", 12).expect(0)
    shares = [{test["id"][5] for test in json.loads(project.read(f"{k}.json"))["tests"]} for k in (1, 2)]
    assert sorted(map(sorted, shares)) == [["a", "b"], ["c", "d"]]
    project.proctor("merge", "2.json", "1.json", "--json", "all.json", "--junitxml", "all.xml").expect(0)
    assert len(ElementTree.parse(project.path / "all.xml").findall("testsuite/testcase")) == 12
    assert len(project.run("--shard", "1/1", "--shard-by", "all.json").expect(0).verdicts) == 12
