"""Every use of pytest's private parts."""

from __future__ import annotations

import contextlib
import functools
import importlib
import importlib.metadata
import io
import os
import sys
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any, Literal

import _pytest.assertion.rewrite
import _pytest.config
import _pytest.faulthandler
import _pytest.junitxml
import _pytest.nodes
import _pytest.warnings
import pluggy
import pytest

from ..replay_stream import LiveView

ConftestImportFailure = _pytest.config.ConftestImportFailure
JUNIT_KEY: Any = _pytest.junitxml.xml_key
_parse_id = getattr(getattr(_pytest.nodes, "NodeId", None), "parse", str)  # ids are objects from pytest 9.2 on


def main(args: list[str], plugins: list[object], style: str) -> int:
    """`pytest.main`, under the name that usage messages have on the command line."""
    inner = getattr(_pytest.config, "_main", None)
    if inner is None:
        return pytest.main(args, plugins)
    return int(inner(args=args, plugins=plugins, prog="python -m pytest" if style == "module" else "pytest"))


def excuse_missing_metadata() -> None:
    """A vendor's runtime may bundle pluggy without its metadata, which pytest needs for nothing but its header."""
    try:
        str(pluggy.__version__)
    except importlib.metadata.PackageNotFoundError:
        vars(pluggy)["__version__"] = "unknown"


def warm_up(plugins: Sequence[str]) -> None:
    """Import plugins through a throwaway Config's hook, so that their asserts are rewritten as ever."""
    config = _pytest.config.get_config()
    installed = _remember_distributions()
    with contextlib.suppress(Exception):  # whatever fails here, the session meets again and reports
        try:
            vars(config).update(_inicfg={}, inicfg={})  # as if it had found no configuration file
            hook = _pytest.assertion.install_importhook(config)
            for distribution in installed:
                if any(entry.group == "pytest11" for entry in distribution.entry_points):
                    files = (str(file) for file in distribution.files or [])
                    hook.mark_rewrite(*_pytest.config._iter_rewritable_modules(files))
            for name in plugins:
                hook.mark_rewrite(name.partition(".")[0])
                importlib.import_module(name)
        finally:
            config._ensure_unconfigure()
    for name in ("pdb", "_pytest._argcomplete"):  # every session imports these late
        with contextlib.suppress(ImportError):
            importlib.import_module(name)


def excuse_preloaded() -> None:
    """pytest warns of a plugin that was imported too early to be rewritten; under `-W error` that would be fatal."""
    hook: Any = _pytest.assertion.rewrite.AssertionRewritingHook
    preloaded, warn = set(sys.modules), hook._warn_already_imported
    hook._warn_already_imported = lambda self, name: None if name in preloaded else warn(self, name)


class _Remembering(importlib.metadata.PathDistribution):
    @functools.cached_property
    def entry_points(self) -> Any:
        return super().entry_points

    @functools.cached_property
    def files(self) -> Any:
        return super().files

    @functools.cached_property
    def metadata(self) -> Any:
        return super().metadata


_find_distributions = importlib.metadata.distributions


def _remember_distributions() -> list[importlib.metadata.Distribution]:
    """Reading every package's metadata, twice, is much of a session's start. A template does it for its forks."""
    path = sys.path[:]
    installed = [
        _Remembering(each._path) if type(each) is importlib.metadata.PathDistribution else each
        for each in _find_distributions()
    ]

    def distributions(**context: Any) -> Iterable[importlib.metadata.Distribution]:
        return installed if not context and sys.path == path else _find_distributions(**context)

    importlib.metadata.distributions = distributions
    return installed


def forget_distributions() -> None:
    importlib.metadata.distributions = _find_distributions


def has_hook(config: pytest.Config, name: str) -> bool:
    """Whether some plugin has declared it; an optional implementation alone does not count."""
    return hasattr(config.hook, name) and bool(getattr(config.hook, name).has_spec())


def describe_conftest_failure(error: Any) -> tuple[str, str]:
    """A line, and a traceback."""
    cause = error.__cause__ or error
    frames = traceback.extract_tb(cause.__traceback__)
    first = next((at for at, frame in enumerate(frames) if frame.filename == str(error.path)), len(frames))
    ending = traceback.format_exception_only(cause)
    reason = f"{error.path} cannot be imported: {ending[-1].strip().splitlines()[0]}"
    return reason, "".join(traceback.format_list(frames[first:]) + ending)


