"""`pytest --proctor`: the calling process runs no test and loads no conftest. It starts `proctor run`, and waits."""

import contextlib
import copy
import json
import os
import stat
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from proctor._caller import REPORTS_VARIABLE

_RUN_NO_TESTS = ("collectonly", "help", "version", "markers", "showfixtures", "show_fixtures_per_test", "cacheshow")
_POLL = 0.02  # seconds between looks at the reports and the output

# The working directory leaves `sys.path`, so that no file of the project shadows a module that the supervisor needs.
_SUPERVISOR = """\
import sys
sys.path[:] = [*filter(None, sys.path), sys.argv[1]]
from proctor._cli.for_pytest import main
sys.exit(main(sys.argv[2]))
"""


def take_over(config: pytest.Config, supervised: bool) -> None:
    """Decide about `--proctor` at the last moment before conftests are loaded.

    No hook of a plugin can keep other plugins from starting up, so this replaces the hook's caller.
    """
    hooks: Any = config.hook
    load_conftests = hooks.pytest_load_initial_conftests
    environment = dict(os.environ)

    def decide(early_config: pytest.Config, args: list[str], parser: pytest.Parser) -> object:
        hooks.pytest_load_initial_conftests = load_conftests
        has_own = any(word.startswith("--proctor-") for word in args)
        own = _remove_options(config, args, parser) if has_own else []
        options = config.known_args_namespace
        if own and not (supervised or options.proctor or "--no-proctor" in args):
            raise pytest.UsageError(f"{own[0].partition('=')[0]} has no effect without --proctor")
        if supervised or not options.proctor:
            return load_conftests(early_config=config, args=args, parser=parser)
        lists = any(getattr(options, name, None) for name in _RUN_NO_TESTS)
        if lists or _under_debugger():
            if not lists:
                print("proctor: this run is not supervised, so that the debugger's breakpoints work", file=sys.stderr)
            _remove_options(config, args, parser, workers=True)  # xdist may be missing, and would hide breakpoints
            return load_conftests(early_config=config, args=args, parser=parser)
        vars(config.option).update(vars(options))
        vars(config.option).pop("file_or_dir", None)  # argparse warns if it finds a positional argument set already
        args[:] = [os.curdir]  # a conftest's options would be refused here
        run_session = hooks.pytest_cmdline_main
        hooks.pytest_cmdline_main = _Replacement(lambda config: _supervise(config, own, environment), run_session)
        return None

    if hasattr(load_conftests, "get_hookimpls"):
        hooks.pytest_load_initial_conftests = _Replacement(decide, load_conftests)


class _Replacement:
    """Stands in for a hook's caller, with which plugins that load later still register."""

    def __init__(self, function: Any, caller: Any) -> None:
        self._function, self._caller = function, caller

    def __call__(self, **arguments: object) -> object:
        return self._function(**arguments)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._caller, name)


def _remove_options(config: pytest.Config, args: list[str], parser: pytest.Parser, workers: bool = False) -> list[str]:
    """Take each `--proctor-NAME` out of pytest's arguments, with `workers` also `-n` and `--dist`, and return them."""
    from proctor._config.command_line import WORKER_OPTIONS, take_prefixed

    own, args[:] = take_prefixed(args, WORKER_OPTIONS if workers else ())
    config.known_args_namespace = parser.parse_known_args(args, namespace=copy.copy(config.option))
    return own


def _under_debugger() -> bool:
    """VS Code's debugpy and PyCharm's debugger are both built on pydevd."""
    find_debugger = getattr(sys.modules.get("pydevd"), "get_global_debugger", None)
    return find_debugger is not None and find_debugger() is not None


def _supervise(config: pytest.Config, own: list[str], environment: dict[str, str]) -> int:
    from proctor._caller.coverage import measuring
    from proctor._caller.replay import Replay
    from proctor._config.command_line import WORKER_OPTIONS, take_prefixed
    from proctor._os.delegate import delegate

    given = config.invocation_params.plugins or ()
    objects = [plugin for plugin in given if not isinstance(plugin, str)]
    replay = Replay(config, objects)
    # The supervised pytest reads addopts itself, so it gets only the arguments of the call.
    typed, args = take_prefixed(
        list(map(str, config.invocation_params.args)), [*WORKER_OPTIONS, "--junitxml", "--junit-xml"]
    )
    named = [f"-p{plugin}" for plugin in given if isinstance(plugin, str)]
    args = [word for word in replay.without_their_options(args) if word != "--proctor"]
    args = [*own, *typed, "--", *named, *args]

    with tempfile.TemporaryDirectory(prefix="proctor-") as name, measuring() as coverage, _editors_pipe_held_open():
        request, reports, output = (Path(name, each) for each in ("request.json", "reports.jsonl", "output"))
        facts = {"args": args, "sys_path": sys.path, "coverage": coverage, "caller": os.getpid()}
        request.write_text(json.dumps(facts, default=str), encoding="utf-8")
        environment = environment | {REPORTS_VARIABLE: str(reports) if objects else ""}
        flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
        argv = [sys.executable, *flags, "-c", _SUPERVISOR, str(Path(__file__).parents[2]), str(request)]
        # A child cannot write to a notebook's stdout, and it must not break into an object's message to an editor.
        relayed = bool(objects and not sys.stdout.isatty()) or sys.stdout is not sys.__stdout__
        sys.stdout.flush()
        with (
            replay.session(reports),
            output.open("ab") as sink,
            output.open(encoding=getattr(sys.__stdout__, "encoding", None), errors="replace", newline="") as printed,
            delegate(argv, environment, sink.fileno() if relayed else None) as wait,
        ):
            status = None if objects or relayed else wait(True)
            while status is None:
                time.sleep(_POLL)
                status = wait(False)
                print(printed.read(), end="", flush=True)
                replay.catch_up()
            replay.status = status
    return replay.status


@contextlib.contextmanager
def _editors_pipe_held_open() -> Iterator[None]:
    """VS Code stops reading results when its pipe has no writer, as would happen when a test crashes its process."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(KeyError, OSError):
            if stat.S_ISFIFO(os.stat(path := os.environ["TEST_RUN_PIPE"]).st_mode):
                stack.enter_context(open(path, "wb"))
        yield
