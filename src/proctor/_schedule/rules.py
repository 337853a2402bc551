"""All that is fixed about a run before its tests are scheduled."""

from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct

from proctor._model.settings import Settings
from proctor._protocol.messages import CollectedTest


class Rules(Struct, frozen=True):
    settings: Settings
    workers: int  # 0 is serial: one lead after another runs the tests
    dist: str = "load"
    maxfail: int = 0
    max_restarts: int | None = None
    ramp: float = 0.0
    continues_after_errors: bool = False  # of collection
    has_own_scheduler: bool = False  # the suite's, whose plan the lead will send
    runs_tests: bool = True  # false where they are only to be listed
    order: Sequence[Sequence[str]] | None = None  # as in `Job`
    modules: Sequence[str] | None = None  # as in `Job`
    first: Sequence[str] = ()  # as in `Job`
    choose: Callable[[Sequence[CollectedTest]], Sequence[int]] | None = None  # the caller's own share of the tests
    seed_may_differ: bool = False  # the hash seed is the user's own, so the other shards may have another
    durations: Mapping[str, float] = {}  # of slow tests and modules in earlier runs
    shard_durations: Mapping[str, float] = {}  # from --shard-by

    @property
    def serial(self) -> bool:
        return not self.workers

    @property
    def isolated(self) -> bool:
        return self.settings.isolate != "none" and not self.serial

    @property
    def narrows(self) -> bool:
        """Whether some of the collected tests may be left out."""
        return self.order is not None or self.settings.shard is not None or bool(self.first or self.choose)

    @property
    def collects_on_demand(self) -> bool:
        """Whether each worker imports only the modules whose tests it runs."""
        needs_whole_suite = self.narrows or self.has_own_scheduler or self.dist == "loadgroup"
        return self.settings.fast and self.workers > 1 and not self.isolated and not needs_whole_suite


def imported_modules(modules: Sequence[str] | None, first: Sequence[str]) -> tuple[str, ...] | None:
    """The test modules that a job needs; None for all. The arguments are as in `Job`."""
    return None if modules is None else tuple(dict.fromkeys([*modules, *(each.partition("::")[0] for each in first)]))
