"""From a setup that shows a symptom to the least of it that still does."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, TypeVar

from proctor._diagnose.experiments import SetupRunner
from proctor._diagnose.setup import Setup

Item = TypeVar("Item")

_MOST_CULPRITS = 8  # with more, the cause is the sheer number of tests, and singling them out would take for ever
_RUNS_TO_CONFIRM = 10


class _ShortOfTime(Exception):
    pass


class Narrowing:
    """`best` is the smallest setup so far.

    A quick narrowing assumes that one test is to blame and that every run tells the truth, so it spends one run on
    each halving, and its result is a guess. Otherwise nothing is dropped until `shows` has seen the symptom without it.
    """

    def __init__(
        self,
        runner: SetupRunner,
        target: str,
        start: Setup,
        base: Setup,
        shows: Callable[[Setup], bool],
        quick: bool = False,
    ) -> None:
        self.best = start
        self.complete = True
        self._runner, self._target, self._base, self._shows, self._quick = runner, target, base, shows, quick
        try:
            self._narrow_conditions()
            self._narrow_other_workers()
            if not self.best.beside:
                self._narrow_predecessors()
                self._narrow_imports()
                self._blame_imports()
        except _ShortOfTime:
            self.complete = False

    def _try(self, **changes: Any) -> bool:
        """Adopt the changes if the symptom stays."""
        setup = replace(self.best, **changes)
        if setup == self.best:
            return True
        if setup == self._base:
            return False
        if self._runner.time_left() < _RUNS_TO_CONFIRM * self._runner.estimate(self._base):
            raise _ShortOfTime
        if shown := self._shows(setup):
            self.best = setup
        return shown

    def _narrow_conditions(self) -> None:
        added = [each for each in self.best.conditions if each not in self._base.conditions]
        if added:
            self._try(before=(), beside=(), imports=(), imports_in_turn=False)
        if len(added) > 1 and self._try(conditions=self._base.conditions):
            return
        for condition in added:
            self._try(conditions=self.best.minus(condition).conditions)

    def _narrow_other_workers(self) -> None:
        """The tests that run before it stay as they are: they decide when it starts."""
        if not self.best.beside or self._try(beside=()):
            return

        def changes(pairs: Sequence[tuple[int, str]]) -> dict[str, Any]:
            workers = groupby(pairs, key=lambda pair: pair[0])
            return {"beside": tuple(tuple(test for _, test in order) for _, order in workers)}

        self._try(imports=())
        self._shrink([(worker, test) for worker, order in enumerate(self.best.beside) for test in order], changes)

    def _narrow_predecessors(self) -> None:
        if not self.best.before:
            return
        if self._quick:
            self.best = replace(self.best, imports=())
        elif not self._try(imports=()) and self._try(before=()):
            return
        if self.best.before[-1:] == (self._target,) and self._try(before=(self._target,)):
            return
        self._shrink(self.best.before, lambda tests: {"before": tuple(tests)})

    def _narrow_imports(self) -> None:
        if self.best.imports is None:
            present = {self._runner.module_of(test) for test in (*self.best.before, self._target)}
            others = tuple(module for module in self._runner.modules() if module not in present)
            if self._try(imports=()) or not self._try(imports=others):
                return
        self._shrink(self.best.imports or (), lambda modules: {"imports": tuple(modules)})

    def _blame_imports(self) -> None:
        """A test may seem guilty only because running it imports its module."""
        if len(self.best.before) > _MOST_CULPRITS or self.best.imports is None:
            return
        for test in self.best.before:
            others = tuple(each for each in self.best.before if each != test)
            module = self._runner.module_of(test)
            if module not in map(self._runner.module_of, (*others, self._target)):
                self._try(before=others, imports=(*(self.best.imports or ()), module))

    def _shrink(self, items: Sequence[Item], changes: Callable[[Sequence[Item]], dict[str, Any]]) -> None:
        # The later half goes first. If it does not show, it holds no test that cleans up either, for the whole showed.
        while len(items) > 1:
            early, late = items[: len(items) // 2], items[len(items) // 2 :]
            if self._try(**changes(late)):
                items = late
            elif self._quick:
                items, self.best = early, replace(self.best, **changes(early))
            elif self._try(**changes(early)):
                items = early
            else:
                return self._single_out(items, changes)

    def _single_out(self, items: Sequence[Item], changes: Callable[[Sequence[Item]], dict[str, Any]]) -> None:
        """For culprits that act together: the shortest prefix that shows ends in one, and so on for those before it."""
        needed: list[Item] = []
        while items and not (needed and self._try(**changes(needed))):
            if len(needed) == _MOST_CULPRITS:
                self.complete = False
                return
            harmless, enough = 0, len(items)
            while enough - harmless > 1:
                middle = (harmless + enough) // 2
                if self._try(**changes([*items[:middle], *needed])):
                    enough = middle
                else:
                    harmless = middle
            needed, items = [items[enough - 1], *needed], items[: enough - 1]
        for index in reversed(range(len(needed))):
            rest = [*needed[:index], *needed[index + 1 :]]
            if rest and self._try(**changes(rest)):
                needed = rest
