import asyncio
import os
import signal
import sys

import pytest
from support import PATIENCE

from proctor.testing import Service, ServiceError, WaitTimeout, span, wait_until, wait_until_async


def under_asyncio(probe, *args, **options):
    async def later():
        await asyncio.sleep(0)
        return probe()

    return asyncio.run(wait_until_async(later, *args, **options))


def with_a_plain_probe(*args, **options):
    return asyncio.run(wait_until_async(*args, **options))


def under_trio(probe, *args, **options):
    trio = pytest.importorskip("trio")

    async def later():
        await trio.sleep(0)
        return probe()

    return trio.run(lambda: wait_until_async(later, *args, **options))


@pytest.fixture(params=[wait_until, under_asyncio, with_a_plain_probe, under_trio])
def wait(request):
    return request.param


def test_the_first_accepted_value_is_returned_even_if_false(wait):
    values = iter([None, "", "up", 2, 0, -1])
    assert wait(lambda: next(values), timeout=PATIENCE, interval=0) == "up"
    assert wait(lambda: next(values), lambda left: left == 0, timeout=PATIENCE, interval=0.001) == 0


def test_a_timeout_says_what_was_last_seen(wait):
    polls = []
    with pytest.raises(WaitTimeout) as timeout:
        wait(lambda: polls.append(1) or f"state {len(polls)}", str.isdigit, timeout=0.1, interval=0.03, what="the job")
    error = timeout.value
    assert isinstance(error, AssertionError)
    assert error.elapsed >= 0.1
    assert error.polls == len(polls) <= 5
    assert f"for the job after {error.elapsed:.1f}s and {len(polls)} poll" in str(error)
    assert str(error).endswith(f"the last value was 'state {len(polls)}'")


def test_there_is_always_one_poll_and_one_at_the_limit(wait):
    assert wait(lambda: "there", timeout=0) == "there"
    assert wait(iter([False, True]).__next__, timeout=0.3, interval=3600)


def test_a_probe_that_raises_ends_the_wait(wait):
    with pytest.raises(KeyError, match="column"):
        wait(lambda: {}["column"], timeout=3600)


@pytest.mark.needs("sh")
def test_a_services_death_ends_the_wait(wait):
    with Service(["sleep", "100"], ready=lambda _: True) as service, pytest.raises(ServiceError, match="SIGTERM"):
        wait(lambda: os.kill(service.pid, signal.SIGTERM), timeout=3600, interval=3600, service=service)


@pytest.mark.parametrize("library", ["asyncio", "trio"])
def test_an_async_probe_that_hangs_is_cancelled(library, monkeypatch):
    loop = pytest.importorskip(library)
    monkeypatch.setattr("proctor.testing._wait._LAST_ANSWER_PATIENCE", 0.05)

    def waiting():
        return wait_until_async(lambda: loop.sleep(3600), timeout=0.01)

    with pytest.raises(WaitTimeout, match="the probe did not return"):
        loop.run(waiting() if library == "asyncio" else waiting)


def test_an_async_probe_is_not_taken_for_true():
    with pytest.raises(TypeError, match="wait_until_async"):
        wait_until(lambda: asyncio.sleep(0, False), timeout=1)


def test_a_value_is_not_taken_for_a_probe():
    with pytest.raises(TypeError, match="probe must be a function"):
        wait_until(True, timeout=1)


def test_a_frozen_clock_does_not_stop_the_limit(monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(WaitTimeout):
        for name in ("monotonic", "time", "sleep"):
            patch.setattr(f"time.{name}", lambda *_: 0)
        wait_until(lambda: False, timeout=0.05, interval=0.01)


def test_a_span_lets_exceptions_through():
    with pytest.raises(KeyError), span("part"):
        raise KeyError


def test_the_import_is_light(project):
    heavy = "{'pytest', 'asyncio', 'socket', 'http', 'unittest', 'grpc', 'msgspec', 'inspect', 'tempfile'}"
    check = (
        f"import sys; old = set(sys.modules); from proctor.testing import *; print({heavy} & set(sys.modules) - old)"
    )
    assert project.command(sys.executable, "-c", check).output == "set()\n"
