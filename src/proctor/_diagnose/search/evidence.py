"""Deciding, from runs that may be noisy, whether a setup brings a symptom about."""

import math
import random
from dataclasses import dataclass
from statistics import median
from typing import Literal

from proctor._diagnose.experiments import Experiments
from proctor._diagnose.setup import Setup, Symptom
from proctor._model.diagnosis import Purpose
from proctor._model.statistics import fisher_greater

# The first runs of a contrast, True for the suspect. Each side gets a streak, and neither keeps a rhythm, so that a
# test which alternates, or which changes for good halfway, cannot look as if it followed the setup.
_OPENING = (True, False, False, True, True, True, False, False)
# After so many runs a side, a contrast whose p-value is still above this is given up.
_HOPELESS = ((8, 0.6), (12, 0.3), (16, 0.2), (24, 0.1), (32, 0.04), (48, 0.01), (64, 0.0))
_MOST_REPEATS = 60

Demand = Literal["flawless", "every time", "more often"]


@dataclass(frozen=True)
class Rates:
    """How often the symptom shows without its cause and with it, and the odds at which a setup is taken for either."""

    without: float
    given: float
    odds: float = 20.0


STEADY = Rates(0.02, 0.96)  # one run decides


def measured_rates(experiments: Experiments, suspect: Setup, control: Setup, symptom: Symptom, odds: float) -> Rates:
    """Both lean towards each other, since the suspect was picked for looking bad."""
    shown, runs = experiments.tally(control, symptom)
    without = (shown + 0.3) / (runs + 1)
    shown, runs = experiments.tally(suspect, symptom)
    return Rates(without, max(shown / (runs + 2), without + (1 - without) / 8), odds)


def shows(
    experiments: Experiments, setup: Setup, symptom: Symptom, rates: Rates, purpose: Purpose, name: str = ""
) -> bool:
    """Wald's sequential test: repeat the setup until the runs favour one rate by the odds."""
    for_it, against = math.log(rates.given / rates.without), math.log((1 - rates.given) / (1 - rates.without))
    while True:
        shown, runs = experiments.tally(setup, symptom)
        weight = shown * for_it + (runs - shown) * against
        if abs(weight) >= math.log(rates.odds) or runs >= _MOST_REPEATS:
            return weight > 0
        experiments.run(setup, purpose, name)


def contrast(
    experiments: Experiments,
    suspect: Setup,
    control: Setup,
    symptom: Symptom,
    draw: random.Random,
    level: float,
    demand: Demand = "more often",
) -> float | None:
    """Interleave new runs of both. Gives Fisher's p-value if the suspect shows the symptom more often, else None.

    Earlier runs do not count, since they chose the suspect. Four of four against none of four is enough where no setup
    has ever gone both ways; otherwise p must fall to `level`. A "flawless" contrast accepts only the first, and
    one for "every time" ends at the first run in which the suspect does not show the symptom.
    """
    shown, runs = {True: 0, False: 0}, {True: 0, False: 0}
    turns = list(_OPENING)
    while True:
        for index, side in enumerate(turns):
            experiments.run_ahead([suspect if each else control for each in turns[index:]])
            outcome = experiments.run(suspect if side else control, "confirm" if side else "control")
            shown[side] += symptom.shown_by(outcome)
            runs[side] += 1
            if symptom.shown_by(outcome) != side and (demand == "flawless" or (demand == "every time" and side)):
                return None
            if (p_value := fisher_greater(shown[True], runs[True], shown[False], runs[False])) <= level:
                return p_value
        if (shown[True], shown[False]) == (runs[True], 0) and experiments.is_steady(symptom):
            return p_value
        if demand == "flawless" or any(min(runs.values()) >= count and p_value > worst for count, worst in _HOPELESS):
            return None
        # Where the control costs little, more runs of it spare some of the suspect's.
        costly = _typical_duration(experiments, suspect) > 3 * _typical_duration(experiments, control)
        turns = draw.sample([True, False], 8, counts=(2, 6) if costly else (4, 4))


def _typical_duration(experiments: Experiments, setup: Setup) -> float:
    return median(outcome.duration for outcome in experiments.outcomes(setup))
