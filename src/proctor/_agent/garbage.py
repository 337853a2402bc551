"""Keeps the garbage collector out of start-up, collection and exit, where it would visit every object to free a few.

The suite never finds the collector disabled. Only full collections are put off, by raising the last threshold. That is
put back before the first test, or as soon as any code asks for the thresholds or sets them.

Young collections go on. They are cheap, and they keep the collector's lists close to the order of memory: after one
large young collection in their place, every full collection in the tests took a third longer.
"""

import atexit
import gc

_NEVER = 1 << 30
_MOST_GROWTH = 128 << 20  # bytes; a few containers in a cycle can hold on to large buffers

_get_threshold, _set_threshold = gc.get_threshold, gc.set_threshold
_frozen_by_python = gc.get_freeze_count()  # Python 3.12 begins with some
_usual: tuple[int, ...] = ()  # the thresholds to go back to; empty unless paused
_resident = 0
_is_frozen_for_now = _is_frozen_for_good = False


def pause() -> None:
    global _usual
    _usual = _get_threshold()
    _set_threshold(*_usual[:2], _NEVER)
    vars(gc).update(get_threshold=_resume_and_get, set_threshold=_resume_and_set)


def _restore() -> None:
    global _usual
    if _usual:
        _set_threshold(*_usual)
        vars(gc).update(get_threshold=_get_threshold, set_threshold=_set_threshold)
        _usual = ()


def _resume_and_get() -> tuple[int, ...]:
    _restore()
    return _get_threshold()


def _resume_and_set(*thresholds: int) -> None:
    _restore()
    _set_threshold(*thresholds)


def limit_growth(resident: int) -> None:
    """Between two modules: collect if the process has grown much, and by half, since the last time."""
    global _resident
    if _usual and gc.isenabled() and (not _resident or resident > _resident + max(_MOST_GROWTH, _resident // 2)):
        if _resident:
            gc.collect()
        _resident = resident


def resume(fast: bool) -> None:
    """Collection is over. With `fast`, what is alive now is never looked at again."""
    if fast:
        set_aside(for_good=True)
    elif _usual and gc.isenabled() and not _has_frozen():
        gc.collect(1)
        set_aside(for_good=False)  # which also resets the counts by which a full collection is overdue
    _restore()


def set_aside(for_good: bool) -> None:
    """Freeze all objects, or else move them to the oldest generation. Neither visits them, so a fork copies no page."""
    global _is_frozen_for_good
    _is_frozen_for_good = for_good
    gc.freeze()
    if not for_good:
        gc.unfreeze()


def _has_frozen() -> bool:
    return _is_frozen_for_good or gc.get_freeze_count() > _frozen_by_python  # counting them is slow


def full_collections() -> int:
    return int(gc.get_stats()[-1]["collections"])


def freeze_for_now() -> None:
    """Just after a full collection, since another would find nothing more among these objects. `thaw` ends it."""
    global _is_frozen_for_now
    if not _has_frozen():
        _is_frozen_for_now = True
        gc.freeze()


def thaw() -> None:
    if _is_frozen_for_now:
        gc.unfreeze()


def shorten_exit(fast: bool) -> None:
    """Call it before any of the suite's code, so that it acts after all of the suite's `atexit` functions.

    Python collects before it takes the modules apart and again afterwards, and a disabled collector skips the first.
    With `fast` neither finds anything, so objects in cycles are not finalised.
    """

    def at_exit() -> None:
        if gc.isenabled():
            gc.collect(1)
            gc.disable()
        if fast:
            gc.freeze()

    atexit.register(at_exit)
