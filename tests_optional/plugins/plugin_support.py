from importlib.metadata import entry_points

from support import Project


def project_with(path, *distributions):
    """An empty project in which only these distributions' plugins are loaded, and proctor's."""
    project, wanted = Project(path), {*distributions, "pytest-proctor"}
    installed = [(each.dist.name.replace("_", "-"), each.name) for each in entry_points(group="pytest11")]
    assert wanted <= {distribution for distribution, _ in installed}
    project.unused_plugins = [name for distribution, name in installed if distribution not in wanted]
    return project
