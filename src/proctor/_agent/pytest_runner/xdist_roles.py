"""Every imitation of pytest-xdist: what plugins and fixtures look for in its controller and its workers."""

from __future__ import annotations

import os
import sys
import uuid
from types import SimpleNamespace
from typing import Any

import pytest

from . import internals

_NOT_OFFERED = {"tx": "--tx", "px": "--px", "looponfail": "--looponfail", "rsyncdir": "--rsyncdir"}
_DISTRIBUTIONS = ("load", "loadfile", "loadscope", "loadgroup", "worksteal", "no")


def is_installed(config: pytest.Config) -> bool:
    return internals.has_hook(config, "pytest_xdist_auto_num_workers")


class _Hooks:
    @pytest.hookspec
    def pytest_configure_node(self, node: Node) -> None: ...

    @pytest.hookspec
    def pytest_testnodeready(self, node: Node) -> None: ...

    @pytest.hookspec
    def pytest_testnodedown(self, node: Node, error: object) -> None: ...

    @pytest.hookspec
    def pytest_xdist_node_collection_finished(self, node: Node, ids: list[str]) -> None: ...


class _StandIn:
    """xdist's fixtures and mark, where it is not installed."""

    def pytest_configure(self, config: pytest.Config) -> None:
        config.addinivalue_line("markers", "xdist_group(name): tests of one group run in one worker")

    @pytest.fixture(scope="session")
    def worker_id(self, request: pytest.FixtureRequest) -> str:
        return str(getattr(request.config, "workerinput", {}).get("workerid", "master"))

    @pytest.fixture(scope="session")
    def testrun_uid(self, request: pytest.FixtureRequest) -> str:
        return str(getattr(request.config, "workerinput", {}).get("testrunuid") or uuid.uuid4().hex)


def stand_in(config: pytest.Config, parser: pytest.Parser, args: list[str]) -> None:
    if not internals.has_hook(config, "pytest_configure_node"):
        config.pluginmanager.add_hookspecs(_Hooks)
    config.pluginmanager.register(_StandIn(), "proctor-xdist")
    # Only on demand, for a suite may have a --dist of its own; no plugin can have a -n.
    if any(arg.startswith(("-n", "--numprocesses")) for arg in args):
        group = parser.getgroup("proctor")
        group._addoption("-n", "--numprocesses", type=lambda text: text if text in ("auto", "logical") else int(text))
        group.addoption("--maxprocesses", type=int)
        group.addoption("--dist", choices=_DISTRIBUTIONS, default="no")
        config.known_args_namespace.numprocesses = parser.parse_known_args(args).numprocesses


def refuse_what_is_not_offered(config: pytest.Config) -> None:
    if is_installed(config):
        refused = [flag for name, flag in _NOT_OFFERED.items() if getattr(config.option, name, None)]
        if refused := refused + ["--dist each"] * (config.option.dist == "each"):
            raise pytest.UsageError(f"proctor does not offer {refused[0]}")


def take_workers(config: pytest.Config, cpus: int) -> tuple[int, str]:
    """How many workers were asked for, and how. xdist has resolved `auto` by now, and is left with nothing to start."""
    option = config.option
    if is_installed(config):
        count, option.tx = len(option.tx), []
    else:
        count = getattr(option, "numprocesses", None) or 0
        debugs = getattr(option, "usepdb", False)
        if isinstance(count, str):
            count = 0 if debugs else int(os.environ.get("PYTEST_XDIST_AUTO_NUM_WORKERS") or cpus)
        if count and debugs:
            raise pytest.UsageError("--pdb is incompatible with distributing tests; try using -n0")
        count = min(count, getattr(option, "maxprocesses", None) or count)
    dist = getattr(option, "dist", "load")
    return count, dist if dist in ("loadfile", "loadscope", "loadgroup") else "load"


def become_controller(config: pytest.Config, count: int, dist: str) -> None:
    config.option.numprocesses, config.option.dist = count, dist


def become_worker(options: Any) -> None:
    options.numprocesses = options.maxprocesses = None
    options.dist = "no"
    options.distload = options.looponfail = options.loadgroup = False


def group_of(item: pytest.Item) -> str:
    names = {
        str(mark.args[0] if mark.args else mark.kwargs.get("name", "default"))
        for mark in item.iter_markers("xdist_group")
    }
    return "_".join(sorted(names))


def worker_info() -> dict[str, Any]:
    return {
        "version": sys.version,
        "version_info": tuple(sys.version_info),
        "sysplatform": sys.platform,
        "platform": sys.platform,
        "executable": sys.executable,
        "cwd": os.getcwd(),
    }


class Node:
    """The controller's view of one worker process. It has a `workeroutput` only if that process finished."""

    workeroutput: dict[str, Any]

    def __init__(self, config: pytest.Config, worker: str, count: int, run: str) -> None:
        self.config = config
        self.workerinput = {"workerid": worker, "workercount": count, "testrunuid": run, "mainargv": sys.argv}
        self.workerinfo = {**worker_info(), "id": worker}
        remote = SimpleNamespace(platform=sys.platform, version_info=sys.version_info, executable=sys.executable)
        self.gateway = SimpleNamespace(id=worker, _rinfo=lambda: remote, spec=SimpleNamespace(popen=True, chdir=None))
        self.nodemanager = SimpleNamespace(roots=[], testrunuid=run)

    def __repr__(self) -> str:
        return f"<WorkerController {self.gateway.id}>"

    def sign(self, report: Any, index: int) -> None:
        report.node, report.item_index = self, index
        report.worker_id, report.testrun_uid = self.gateway.id, self.nodemanager.testrunuid
