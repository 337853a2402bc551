"""pytest-split: it splits once, over the whole suite, and only a lead stores the durations."""

from __future__ import annotations

from typing import Any

from .base import Adapter


class Split(Adapter):
    def adjust_options(self, options: Any) -> None:
        if not self.agent.is_lead:
            options.store_durations = False
        if self.start.selected_elsewhere:
            options.splits = options.group = None


ADAPTER = Split
