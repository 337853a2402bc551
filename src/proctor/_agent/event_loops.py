"""What an interruption needs where the test is running an event loop."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

# The functions that run a loop until something is done, and the variable that holds it.
_RUNNERS = {("asyncio.base_events", "run_until_complete"): "future", ("asyncio.runners", "run"): "task"}
_LOOP_PACKAGES = ("asyncio", "selectors", "uvloop")


def _foreign_frames() -> Iterator[tuple[str, FrameType]]:
    """The stack without proctor's frames, innermost first, each with its module's name."""
    frame: FrameType | None = sys._getframe()
    while frame:
        if not (module := str(frame.f_globals.get("__name__"))).startswith("_proctor."):
            yield module, frame
        frame = frame.f_back


def may_catch_errors() -> bool:
    """asyncio and gevent log the exception of a callback or a background task and carry on, unless it is an exit."""
    return "gevent.hub" in sys.modules or any(
        module.startswith(("asyncio.", "uvloop")) for module, _ in _foreign_frames()
    )


def cancel_main_task() -> bool:
    """Cancel what asyncio is running, or it would go on in the next test that uses the same loop.

    Returns whether that is enough, since the loop is not held up by any other code. It is also the better way then: an
    exception in the loop's own code would skip the coroutine's `finally` blocks, and could leave the loop broken.
    """
    frames = list(_foreign_frames())
    places = ((_RUNNERS.get((module, frame.f_code.co_name)), frame) for module, frame in frames)
    task: Any = next((frame.f_locals.get(variable) for variable, frame in places if variable), None)
    if not hasattr(task, "get_loop") or task.done() or not task.get_loop().is_running():
        return False
    is_free = frames[0][0].partition(".")[0] in _LOOP_PACKAGES and sys.modules["asyncio"].current_task() is None
    if is_free or sys.modules["asyncio"].current_task() is not task:
        task.get_loop().call_soon_threadsafe(task.cancel)
    return is_free
