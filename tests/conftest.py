import pytest
from facilities import missing
from support import Project


def pytest_runtest_setup(item):
    for mark in item.iter_markers("needs"):
        for lack in filter(None, map(missing, mark.args)):
            pytest.skip(f"needs {lack}")


@pytest.fixture
def project(tmp_path):
    """An empty project in which to run the real command."""
    return Project(tmp_path / "project")
