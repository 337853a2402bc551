"""Every imitation of pytest-xdist: what plugins and fixtures look for in its controller and its workers."""

from __future__ import annotations

import importlib
import os
import sys
from collections import Counter
from types import SimpleNamespace
from typing import Any

import pytest

from ...._protocol import commands
from .. import internals
from .base import Adapter

OPTIONS = ("-n", "--numprocesses", "--dist")  # that are proctor's too
_DISTRIBUTIONS = ("load", "loadfile", "loadscope", "loadgroup", "worksteal", "no")
_ELSEWHERE = "use -n for workers on this machine, and --cluster or --shard for several machines"
_UNSUPPORTED = {  # by the name under which the option is stored
    "tx": ("--tx", _ELSEWHERE),
    "px": ("--px", _ELSEWHERE),
    "rsyncdir": ("--rsyncdir", "--cluster copies the project to other machines"),
    "looponfail": ("--looponfail", "use `proctor watch`"),
}
_ENVIRONMENT = "proctor_environment"  # in `workerinput`: what hooks have put in the `env` of the worker's spec


def is_installed(config: pytest.Config) -> bool:
    return internals.has_hook(config, "pytest_xdist_auto_num_workers")


class Xdist(Adapter):
    def adjust_options(self, options: Any) -> None:
        if not self.agent.is_lead:
            options.numprocesses = options.maxprocesses = None
            options.dist = "no"
            options.distload = options.looponfail = options.loadgroup = False
            return
        if self.start.workers is not None:
            options.numprocesses = self.start.workers
        if self.start.dist:
            options.dist = self.start.dist if getattr(options, "numprocesses", None) else "no"


def refuse_unsupported(config: pytest.Config) -> None:
    if not is_installed(config):
        return
    refused = [entry for name, entry in _UNSUPPORTED.items() if getattr(config.option, name, None)]
    if config.option.dist == "each":
        refused.append(("--dist each", "use --repeat, or a plan with a step for each environment"))
    if not str(getattr(config.option, "maxworkerrestart", None) or 0).lstrip("-").isdecimal():
        raise pytest.UsageError("--max-worker-restart needs a whole number")
    if refused:
        raise pytest.UsageError("proctor does not offer xdist's {}: {}".format(*refused[0]))


# Where xdist is not installed.


class _Hooks:
    @pytest.hookspec
    def pytest_xdist_setupnodes(self, config: pytest.Config, specs: list[Any]) -> None: ...

    @pytest.hookspec
    def pytest_xdist_newgateway(self, gateway: Any) -> None: ...

    @pytest.hookspec
    def pytest_configure_node(self, node: Node) -> None: ...

    @pytest.hookspec
    def pytest_testnodeready(self, node: Node) -> None: ...

    @pytest.hookspec
    def pytest_testnodedown(self, node: Node, error: object) -> None: ...

    @pytest.hookspec
    def pytest_xdist_node_collection_finished(self, node: Node, ids: list[str]) -> None: ...

    @pytest.hookspec(firstresult=True)
    def pytest_handlecrashitem(self, crashitem: str, report: pytest.TestReport, sched: Any) -> None: ...


class _StandIn:
    """xdist's fixtures and mark."""

    def pytest_configure(self, config: pytest.Config) -> None:
        config.addinivalue_line("markers", "xdist_group(name): tests of one group run in one worker")

    @pytest.fixture(scope="session")
    def worker_id(self, request: pytest.FixtureRequest) -> str:
        return str(getattr(request.config, "workerinput", {}).get("workerid", "master"))

    @pytest.fixture(scope="session")
    def testrun_uid(self, request: pytest.FixtureRequest) -> str:
        return str(getattr(request.config, "workerinput", {}).get("testrunuid") or os.urandom(16).hex())


def stand_in(config: pytest.Config, parser: pytest.Parser, args: list[str]) -> bool:
    """Returns whether it has added xdist's options."""
    if is_installed(config):
        return False
    if not internals.has_hook(config, "pytest_configure_node"):
        config.pluginmanager.add_hookspecs(_Hooks)
    config.pluginmanager.register(_StandIn(), "proctor-xdist-fixtures")
    # Only on demand, because a suite may have a --dist of its own. No plugin can have a -n.
    if not any(arg.startswith(("-n", "--numprocesses")) for arg in args):
        return False
    group = parser.getgroup("proctor")
    internals.add_short_option(group, "-n", "--numprocesses", type=_worker_count)
    group.addoption("--maxprocesses", type=int)
    group.addoption("--max-worker-restart", dest="maxworkerrestart", type=int)
    group.addoption("--dist", choices=_DISTRIBUTIONS, default="no")
    config.known_args_namespace.numprocesses = parser.parse_known_args(args).numprocesses
    return True


def _worker_count(text: str) -> int | str:
    return text if text in ("auto", "logical") else int(text)


# In a worker.


def apply_environment(workerinput: dict[str, Any] | None) -> None:
    os.environ.update((workerinput or {}).pop(_ENVIRONMENT, {}))


def would_overlook(error: BaseException, start: commands.Start) -> bool:
    """xdist hears nothing from a worker after its session, so suites that make warnings errors never see a late one.

    An isolated module that runs beside no other is held to what a serial pytest would say.
    """
    is_parallel = start.role == "worker" and (start.modules is None or (start.workerinput or {})["workercount"] > 1)
    return is_parallel and all(isinstance(each, Warning) for each in getattr(error, "exceptions", [error]))


