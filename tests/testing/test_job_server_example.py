import shutil

import pytest
from support import REPOSITORY

pytest.importorskip("grpc")


@pytest.fixture
def example(project):
    shutil.copytree(REPOSITORY / "examples/job-server", project.path, dirs_exist_ok=True)
    return project


@pytest.mark.needs("signals")
def test_before_fails_opaquely_when_the_restart_window_is_wide(example):
    output = example.command("pytest", "before", env={"MONITOR_INTERVAL": "60"}).expect(1).output
    assert "1 failed, 1 passed" in output
    assert "assert 'PROCESSING' == 'COMPLETED'" in output
    assert "worker" not in output


@pytest.mark.needs("signals")
def test_after_passes(example):
    assert "8 passed" in example.command("pytest", "after").expect(0).output
    assert not example.survivors()
