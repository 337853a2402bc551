import pytest
from support import Project


@pytest.fixture
def project(tmp_path):
    """An empty project in which to run the real command."""
    return Project(tmp_path / "project")
