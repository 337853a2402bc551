"""pytest-playwright: its output folder is emptied once in a run, not once in each process."""

from __future__ import annotations

import os

import pytest

from .base import Adapter


class Playwright(Adapter):
    def _is_first(self) -> bool:
        if not self.start.basetemp:
            return not self.start.successor
        try:  # the workers' temporary directories have one parent, which is new in each run
            os.mkdir(os.path.join(os.path.dirname(self.start.basetemp), "playwright-output-emptied"))
        except FileExistsError:
            return False
        return True

    @pytest.fixture(scope="session")
    def delete_output_dir(self, request: pytest.FixtureRequest) -> None:
        """Empties Playwright's output folder, unless an earlier process of this run has."""
        if self._is_first():
            request.getfixturevalue("delete_output_dir")  # the plugin's own, which this one overrides


ADAPTER = Playwright
