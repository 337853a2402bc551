"""pytest-randomly: every process of a run has the same seed."""

from __future__ import annotations

from typing import Any

import pytest

from .base import Adapter


class Randomly(Adapter):
    def adjust_options(self, options: Any) -> None:
        if self.start.random_seed is not None:
            options.randomly_seed = self.start.random_seed

    def complete_workerinput(self, config: pytest.Config, workerinput: dict[str, Any]) -> None:
        workerinput.setdefault("randomly_seed", config.option.randomly_seed)


ADAPTER = Randomly
