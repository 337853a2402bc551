"""The lines that show, on a terminal, what each worker is running."""

from collections.abc import Iterable

from proctor._model.text import plural, show_duration
from proctor._worker.clock import Now
from proctor._worker.worker import Worker

_MOST_LINES = 12


def live_lines(workers: Iterable[Worker], now: Now) -> list[str]:
    """By name; where there are too many, those that have been at it longest."""
    rows = [_row(worker, now) for worker in sorted(workers, key=lambda each: (len(each.place.name), each.place.name))]
    if (hidden := len(rows) - _MOST_LINES) <= 0:
        return [line for _, line in rows]
    return [*(line for _, line in sorted(rows, reverse=True)[:_MOST_LINES]), f"  and {plural(hidden, 'more worker')}"]


def _row(worker: Worker, now: Now) -> tuple[float, str]:
    name, progress = worker.place.name, worker.progress
    age = now.elapsed - progress.running.attempt.start if progress.running else now.clock - progress.clock.began
    doing = "waiting" if progress.is_waiting else worker.doing().removeprefix(f"{name} ")
    shown = "".join(char if char.isprintable() else "?" for char in doing)
    return age, f"  {name:<5}{show_duration(round(max(age, 0.0), 1)):>7}  {shown}"
