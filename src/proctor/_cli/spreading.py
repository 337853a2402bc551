"""`--cluster` for `compare` and `hunt`. Nothing of it is imported unless it is given."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from proctor._engine.engine import Engine
from proctor._model.settings import Settings
from proctor._report.terminal.console import Terminal

if TYPE_CHECKING:
    from proctor._cluster.experiments import Experiments


@contextlib.contextmanager
def cluster_hosts(settings: Settings, engine: Engine, terminal: Terminal) -> Iterator["Experiments | None"]:
    if not settings.cluster:
        yield None
        return
    from proctor._cluster.cluster import connect
    from proctor._cluster.experiments import Experiments

    with connect(settings, engine, terminal) as cluster:
        yield Experiments(cluster, engine)
