"""The hooks that join services to a pytest session. They are registered when the first service starts."""

import sys
import threading
from collections.abc import Generator
from types import FrameType

import pytest

from proctor.testing._service import registry

_NAME = "proctor-services"


def install() -> bool:
    """False outside a pytest session."""
    config = _running_config()
    if config is not None and not config.pluginmanager.has_plugin(_NAME):
        config.pluginmanager.register(sys.modules[__name__], _NAME)
    return config is not None


def log_directory() -> str | None:
    """pytest's base temporary directory, which outlasts the run, so that the whole log can be read after a failure."""
    factory = getattr(_running_config(), "_tmp_path_factory", None)  # the fixture is out of reach here
    return str(factory.getbasetemp()) if factory else None


def _running_config() -> pytest.Config | None:
    if configs := getattr(sys.modules.get("proctor._plugin"), "configs", None):
        return configs[-1]  # type: ignore[no-any-return]
    # The plugin is switched off, or a conftest is still being imported. Then only the call stack knows.
    frame: FrameType | None = sys._current_frames().get(threading.main_thread().ident or 0) or sys._getframe()
    while frame:
        if frame.f_globals.get("__name__") in ("_pytest.main", "_pytest.config"):
            for value in frame.f_locals.values():
                if isinstance(value, pytest.Config):
                    return value
        frame = frame.f_back
    return None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup() -> Generator[None, None, None]:
    __tracebackhide__ = True
    registry.before_test()
    return (yield)


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_runtest_call() -> Generator[None, None, None]:
    __tracebackhide__ = True
    yield
    registry.after_body()


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_runtest_teardown() -> Generator[None, None, None]:
    __tracebackhide__ = True
    yield
    registry.after_test()


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(call: pytest.CallInfo[None]) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed:
        for title, text in registry.sections(call.excinfo.value if call.excinfo else None):
            # As a part of the failure, it reaches JUnit files too, and --show-capture does not hide it.
            if add_section := getattr(report.longrepr, "addsection", None):
                add_section(title, text)
            elif isinstance(report.longrepr, str):
                report.longrepr += f"\n{title}\n{text}"
            else:
                report.sections.append((title, text))
    return report