def option_names(parser: pytest.Parser) -> set[str]:
    groups = (*parser._groups, parser._anonymous)
    return {name for group in groups for option in group.options for name in option.names()}


def add_short_option(group: pytest.OptionGroup, *names: str, **attributes: Any) -> None:
    """pytest keeps lower-case short options to itself."""
    group._addoption(*names, **attributes)


def raw_setting(config: pytest.Config, name: str) -> Any:
    value = getattr(config, "_inicfg", {}).get(name)
    return getattr(value, "value", value)


def capture_files(config: pytest.Config) -> dict[Literal["stdout", "stderr"], int]:
    """The descriptors of the files into which output is captured."""
    capture = getattr(config.pluginmanager.getplugin("capturemanager"), "_global_capturing", None)
    files: dict[Any, int] = {}
    for name, stream in (("stdout", "out"), ("stderr", "err")):
        with contextlib.suppress(AttributeError, OSError):
            files[name] = getattr(capture, stream).tmpfile.fileno()
    return files


def capture_faulthandler_timeouts(config: pytest.Config) -> None:
    """Nobody reads a worker's own stderr, so the stacks of `faulthandler_timeout` join the test's captured output."""
    descriptor = config.stash.get(_pytest.faulthandler.fault_handler_stderr_fd_key, None)
    if descriptor is not None and (captured := capture_files(config).get("stderr")) is not None:
        os.dup2(captured, descriptor, inheritable=False)


def recording_collection_warnings(config: pytest.Config) -> contextlib.AbstractContextManager[object]:
    if not config.pluginmanager.hasplugin("warnings"):
        return contextlib.nullcontext()
    return _pytest.warnings.catch_warnings_for_item(config=config, ihook=config.hook, when="collect", item=None)


def errors_kept_by_unittest(item: pytest.Item) -> Sequence[BaseException]:
    """A `TestCase` does not raise its errors, but hands them to the item."""
    kept = getattr(item, "_excinfo", None)
    return [each.value for each in kept] if kept else ()


def reset_if_run_before(item: Any) -> None:
    """A second run gets a new instance of the test's class, and does not inherit the first one's output."""
    if getattr(item, "_request", None) is False:
        item._report_sections.clear()
        if vars(item).pop("_instance", None) is not None:
            item._obj = None


def stands_for_parameter(fixture: pytest.FixtureDef[Any]) -> bool:
    return getattr(fixture.func, "__name__", "") == "get_direct_param_fixture_func"


def fixture_objects(fixture: pytest.FixtureDef[Any]) -> list[object]:
    """A fixture's value, and its finalizers, which hold a generator's locals."""
    return [*(fixture.cached_result or ())[:1], *fixture._finalizers]


def shared_fixtures(item: pytest.Item) -> list[pytest.FixtureDef[Any]]:
    definitions = getattr(getattr(item, "_fixtureinfo", None), "name2fixturedefs", {})
    return [each[-1] for each in definitions.values() if each and each[-1].scope != "function"]


def choose_teardown_late(session: pytest.Session, choose: Callable[[pytest.Item | None], Any]) -> None:
    """Let `choose` replace the next item, by any node, at the moment when a teardown needs it."""
    state: Any = session._setupstate

    def tear_down(nextitem: pytest.Item | None) -> None:
        __tracebackhide__ = True
        node = choose(nextitem)
        if isinstance(node, pytest.Item) and node in state.stack:  # it runs again, with new fixtures of its own
            node = node.parent
        type(state).teardown_exact(state, node)

    state.teardown_exact = tear_down


def tear_down_for(session: pytest.Session, item: pytest.Item | None) -> None:
    """Between tests: end the fixtures that `item` does not share."""
    state = session._setupstate
    if state.stack:
        type(state).teardown_exact(state, item)


def base_temp(config: pytest.Config) -> str | None:
    factory = getattr(config, "_tmp_path_factory", None)
    return str(factory.getbasetemp()) if factory else None


def remember_seen(config: pytest.Config, ids: list[str]) -> None:
    """Tell `--nf` of tests that another process collected."""
    if plugin := config.pluginmanager.getplugin("nfplugin"):
        plugin.cached_nodeids.update(map(_parse_id, ids))


