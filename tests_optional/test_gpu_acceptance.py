"""examples/gpu-acceptance under real torchrun, on the CPU.

Needs a C compiler, and on PATH the `torchrun` of an environment with torch. That environment need not have proctor.
"""

import hashlib
import json
import os
import re
import shutil
from pathlib import Path

import pytest
from support import REPOSITORY, SCRIPTS, Project

TORCHRUN = shutil.which("torchrun")

pytestmark = pytest.mark.skipif(not (TORCHRUN and shutil.which("cc")), reason="needs torchrun and cc on PATH")


@pytest.fixture
def example(tmp_path):
    project = Project(tmp_path / "project")
    litter = shutil.ignore_patterns("*.so", "out", ".proctor", "__pycache__")
    shutil.copytree(REPOSITORY / "examples/gpu-acceptance", project.path, dirs_exist_ok=True, ignore=litter)
    project.scripts = tmp_path / "bin"  # proctor as a tool: `python` is the one beside torchrun
    project.scripts.mkdir()
    (project.scripts / "proctor").symlink_to(SCRIPTS / "proctor")
    return project


def plan(example, *args, **env):
    tools = Path(TORCHRUN).parent
    env["PATH"] = f"{example.scripts}:{tools}:{os.environ['PATH']}"
    return example.run("--python", tools / "python", *args, command="plan", env=env)


def test_without_gpus_it_is_no_evidence(example):
    result = plan(example, CUDA_VISIBLE_DEVICES="").expect(10)
    assert "gpus>=2" in result.output and "found 0 GPUs" in result.output
    assert not (example.path / "src/allsum/reference.so").exists()


def test_the_cpu_variant_runs_through(example):
    result = plan(example, "--profile", "cpu", "--full").expect(0)
    assert [step["state"] for step in result.summary["steps"]] == ["ran"] * 5
    assert set(result.verdicts.values()) == {"passed"} and len(result.verdicts) == 8
    assert str(example.path / "src/allsum/__init__.py") in result.output

    units = [test for test in result.summary["tests"] if test["step"] == "unit"]
    assert len({test["attempts"][0]["pid"] for test in units}) == len({test["module"] for test in units}) == 2
    assert len(set(re.findall(r"rank [01] of 2 on cpu: total 12.090146, cache (\S+)", result.output))) == 2

    (artifact,) = result.summary["steps"][-1]["artifacts"]
    kept = (example.path / ".proctor/runs" / result.summary["id"] / artifact["kept"]).read_bytes()
    assert hashlib.sha256(kept).hexdigest() == artifact["sha256"] and json.loads(kept)["schema"] == "allsum.bench/1"


def test_prebuilt_without_a_build_is_no_evidence(example):
    result = plan(example, "--profile", "cpu", PREBUILT="1").expect(10)
    assert "reference.so" in result.incidents("gate")[0]["detail"]


def test_a_rank_that_hangs_is_named_and_none_survives(example):
    result = plan(example, "--profile", "cpu", "--only", "build,ranks", "--timeout", "45s", FAULT="hang").expect(1)
    assert result.verdicts["ranks"] == "timeout"
    (incident,) = result.incidents("timeout")
    stacks = {each["label"]: each.get("stack", "") for each in incident["processes"] if "rank" in each.get("label", "")}
    assert "misbehave" in stacks["rank 1"] and "all_reduce" in stacks["rank 0"], result.output
    assert "rank 1" in result.output


def test_a_rank_that_dies_is_named_and_none_survives(example):
    result = plan(example, "--profile", "cpu", "--only", "build,ranks", FAULT="die").expect(1)
    assert result.verdicts["ranks"] == "failed"
    assert re.search(r"rank\s*: 1 \(local_rank: 1\)\s+exitcode\s*: -9", result.output), result.output
