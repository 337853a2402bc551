"""GPU handling against a real driver. Needs an idle NVIDIA GPU, and torch with CUDA beside proctor."""

import importlib.util
import json

import pytest
from support import Project

from proctor._os.gpus import visible_gpus

GPUS = visible_gpus()

pytestmark = pytest.mark.skipif(not (GPUS and importlib.util.find_spec("torch")), reason="needs a GPU and torch")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


def test_the_header_names_the_devices_and_a_requirement_counts_them(project):
    project.write({"test_a.py": "def test_a(): pass"})
    assert GPUS[0].name in project.run("--require", "gpus>=1").expect(0).output
    project.run("--require", f"gpus>={len(GPUS) + 1}").expect(10)
    project.run("--require", "gpus>=1", env={"CUDA_VISIBLE_DEVICES": ""}).expect(10)


def test_marked_tests_take_turns_on_a_device(project):
    project.write({"test_a.py": """
        import json, pytest, time, torch
        @pytest.mark.parametrize("n", range(3))
        @pytest.mark.proctor(gpus=1)
        def test_one(n):
            start = time.monotonic()
            assert torch.cuda.device_count() == 1 and torch.ones(8, device="cuda").sum() == 8
            with open("spans", "a") as log: print(json.dumps([start, time.monotonic()]), file=log)
        @pytest.mark.proctor(gpus=2)
        def test_two(): pass
    """})  # fmt: skip
    result = project.run("-n", "2", "--gpus", "auto", env={"CUDA_VISIBLE_DEVICES": GPUS[0].uuid}).expect(10)
    assert list(result.verdicts.values()) == ["passed"] * 3 + ["not_run"]
    spans = sorted(json.loads(line) for line in project.read("spans").splitlines())
    assert spans[0][1] < spans[1][0] and spans[1][1] < spans[2][0]


@pytest.mark.parametrize(("end", "verdict"), [("os.kill(os.getpid(), 9)", "crashed"), ("time.sleep(100)", "timeout")])
def test_a_successor_gets_the_memory_that_a_killed_worker_held(project, end, verdict):
    project.write({"test_a.py": f"""
        import os, pathlib, pytest, time, torch
        from proctor._os.gpus import process_ids
        LISTED_AT_START = process_ids()
        def take_most():
            return torch.empty(torch.cuda.mem_get_info()[1] * 2 // 3, dtype=torch.uint8, device="cuda")
        @pytest.mark.proctor(timeout=15)
        def test_dies():
            held = take_most()
            pathlib.Path("recognised").write_text(str(os.getpid() in process_ids()))
            {end}
        def test_next():
            assert not LISTED_AT_START
            take_most()
    """})  # fmt: skip
    result = project.run("-n", "1", "--gpus", "auto").expect(1)
    assert list(result.verdicts.values()) == [verdict, "passed"], result.output
    assert project.read("recognised") == "True", "NVML shows other pids than this container's"


@pytest.mark.parametrize("opens_gpu", [False, True])
def test_a_template_is_forked_unless_it_has_opened_the_gpu(project, opens_gpu):
    test = "import torch\ndef test_it(): assert torch.ones(8, device='cuda').sum() == 8"
    warm = "import torch\n" + "torch.ones(1, device='cuda')" * opens_gpu
    project.write({"warm.py": warm, "test_a.py": test, "test_b.py": test, "pytest.ini": "[pytest]\npythonpath = ."})
    result = project.run("--isolate", "module", "--preload", "warm").expect(0)
    assert ("started afresh" in result.output) == opens_gpu, result.output
