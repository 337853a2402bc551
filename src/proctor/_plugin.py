"""The pytest plugin that every session loads, supervised or not.

It imports next to nothing of proctor's unless `--proctor` is given, and has no per-test hook.
"""

import os
import shlex
import sys
from typing import Any

import pytest

from proctor._caller import REPORTS_VARIABLE

AGENT = "proctor-agent"  # the name of a plugin that only a supervised session has

# The sessions under way, innermost last. `proctor.testing` adds its hooks to one when a service first starts.
configs: list[pytest.Config] = []

_UNENFORCED = pytest.StashKey[bool]()


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    group = parser.getgroup("proctor")
    about = "Supervise this run, as `proctor run` does. Give any option of proctor's as --proctor-NAME."
    group.addoption("--proctor", action="store_true", help=about)
    group.addoption("--no-proctor", action="store_false", dest="proctor", help="Take back an earlier --proctor.")
    config = pluginmanager.get_plugin("pytestconfig")
    if config is not None and any("-proctor" in word for word in _all_arguments(config)):
        from proctor._caller.takeover import take_over

        take_over(config, supervised=pluginmanager.has_plugin(AGENT))


def _all_arguments(config: pytest.Config) -> list[str]:
    try:
        addopts = [*config.getini("addopts"), *shlex.split(os.environ.get("PYTEST_ADDOPTS", ""))]
    except (ValueError, AttributeError):  # the plugin was loaded before pytest read its configuration
        return ["--proctor"]
    return [*addopts, *map(str, config.invocation_params.args)]


def pytest_configure(config: pytest.Config) -> None:
    keys = "timeout, retries, isolate, lock, alone, gpus, leaks, max_memory"
    config.addinivalue_line("markers", f"proctor({keys}): how proctor treats this test")
    configs.append(config)
    config.add_cleanup(lambda: configs.remove(config))
    if config.pluginmanager.has_plugin(AGENT) and (REPORTS_VARIABLE in os.environ or "vscode_pytest" in sys.modules):
        from proctor._caller.lead import serve_caller

        serve_caller(config, os.environ.pop(REPORTS_VARIABLE, ""))


def pytest_collection_finish(session: pytest.Session) -> None:
    config = session.config
    if config.pluginmanager.has_plugin(AGENT) or config.option.collectonly or config.option.proctor:
        return
    if any("proctor" in item.keywords and item.get_closest_marker("proctor") for item in session.items):
        config.stash[_UNENFORCED] = True
        getattr(config, "workeroutput", {})["proctor_unenforced"] = True


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node: Any) -> None:
    """Under xdist only the workers collect."""
    if getattr(node, "workeroutput", {}).get("proctor_unenforced"):
        node.config.stash[_UNENFORCED] = True


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    if _UNENFORCED in config.stash:
        terminalreporter.write_line("proctor: @pytest.mark.proctor is not enforced in this run; add --proctor")
