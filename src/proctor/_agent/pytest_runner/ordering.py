"""What the session's hooks and options may do to the selection and the order of its tests."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Literal

import pytest

# Their `pytest_collection_modifyitems` treats a module the same whether or not it sees the whole suite, and has no
# opinion on which test comes first.
_NEUTRAL_PACKAGES = frozenset(
    {
        "_hypothesis_pytestplugin",
        "_proctor",
        "_pytest",
        "anyio",
        "proctor",
        "pytest_asyncio",
        "pytest_benchmark",
        "pytest_randomly",
        "syrupy",
        "xdist",
    }
)
# Their tests depend on the order even where it is already that of collection.
_ORDERING_PACKAGES = frozenset({"pytest_dependency", "pytest_django", "pytest_order", "pytest_ordering"})
ORDERING_OPTIONS = ("failedfirst", "newfirst", "stepwise", "stepwise_skip")


def _packages_with_an_opinion(config: pytest.Config) -> set[str]:
    hooks = config.hook.pytest_collection_modifyitems.get_hookimpls()
    # Plugins use this later hook to report, but a suite may change its tests there.
    hooks += (each for each in config.hook.pytest_collection_finish.get_hookimpls() if each.plugin_name.endswith(".py"))
    return {str(getattr(hook.function, "__module__", "")).partition(".")[0] for hook in hooks} - _NEUTRAL_PACKAGES


def needs_whole_suite(config: pytest.Config) -> bool:
    """Whether anything may choose or order tests by looking at all of them."""
    if any(getattr(config.option, name, False) for name in ("lf", *ORDERING_OPTIONS)):
        return True
    return bool(_packages_with_an_opinion(config) - {"pytest_django"})  # which sorts each module's tests as well


def order_of(config: pytest.Config, ranks: Sequence[int]) -> Literal["free", "kept", "strict"]:
    """`ranks` are the places that the tests had before any hook ran."""
    option, packages = config.option, _packages_with_an_opinion(config)
    known = (rank for rank in ranks if rank >= 0)
    if packages & _ORDERING_PACKAGES or (packages and any(a > b for a, b in itertools.pairwise(known))):
        return "strict"
    # Two options of xdist's ask for the order of collection.
    asked = getattr(option, "maxschedchunk", None) is not None or not getattr(option, "loadscopereorder", True)
    return "kept" if packages or asked or any(getattr(option, name, False) for name in ORDERING_OPTIONS) else "free"
