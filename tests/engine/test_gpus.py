import json

import pytest
from support import thorough

SUITE = {
    "test_a.py": """
        import json, os, pytest, time
        DEVICES = os.environ.get("CUDA_VISIBLE_DEVICES", "any").split(",")
        def use(count):
            start = time.monotonic()
            time.sleep(0.2)
            with open("spans", "a") as log: print(json.dumps([count, DEVICES, start, time.monotonic()]), file=log)
        @pytest.mark.parametrize("n", range(3))
        @pytest.mark.proctor(gpus=1)
        def test_one(n): use(1)
        @pytest.mark.proctor(gpus=2)
        def test_two(): use(2)
        @pytest.mark.proctor(gpus=3)
        def test_too_many(): use(3)
        @pytest.mark.parametrize("n", range(3))
        def test_unmarked(n): use(0)
    """
}
# Stands in for nvidia-ml-py: four devices, which list the pids in the file `on-gpu` for a few more looks.
NVML = {
    "lib/pynvml.py": """
        import os, types
        class NVMLError(Exception): pass
        def nvmlInit(): pass
        def nvmlShutdown(): pass
        def nvmlDeviceGetCount(): return 4
        def nvmlDeviceGetHandleByIndex(index): return index
        def nvmlDeviceGetUUID(handle): return f"GPU-{handle}abc"
        def nvmlDeviceGetName(handle): return "Stand-in"
        def nvmlDeviceGetComputeRunningProcesses(handle):
            if handle or not os.path.exists("on-gpu"): return []
            with open("looks", "a") as looks: looks.write("x")
            if os.path.getsize("looks") < 15: return [types.SimpleNamespace(pid=int(open("on-gpu").read()))]
            os.remove("on-gpu")
            return []
    """
}


@pytest.mark.parametrize(
    "options",
    [
        ["--gpus", "1,3"],
        ["--gpus", "1,3", "-n", "3"],
        thorough(["--gpus", "auto", "-n", "2", "--isolate", "module"]),
        ["-n", "2"],
    ],
)
def test_a_marked_test_has_its_devices_to_itself(project, options):
    result = project.write(SUITE | NVML).run(*options, env={"PYTHONPATH": "lib", "CUDA_VISIBLE_DEVICES": "1,3"})
    assert [each["subject"] for each in result.expect(10).incidents("gate")] == ["test_a.py::test_too_many"]
    spans = [json.loads(line) for line in project.read("spans").splitlines()]
    assert len(spans) == 7
    for count, devices, start, end in spans:
        assert set(devices) <= {"1", "3"} and count in (0, len(devices))
        beside = [other for other in spans if other[2] != start and other[2] < end and start < other[3]]
        assert not count or not any(set(devices) & set(other[1]) for other in beside)


def test_a_successor_waits_until_the_driver_has_let_go(project):
    project.write(NVML | {"test_a.py": """
        import os, pathlib
        LISTED_AT_START = os.path.exists("on-gpu")
        def test_dies():
            pathlib.Path("on-gpu").write_text(str(os.getpid()))
            os.abort()
        def test_next(): assert not LISTED_AT_START
    """})  # fmt: skip
    result = project.run("--gpus", "auto", "-n", "1", env={"PYTHONPATH": "lib"}).expect(1)
    assert list(result.verdicts.values()) == ["crashed", "passed"] and len(project.read("looks")) == 15
