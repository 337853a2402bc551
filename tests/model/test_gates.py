import pytest
from report.builders import skip, summary_of

from proctor._model.summary import Incident, ModuleResult, Shard

GPU_MODULE = ModuleResult(id="test_gpu.py", verdict="skipped", message="could not import 'torch'")
MIXED = {
    "a.py::1": "passed",
    "a.py::2": "xfailed",
    "b.py::1": "xpassed",
    "b.py::2": skip("no gpu"),
    "b.py::3": skip("slow"),
}


def shard_of(selected):
    return Shard(index=1, count=2, selected=selected)


@pytest.mark.parametrize(
    ("tests", "fields", "status", "gates"),
    [
        pytest.param(MIXED, {}, 0, 0, id="healthy"),
        pytest.param({"a.py::1": skip("x")}, {}, 10, 1, id="all skipped"),
        pytest.param({"a.py::1": skip("x")}, {"settings": {"min_ran": 0}}, 0, 0, id="all skipped, allowed"),
        pytest.param({}, {"runner_status": 5}, 5, 0, id="nothing collected"),
        pytest.param({}, {}, 10, 1, id="nothing collected, yet status 0"),
        pytest.param({}, {"runner_status": 5, "settings": {"min_ran": 2}}, 10, 1, id="nothing collected, two wanted"),
        pytest.param({}, {"runner_status": 5, "modules": [GPU_MODULE]}, 10, 1, id="only a skipped module"),
        pytest.param({"a.py::1": []}, {"gated": False}, 0, 0, id="collect only"),
        pytest.param({}, {"state": "skipped"}, 10, 0, id="skipped step"),
        pytest.param(MIXED, {"settings": {"min_ran": 3}}, 0, 0, id="min-ran met exactly"),
        pytest.param(MIXED, {"settings": {"min_ran": 4}}, 10, 1, id="min-ran missed"),
        pytest.param(MIXED, {"settings": {"min_ran_per_module": 1}}, 0, 0, id="per module met"),
        pytest.param(MIXED, {"settings": {"min_ran_per_module": 2}}, 10, 1, id="per module missed"),
        pytest.param(
            MIXED, {"settings": {"min_ran_per_module": 1}, "modules": [GPU_MODULE]}, 10, 1, id="per module, skipped"
        ),
        pytest.param(MIXED, {"settings": {"max_skipped": 2}}, 0, 0, id="max-skipped met exactly"),
        pytest.param(MIXED, {"settings": {"max_skipped": 2}, "modules": [GPU_MODULE]}, 10, 1, id="a module is a skip"),
        pytest.param(MIXED, {"settings": {"forbid_skip": ("net", "g.u")}}, 10, 1, id="forbidden reason"),
        pytest.param(
            MIXED, {"settings": {"forbid_skip": ("torch",)}, "modules": [GPU_MODULE]}, 10, 1, id="forbidden module"
        ),
        pytest.param({"a.py::1": "passed", "a.py::2": []}, {}, 10, 1, id="tests left"),
        pytest.param({"a.py::1": []}, {}, 10, 1, id="all tests left"),
        pytest.param({"a.py::1": "crashed", "a.py::2": []}, {}, 1, 0, id="red anyway"),
        pytest.param({"a.py::1": "crashed"}, {"settings": {"min_ran": 2}}, 1, 1, id="red, and the user's gate"),
        pytest.param({"a.py::1": []}, {"runner_status": 2}, 2, 0, id="interrupted"),
        pytest.param(
            {"a.py::1": []}, {"incidents": [Incident(kind="timeout", phase="run", fatal=True)]}, 1, 0, id="deadline"
        ),
        pytest.param(
            {"a.py::1": []}, {"incidents": [Incident(kind="gate", phase="run", subject="a.py::1")]}, 10, 1, id="no GPU"
        ),
        pytest.param({}, {"shard": shard_of(1), "modules": [GPU_MODULE]}, 0, 0, id="empty share"),
        pytest.param({}, {"shard": shard_of(0), "modules": [GPU_MODULE]}, 10, 1, id="share of nothing"),
        pytest.param({"a.py::1": skip("x")}, {"shard": shard_of(9)}, 10, 1, id="skipped share"),
        pytest.param(MIXED, {"shard": shard_of(9), "settings": {"min_ran": 7}}, 0, 0, id="others may make up"),
        pytest.param(MIXED, {"shard": shard_of(9), "settings": {"min_ran": 8}}, 10, 1, id="others cannot make up"),
        pytest.param(MIXED, {"shard": shard_of(9), "settings": {"min_ran_per_module": 2}}, 0, 0, id="split module"),
    ],
)
def test_gate(tests, fields, status, gates):
    summary = summary_of(tests, **fields)
    assert (summary.exit_code, sum(each.kind == "gate" for each in summary.incidents)) == (status, gates)


def test_a_failed_gate_groups_the_skips_by_reason():
    tests = {f"a.py::gpu{n}": skip("needs\ntwo GPUs") for n in range(1500)} | {"a.py::win": skip("")}
    [gate] = summary_of(tests, modules=[GPU_MODULE]).incidents
    assert gate.report.splitlines() == [
        "1,500 skipped: needs two GPUs",
        *(f"    a.py::gpu{n}" for n in range(3)),
        "    and 1,497 more",
        "1 skipped: could not import 'torch'",
        "    test_gpu.py",
        "1 skipped: (no reason given)",
        "    a.py::win",
    ]
