"""What every adapter can do."""

from __future__ import annotations

from typing import Any

import pytest

from ...agent import Agent


class Adapter:
    """It is registered as a pytest plugin, so a subclass may implement any hook too."""

    needs_earlier_reports = False  # every serial lead must replay them, and not only the one that reports

    def __init__(self, agent: Agent) -> None:
        self.agent, self.start = agent, agent.start
        self.follows_another = not agent.is_lead or agent.start.successor > 0  # it is not the run's first session

    @property
    def is_replaying(self) -> bool:
        """In a reporting hook: whether the report was made by another process."""
        return self.agent.tracker.test is None

    def adjust_options(self, options: Any) -> None:
        """Called before the plugin reads its options, with each of the two results of parsing them."""

    def complete_workerinput(self, config: pytest.Config, workerinput: dict[str, Any]) -> None:
        """In a lead: add what the plugin gives a worker only where xdist is installed and in charge."""

    def process_died(self, config: pytest.Config) -> None:
        """In a lead: some process of the run did not reach the end of its session."""

    def leave_to_successor(self, config: pytest.Config) -> None:
        """In a serial lead that is not the last: save what was gathered, but report nothing and judge no gate."""
