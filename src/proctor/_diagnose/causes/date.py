"""`date`: the test fails on some days, or at some times of day."""

import random
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime, timedelta

from proctor._config.options import Layer
from proctor._diagnose.causes.base import Cause, Clues, Probe
from proctor._diagnose.setup import Condition

_WEDNESDAY, _SATURDAY, _SUNDAY, _MONDAY = 2, 5, 6, 0


def _pinned(moment: str, remark: str = "") -> Condition:
    return Condition("date", f"with the date set to {moment}{remark and f', {remark}'}", {"pin_date": moment})


def _at(moment: datetime, remark: str) -> Condition:
    return _pinned(moment.isoformat(timespec="minutes"), remark)


def _days_ahead() -> Iterator[datetime]:
    noon = datetime.now().replace(hour=12, minute=0)
    return (noon + timedelta(days=count) for count in range(2, 9 * 366))


def _mid_month(weekday: int) -> datetime:
    return next(day for day in _days_ahead() if day.weekday() == weekday and 8 <= day.day <= 21)


def _next(month: int, day: int) -> datetime:
    return next(each for each in _days_ahead() if (each.month, each.day) == (month, day))


def _ordinary_day() -> Condition:
    return _at(_mid_month(_WEDNESDAY), "an ordinary day")


def _controlled(conditions: Iterable[Condition]) -> list[Condition]:
    """A test that compares the clock with a file's time fails on every date that is set, and the date is no cause."""
    return [replace(each, control=_ordinary_day()) for each in conditions]


def _likely() -> list[Condition]:
    return _controlled(
        [
            _at(_next(1, 31).replace(hour=23, minute=30), "late on a month's last day"),
            _at(_next(2, 29), "a leap day"),
            _at(_next(1, 1).replace(hour=0, minute=10), "a year's first minutes"),
            _at(_mid_month(_SUNDAY), "a Sunday"),
        ]
    )


def _less_likely() -> list[Condition]:
    return _controlled(
        [
            _at(_next(12, 31), "a year's last day"),
            _at(_next(7, 31).replace(hour=6), "a morning in summer"),
            _at(_mid_month(_SATURDAY), "a Saturday"),
            _at(_mid_month(_MONDAY).replace(hour=18), "a Monday evening"),
        ]
    )


class Date(Cause):
    name = "date"
    varied = "other dates"
    caveat = "It may fail on other dates too. Child processes, extension modules and files kept the real clock."

    def conditions_in(self, options: Layer) -> Iterable[Condition]:
        return [_pinned(options["pin_date"])] if options.get("pin_date") else []

    def for_a_suite(self, cpus: int, draw: random.Random) -> Iterable[Condition]:
        return _likely()

    def to_fail(self, clues: Clues) -> Iterable[Probe]:
        return clues.probes([*_controlled(_recorded(clues)), *_likely()])

    def to_fail_rarely(self, clues: Clues) -> Iterable[Probe]:
        return clues.probes(_less_likely())

    def to_pass(self, clues: Clues) -> Iterable[Probe]:
        """Something that the test relies on may have expired."""
        past = (_at(_mid_month(_WEDNESDAY) - timedelta(weeks=weeks), "in the past") for weeks in (52, 313))
        return clues.probes([*_recorded(clues), _ordinary_day(), *past])


def _recorded(clues: Clues) -> list[Condition]:
    try:
        moment = datetime.fromtimestamp(clues.puzzle.known.time)
    except (OverflowError, OSError, ValueError):
        return []
    return [_pinned(moment.isoformat(timespec="seconds"), "as recorded")] if clues.puzzle.known.time else []
