import shutil

import pytest
from support import REPOSITORY

from proctor._os.machine import usable_cpus


@pytest.fixture
def example(project):
    shutil.copytree(REPOSITORY / "examples" / "ci-stall", project.path, dirs_exist_ok=True)
    return project


@pytest.mark.skipif(usable_cpus() < 2, reason="needs two CPUs")
def test_it_passes_with_all_cpus(example):
    assert example.run("--timeout", "1m").expect(0).incidents("leak")


@pytest.mark.needs("affinity")
def test_it_passes_on_one_cpu_when_leaks_are_killed(example):
    result = example.run("--cpus", "1", "--leaks", "kill", "--timeout", "1m", "--env", "SCENARIOS=3").expect(0)
    assert not any(attempt.get("leaks_alive") for test in result.summary["tests"] for attempt in test["attempts"])


@pytest.mark.needs("affinity")
def test_the_plan_stalls_in_bulk(example):
    result = example.run("ci", "--grace", "0.2", command="plan").expect(1)
    steps = {step["name"]: (step["state"], step["exit_code"]) for step in result.summary["steps"]}
    assert steps == {"in-process": ("ran", 0), "bulk": ("ran", 1), "full": ("skipped", 0)}
    assert [incident["step"] for incident in result.incidents("timeout")] == ["bulk"]
