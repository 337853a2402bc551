"""Under `--isolate`, where something needs the whole suite: collecting it once, in processes that run no test."""

from collections import deque
from collections.abc import Sequence

from proctor._protocol.messages import Collected, CollectedTest
from proctor._schedule.decisions import Assignment

_MOST_TRIES = 4  # at the whole suite, each without the modules that ended the one before; then module by module


class Survey:
    """One process imports all the modules. Any that gives it trouble is then collected in a process of its own,
    since the trouble may be another module's doing."""

    def __init__(self, modules: Sequence[str]) -> None:
        self.found: list[CollectedTest] = []
        self.deselected: list[str] = []
        self._modules = modules
        self._troubled: list[str] = []  # modules, or folders
        self._tries = 0
        self._one_by_one: deque[str] | None = None

    def next_assignment(self) -> Assignment | None:
        """None when the survey is over."""
        if self._one_by_one is None:
            return Assignment("survey", skip=tuple(self._troubled))
        return Assignment("survey", modules=(self._one_by_one[0],)) if self._one_by_one else None

    def on_trouble(self, module: str) -> None:
        self._troubled.append(module)

    def on_collected(self, collected: Collected) -> None:
        self.deselected += collected.deselected
        if self._one_by_one is None:
            self.found += (test for test in collected.tests if not self._is_troubled(test.module))
            self._one_by_one = deque(filter(self._is_troubled, self._modules))
        else:
            self.found += collected.tests
            self.skip_module()

    def skip_module(self) -> None:
        if self._one_by_one:
            self._one_by_one.popleft()

    def on_death(self, module: str | None) -> None:
        """Of a process that was importing all the modules."""
        self._tries += 1
        if module is None or self._tries >= _MOST_TRIES:
            self._one_by_one = deque(self._modules)
        else:
            self._troubled.append(module)

    def _is_troubled(self, module: str) -> bool:
        return any(name in (module, ".") or module.startswith(f"{name}/") for name in self._troubled)
