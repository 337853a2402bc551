"""pytest's own plugins: the log file, the cache, `--lf` and `--sw`."""

from __future__ import annotations

from typing import Any

from ..ordering import ORDERING_OPTIONS
from .base import Adapter


class Builtin(Adapter):
    def adjust_options(self, options: Any) -> None:
        changes: dict[str, object] = {}
        if self.follows_another:  # it must not wipe what earlier sessions of this run have written
            changes |= {"log_file_mode": "a", "cacheclear": False}
        if self.start.selected_elsewhere:  # seeing only some modules, they would choose other tests
            changes |= dict.fromkeys(("lf", "stepwise_reset", *ORDERING_OPTIONS), False)
        vars(options).update({name: value for name, value in changes.items() if hasattr(options, name)})