def stand_in_node(name: str) -> Any:
    """Enough of a node that another process collected, for `--lf`."""
    return SimpleNamespace(nodeid=name, id=_parse_id(name))


def restore_subtest(report: Any, data: dict[str, Any]) -> None:
    """Decoding quotes a subtest's arguments a second time."""
    if context := data.get("_subtest.context"):
        with contextlib.suppress(AttributeError):
            object.__setattr__(report.context, "kwargs", context["kwargs"])


class _Nowhere(io.TextIOBase):
    def write(self, text: str) -> int:
        return len(text)

    def flush(self) -> None:
        pass


class Screen:
    """pytest's terminal reporter, if there is one."""

    def __init__(self, config: pytest.Config) -> None:
        self._reporter: Any = config.pluginmanager.getplugin("terminalreporter")
        self._file: Any = None
        self._progress: Any = getattr(self._reporter, "_show_progress_info", False)

    def mute(self) -> None:
        if self._reporter and self._file is None:
            self._file, self._reporter._tw._file = self._reporter._tw._file, _Nowhere()

    def unmute(self) -> None:
        if self._file is not None:
            self._reporter._tw._file, self._file = self._file, None
            self._reporter._tw._current_line = ""
            self._reporter.currentfspath = None

    @contextlib.contextmanager
    def flushing_once(self) -> Iterator[None]:
        """The reporter flushes after every dot."""
        if self._reporter is None:
            yield
            return
        self._reporter.flush = lambda: None
        try:
            yield
        finally:
            del self._reporter.flush
            self._reporter.flush()

    def end_line(self) -> None:
        if self._reporter:
            self._reporter.ensure_newline()
            if self._reporter._tw.width_of_current_line:
                self._reporter._tw.line()
            self._reporter._tw.flush()

    def line(self, text: str) -> None:
        self.end_line()
        if self._reporter:
            self._reporter._tw.line(text)
            self._reporter._tw.flush()

    def record(self) -> deque[str]:
        """The last pieces of text that are written from now on."""
        written: deque[str] = deque(maxlen=200)
        if self._reporter:
            write = self._reporter._tw.write

            def keep_and_write(text: str, **markup: bool) -> None:
                written.append(text)
                write(text, **markup)

            self._reporter._tw.write = keep_and_write
        return written

    def postpone_collection_summary(self, session: pytest.Session) -> Callable[[], None]:
        """Hold back "collected N items", and the list of `--collect-only`, until the result is called."""
        for hook in session.config.hook.pytest_collection_finish.get_hookimpls():
            if hook.plugin is self._reporter:
                show, hook.function = hook.function, lambda *_: None  # type: ignore[misc]
                return functools.partial(show, session)  # type: ignore[return-value]
        return lambda: None

    def count_time_from(self, seconds_ago: float) -> None:
        """So that the closing line gives the time of the whole run."""
        with contextlib.suppress(AttributeError, TypeError):
            if hasattr(self._reporter, "_sessionstarttime"):
                self._reporter._sessionstarttime -= seconds_ago
            else:
                start = self._reporter._session_start
                object.__setattr__(start, "perf_count", start.perf_count - seconds_ago)

    def interleave(self) -> None:
        """Results of several modules will be mixed, so a line does not begin with a module's name."""
        if self._reporter:
            self._reporter.showfspath = False

    def show_progress(self, shown: bool) -> None:
        if self._reporter:
            self._reporter._show_progress_info = shown and self._progress

    def count_deselected(self, ids: list[str]) -> None:
        if self._reporter and ids:
            self._reporter.stats.setdefault("deselected", []).extend(SimpleNamespace(nodeid=each) for each in ids)

    def live_view(self) -> LiveView | None:
        writer = self._reporter and self._reporter._tw
        if not (writer and writer.hasmarkup and writer._file.isatty()):
            return None

        def write(text: str) -> None:
            writer._file.write(text)
            writer._file.flush()

        return LiveView(write, lambda: writer.width_of_current_line, writer.fullwidth)


def fail_fixture(fixture: pytest.FixtureDef[Any], request: Any, reason: str) -> None:
    """Fail a fixture's setup without running it, and let pytest remember that as it would."""
    error = pytest.fail.Exception(reason, pytrace=False)
    kept: Any = (error, None) if pytest.version_tuple >= (8, 3) else error
    fixture.cached_result = (None, fixture.cache_key(request), kept)
    raise error
