"""Needs PowerShell's `pwsh` on PATH."""

import shutil

import pytest
from support import REPOSITORY, Project

pytestmark = pytest.mark.skipif(not shutil.which("pwsh"), reason="PowerShell's pwsh is not on PATH")


@pytest.fixture
def example(tmp_path):
    project = Project(tmp_path / "project")
    shutil.copytree(REPOSITORY / "examples/interpreter-cache", project.path, dirs_exist_ok=True)
    return project


def test_before_blames_the_installer(example):
    assert "tool.txt" in example.command("pytest", "test_before.py", "--tb=short").expect(1).output


def test_after_names_the_crash_and_recovers(example):
    output = example.command("pytest", "test_after.py", "-s").expect(0).output
    assert "4 passed" in output and "pwsh gave no verdict" in output
