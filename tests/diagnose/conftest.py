"""A suite that exists only as a rule, for running `why`'s search many times over."""

import random

import pytest

from proctor._diagnose.experiments import Notebook, Outcome, Stopped
from proctor._diagnose.probes import Puzzle
from proctor._diagnose.search import Search


class SimulatedLab:
    """Each run takes a second. `rule(setup, draw)` gives true, or the kind of failure, if the target fails."""

    cpus = 4

    def __init__(self, tests, rule, seed, budget):
        self.tests, self.rule, self.draw, self.left = tests, rule, random.Random(f"lab {seed}"), budget

    def run(self, setup, share=1.0):
        if self.left < 1:
            raise Stopped
        self.left -= 1
        kind = self.rule(setup, self.draw)
        return Outcome("failed", str(kind), str(kind)) if kind else Outcome("passed")

    def time_left(self):
        return self.left

    def estimate(self, setup):
        return 1.0

    def duration_of(self, test):
        return 0.0

    def module_of(self, test):
        return test.partition("::")[0]

    def modules(self):
        return list(dict.fromkeys(map(self.module_of, self.tests)))

    def wreckers(self):
        return ()


@pytest.fixture
def simulate():
    def search(tests, target, rule, seed=0, budget=5000, **puzzle):
        """Gives the finding, and the number of runs."""
        notebook = Notebook(SimulatedLab(tests, rule, seed, budget))
        return Search(Puzzle(target, tests, **puzzle), notebook, seed).run(), len(notebook.entries)

    return search