def group_of(item: pytest.Item) -> str:
    names = {
        str(mark.args[0] if mark.args else mark.kwargs.get("name", "default"))
        for mark in item.iter_markers("xdist_group")
    }
    return "_".join(sorted(names))


# In a lead.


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


class Node:
    """The controller's view of one worker process. It has a `workeroutput` only if that process finished."""

    workeroutput: dict[str, Any]
    basetemp: str | None = None

    def __init__(self, config: pytest.Config, spec: Any, manager: Any) -> None:
        self.config, self.nodemanager = config, manager
        self.workerinput = {
            "workerid": spec.id,
            "workercount": len(manager.specs),
            "testrunuid": manager.testrunuid,
            "mainargv": sys.argv,
        }
        self.workerinfo = {
            "id": spec.id,
            "spec": spec,
            "version": sys.version,
            "version_info": tuple(sys.version_info),
            "sysplatform": sys.platform,
            "platform": sys.platform,
            "executable": sys.executable,
            "cwd": os.getcwd(),
        }
        remote = SimpleNamespace(**{**self.workerinfo, "version_info": sys.version_info})
        self.gateway = SimpleNamespace(id=spec.id, _rinfo=lambda: remote, spec=spec, node=self)

    def __repr__(self) -> str:
        return f"<WorkerController {self.gateway.id}>"

    def sign(self, report: Any, index: int) -> None:
        report.node, report.item_index = self, index
        report.worker_id, report.testrun_uid = self.gateway.id, self.nodemanager.testrunuid


def _spec(name: str) -> Any:
    return SimpleNamespace(id=name, popen=True, chdir=None, python=None, env={})


class _DistributedSession:
    """Plugins and conftests look for xdist's by its name, to learn whether there are workers, or to stop them."""

    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.nodemanager = self.sched = None
        self.shouldstop: bool | str = False


def announce_workers(config: pytest.Config, count: int, dist: str) -> None:
    config.option.numprocesses, config.option.dist = count, dist
    config.pluginmanager.register(_DistributedSession(config), "dsession")


class Controller:
    """Calls the hooks that xdist calls in its controller. In a serial run there are no workers, and it does nothing."""

    def __init__(self, config: pytest.Config, start: commands.Start, workers: int) -> None:
        self.workers = workers
        self.nodes: dict[int, Node] = {}
        self.scheduler: Any = None  # the suite's own
        self.handles_crashes = bool(workers and config.hook.pytest_handlecrashitem.get_hookimpls())
        self._config = config
        self._session: Any = config.pluginmanager.getplugin("dsession")
        self._starts: Counter[str] = Counter()
        self._specs = {f"gw{number}": _spec(f"gw{number}") for number in range(workers)}
        run_id = getattr(config.option, "testrunuid", None) or start.run_id
        self._manager = SimpleNamespace(roots=[], testrunuid=run_id, specs=list(self._specs.values()), config=config)
        if workers:
            self._session.nodemanager = self._manager
            config.hook.pytest_xdist_setupnodes(config=config, specs=self._manager.specs)
        if workers and is_installed(config):
            config.option.tx = ["popen"] * workers  # by now xdist has decided to start nothing
            if config.hook.pytest_xdist_getremotemodule.get_hookimpls():
                raise pytest.UsageError(
                    "proctor does not offer xdist's hook pytest_xdist_getremotemodule: "
                    "put the workers' code in a plugin or a conftest, or run with -n 0"
                )
            if config.hook.pytest_xdist_make_scheduler.get_hookimpls():
                log = importlib.import_module("xdist.remote").Producer("dsession", enabled=config.option.debug)
                self.scheduler = config.hook.pytest_xdist_make_scheduler(config=config, log=log)

    @property
    def stop_reason(self) -> bool | str:
        return bool(self.workers) and self._session.shouldstop

    def add_node(self, worker: int, name: str) -> Node:
        spec = self._specs.get(name) or _spec(name)
        node = self.nodes[worker] = Node(self._config, spec, self._manager)
        self._config.hook.pytest_xdist_newgateway(gateway=node.gateway)
        if spec.env:
            node.workerinput[_ENVIRONMENT] = {key: str(value) for key, value in spec.env.items()}
        # pytest empties the directory that it is given, so each process has its own, beside the others.
        self._starts[name] += 1
        if base := internals.base_temp(self._config):
            again = f"-{self._starts[name]}" if self._starts[name] > 1 else ""
            node.basetemp = os.path.join(base, f"popen-{name}{again}")
        return node

    def plan(self, ids: list[str], groups: list[str]) -> list[list[int]]:
        from .xdist_scheduler import simulate

        nodes = [Node(self._config, spec, self._manager) for spec in self._manager.specs]
        return simulate(self.scheduler, nodes, ids, groups if self._config.option.dist == "loadgroup" else None)

    def handle_crash(self, worker: int, report: Any) -> bool:
        """Returns whether a hook wants the test to run again."""
        requeued: list[str] = []
        report.node = self.nodes.get(worker)
        scheduler = SimpleNamespace(
            config=self._config, nodes=[*self.nodes.values()], mark_test_pending=requeued.append
        )
        self._config.hook.pytest_handlecrashitem(crashitem=report.nodeid, report=report, sched=scheduler)
        return bool(requeued)
