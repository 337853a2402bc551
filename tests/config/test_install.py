"""proctor is installed beside a project's own packages, so it must bring few, and none that the project notices."""

from importlib import metadata

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name


def installed_by(name):
    """The package, and all that a plain install of it brings."""
    requirements = map(Requirement, metadata.requires(name) or ())
    needed = [each.name for each in requirements if not each.marker or each.marker.evaluate({"extra": ""})]
    return {canonicalize_name(name)}.union(*map(installed_by, needed))


ADDED = installed_by("pytest-proctor") - installed_by("pytest")


def test_it_adds_at_most_twelve_packages():
    assert len(ADDED) <= 12, sorted(ADDED)


def test_it_switches_on_no_pytest_plugin_but_its_own():
    plugins = {name for name in ADDED if metadata.distribution(name).entry_points.select(group="pytest11")}
    assert plugins == {"pytest-proctor"}


def test_it_needs_none_of_the_packages_that_projects_often_pin():
    assert ADDED.isdisjoint({"click", "rich", "httpx", "jsonschema", "pydantic", "requests"})
