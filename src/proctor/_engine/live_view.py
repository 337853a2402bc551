"""The lines that show, on a terminal, what each worker is running."""

from collections.abc import Iterable

from proctor._engine.worker import Worker
from proctor._model.text import plural, show_duration

_MOST_LINES = 12


def live_lines(workers: Iterable[Worker]) -> list[str]:
    """By seat; where there are too many, those that have been at it longest."""
    rows = [_row(worker) for worker in sorted(workers, key=lambda worker: worker.seat)]
    if (hidden := len(rows) - _MOST_LINES) > 0:
        return [
            *(line for _, line in sorted(rows, reverse=True)[:_MOST_LINES]),
            f"  and {plural(hidden, 'more worker')}",
        ]
    return [line for _, line in rows]


def _row(worker: Worker) -> tuple[float, str]:
    stage = worker.stage
    in_phase = stage.engine.signals.now() - worker.began
    age = in_phase if worker.test_began is None else stage.run.elapsed() - worker.test_began
    doing = worker.doing().removeprefix(f"{worker.worker} ") if worker.is_expected_to_move() else "waiting"
    shown = "".join(char if char.isprintable() else "?" for char in doing)
    return age, f"  {worker.worker:<5}{show_duration(round(age, 1)):>7}  {shown}"
