"""Under `--isolate`: finding the modules and, where something needs the whole suite, fixing the selection once."""

from __future__ import annotations

from collections import deque
from typing import TYPE_CHECKING

from proctor._engine.catalog import Described
from proctor._engine.units import own_units
from proctor._engine.worker import Brief
from proctor._store import durations

if TYPE_CHECKING:
    from proctor._engine.pool import Pool
    from proctor._engine.worker import Worker

_SURVEY_TRIES = 4  # at the whole suite, each without the modules that ended the last; then module by module


async def prepare(pool: Pool) -> None:
    """Leaves the pool with modules to collect and run, or with units of known tests."""
    scout = await pool.run_errand(Brief("scout"))
    if scout is None or scout.listed is None:
        return
    modules, whole_suite = scout.listed
    suite = pool.suite
    wanted = suite.stage.job.modules
    modules = [each for each in modules if each not in suite.lost_modules and (wanted is None or each in wanted)]
    if whole_suite or suite.selection.narrows:
        await _select(pool, modules)
    else:
        seconds = durations.load() if pool.size > 1 else {}
        pool.modules = deque(sorted(modules, key=lambda module: -seconds.get(module, 0.0)))
        pool.uncollected = len(modules)


async def _select(pool: Pool, modules: list[str]) -> None:
    """One short-lived process imports them all. A module that it has trouble with is collected in its own."""
    suite, found, deselected = pool.suite, list[Described](), list[str]()
    apart: list[str] = []
    for _ in range(_SURVEY_TRIES):
        worker = await pool.run_errand(Brief("survey"), avoid=apart)
        if worker is None:
            return
        if worker.ready:
            apart += worker.troubled_modules
            found, deselected = [test for test in worker.described if test[1] not in apart], worker.deselected
            break
        apart += [worker.subject] if worker.subject else modules
    else:
        apart = modules
    for module in (each for each in modules if any(_within(each, name) for name in apart)):
        alone: Worker | None = await pool.run_errand(Brief("survey", [module]))
        if alone is None:
            return
        found, deselected = found + alone.described, deselected + alone.deselected
    pool.fix_selection(found, deselected)
    indexes = suite.refuse_impossible(range(len(suite.cases)))
    pool.schedule.add(own_units(suite.cases, indexes, each_test=suite.settings.isolate == "test"))


def _within(module: str, name: str) -> bool:
    return name in (module, ".") or module.startswith(f"{name}/")
