"""A suite that exists only as a rule, for running `why`'s search many times over."""

import random
from dataclasses import replace

import pytest

from proctor._diagnose.causes.base import Known, Puzzle
from proctor._diagnose.experiments import Experiments, Stopped
from proctor._diagnose.search.search import Search
from proctor._diagnose.setup import Outcome

EVERY_CLUE = {"used": ["listing", "random", "threads"]}


class Run:
    """What a rule is told of one run: the setup's fields, and the options of its conditions."""

    def __init__(self, setup):
        self.before, self.imports, self.beside = setup.before, setup.imports, setup.other_workers_tests
        self.options = {"env": {}}
        for condition in setup.conditions:
            env = self.options["env"] | condition.options.get("env", {})
            self.options |= {**condition.options, **condition.experiment, "env": env}

    def __getattr__(self, option):
        return self.options.get(option)


class SimulatedRunner:
    """Each run takes a second. `rule(run, draw)` gives true, or the kind of failure, if the target fails."""

    cpus, can_limit_cpus, slots = 4, True, 1

    def __init__(self, tests, rule, seed, budget, notes):
        self.tests, self.rule, self.draw, self.left = tests, rule, random.Random(f"runner {seed}"), budget
        self.notes = notes

    def run(self, setup, share=1.0):
        if self.left < 1:
            raise Stopped
        self.left -= 1
        run, outcomes = Run(setup), []
        for seed in run.seeds or [run.pin_seed]:
            run.pin_seed = seed
            kind = self.rule(run, self.draw)
            outcomes.append(Outcome("failed", str(kind), str(kind)) if kind else Outcome("passed"))
        return replace(outcomes[-1], earlier=tuple(outcomes[:-1]), notes=self.notes)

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

    def crashing_tests(self):
        return ()


@pytest.fixture
def simulate():
    def search(tests, target, rule, seed=0, budget=5000, notes=EVERY_CLUE, **known):
        """Gives the finding, and the number of runs."""
        experiments = Experiments(SimulatedRunner(tests, rule, seed, budget, notes))
        return Search(Puzzle(target, tests, Known(**known)), experiments, seed).run(), len(experiments.entries)

    return search
