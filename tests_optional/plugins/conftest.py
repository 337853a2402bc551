import pytest
from support import Project


@pytest.fixture
def project(tmp_path):
    """An empty project in which every installed plugin is loaded."""
    project = Project(tmp_path / "project")
    project.unused_plugins.clear()
    return project
