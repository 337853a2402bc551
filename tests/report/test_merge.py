import json
from xml.etree import ElementTree

import msgspec
import pytest
from report.builders import Run, closing, failure, skip

from proctor._model.shards import digest
from proctor._model.summary import Artifact, Attempt, Incident, ModuleResult, Shard
from proctor._report.junit.suites import junit_xml
from proctor._report.merge.join import merge
from proctor._report.merge.shards import ShardRun, one_shard

IDS = ["a.py::1", "a.py::2", "b.py::1", "b.py::2"]


def add_share(run, index, verdicts="passed", *, count=2, ids=None, selection=IDS, settings=None, **fields):
    ids = selection[index - 1 :: count] if ids is None else ids
    shard = Shard(index=index, count=count, selected=len(selection), selection=digest(selection))
    settings = {"shard": (index, count)} | (settings or {})
    return run.step(dict.fromkeys(ids, verdicts), shard=shard, settings=settings, **fields)


def shard(index, *args, commit="c0ffee", **options):
    return add_share(Run(commit=commit, host=f"node{index}"), index, *args, **options)


def merged(*runs):
    return merge([ShardRun(f"{n}.json", run.summary()) for n, run in enumerate(runs)])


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
        ([shard(2, ids=["b.py::2"])], "3 tests are not the 4 selected"),
        ([shard(2, [])], "never ran"),
        ([shard(2, [], gated=False)], "no share of the tests was run in 1.json"),
        ([Run().step(state="not_run", settings={"shard": (2, 2)})], "no share of the tests was run in 1.json"),
    ],
)
def test_what_is_not_proved_is_no_evidence(others, said):
    summary = merged(shard(1), *others)
    assert summary.exit_code == 10
    assert said in faults(summary)


def test_shards_that_only_listed_their_tests_are_no_evidence():
    summary = merged(*(Run().step(gated=False, settings={"shard": (k, 2)}) for k in (1, 2)))
    assert summary.exit_code == 10
    assert "no shard ran any test" in faults(summary)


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


def test_each_shard_keeps_its_own_facts_and_can_be_taken_out_again():
    file = Artifact(path="out.json", sha256="ab12", size=3)
    runs = [shard(1, hash_seed="111", artifacts=[file]), shard(2, failure(), hash_seed="222")]
    originals = [run.summary() for run in runs]
    before = msgspec.json.encode(originals)
    summary = merge([ShardRun(f"{n}.json", each) for n, each in enumerate(originals)])
    assert msgspec.json.encode(originals) == before
    assert summary.machine.host == ""
    assert summary.reason.startswith("shard 2: a.py::2 failed")
    for own, taken in zip(originals, [one_shard(summary, "b.py::1"), one_shard(summary)], strict=True):
        assert (taken.exit_code, taken.machine, taken.steps) == (own.exit_code, own.machine, own.steps)
        assert [(test.id, test.attempts) for test in taken.tests] == [(test.id, test.attempts) for test in own.tests]
    lines = [" ".join(line.split()) for line in closing(summary).splitlines()]
    assert "1 out.json 3 ab12" in lines
    assert "1/2 green 2 passed 2.5s node1 111" in lines
    assert any(line.startswith("2/2 red 2 failed 2.5s node2 222 a.py::2 failed") for line in lines)


@pytest.mark.parametrize("recorded", [True, False], ids=["with its error", "as the first release recorded it"])
def test_a_shard_that_could_not_start_is_named_in_every_view(github, recorded):
    error = Incident(kind="error", phase="startup", detail="conftest.py failed", report="No module named plotting")
    broken = Run().step(runner_status=4, gated=False, settings={"shard": (2, 2)}, incidents=[error] * recorded)
    summary = merged(shard(1), broken)
    assert summary.exit_code == 4
    for view in (closing(summary), github.read_text(), b"".join(junit_xml(summary)).decode()):
        assert "shard 2" in view
        assert ("No module named plotting" if recorded else "refused its arguments") in view


def by_function(index, ids, **fields):
    functions = ["a.py::f"] * 2 + ["a.py::g"] * 2
    division = Shard(index=index, count=2, selected=4, selection=digest(functions), **{"by_function": True} | fields)
    return Run().step(dict.fromkeys(ids, "passed"), shard=division)


@pytest.mark.parametrize(
    ("first", "second", "said"),
    [
        (["a.py::f[0x1]", "a.py::f[0x2]"], by_function(2, ["a.py::g[x]", "a.py::g[y]"]), ""),
        (["a.py::f[0]", "a.py::g[0]"], by_function(2, ["a.py::f[1]", "a.py::g[1]"]), "in more than one shard: a.py::f"),
        (["a.py::f[0]"], by_function(2, ["a.py::g[x]", "a.py::g[y]"]), "3 tests are not the 4"),
        (
            ["a.py::f[0]", "a.py::f[1]"],
            by_function(2, ["a.py::g[x]", "a.py::g[y]"], by_function=False),
            "PYTHONHASHSEED",
        ),
    ],
)
def test_under_the_users_own_seeds_each_function_must_run_whole_in_one_shard(first, second, said):
    summary = merged(by_function(1, first), second)
    assert summary.exit_code == (10 if said else 0)
    assert said in faults(summary)


def test_the_shares_of_a_cluster_lie_in_their_hosts_lanes_on_one_clock():
    attempt = Attempt(verdict="passed", worker="gw0", start=1)
    places = [("alpha", 0), ("beta", 0), ("alpha", 3)]
    summary = merge([ShardRun("", shard(k, attempt, count=3).summary(), *place) for k, place in enumerate(places, 1)])
    attempts = {(each.worker, each.start) for test in summary.tests for each in test.attempts}
    assert attempts == {("alpha/gw0", 1), ("beta/gw0", 1), ("alpha/gw0", 4)}
    assert (summary.exit_code, summary.duration) == (0, 5.5)


def test_a_quarantined_failure_leaves_the_merge_green():
    assert merged(shard(1), shard(2, "failed", quarantined=dict.fromkeys(IDS[1::2], ("known",)))).exit_code == 0


def test_files_that_cannot_be_read_are_all_named_and_the_reports_are_red(project):
    good = msgspec.json.encode(shard(1).summary()).decode()
    bad = {"torn.json": good[:80], "newer.json": good.replace("run/1", "run/2"), "list.json": "[1]", "empty.json": ""}
    project.write(bad | {"good.json": good})
    result = project.run("good.json", *bad, "absent.json", command="merge").expect(4)
    [line] = result.output.splitlines()
    assert all(name in line for name in [*bad, "absent.json"])
    assert "good.json" not in line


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
