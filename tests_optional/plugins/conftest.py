from importlib.metadata import entry_points

import pytest
from support import Project


@pytest.fixture
def project_with(tmp_path):
    """Makes an empty project in which only these distributions' plugins are loaded, and proctor's."""

    def make(folder, *distributions):
        project, wanted = Project(tmp_path / folder), {*distributions, "pytest-proctor"}
        installed = [(each.dist.name.replace("_", "-"), each.name) for each in entry_points(group="pytest11")]
        assert wanted <= {distribution for distribution, _ in installed}
        project.unused_plugins = [name for distribution, name in installed if distribution not in wanted]
        return project

    return make
