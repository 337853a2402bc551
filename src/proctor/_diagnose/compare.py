"""`proctor compare`: does a command fail more often under one condition than under another?"""

import random
import re
import statistics as summaries
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from proctor._model import statistics
from proctor._model.diagnosis import Arm, Comparison, FailureGroup
from proctor._model.signatures import signature
from proctor._model.statistics import ALPHA, interval, show_rate
from proctor._model.text import plural

_TROUBLE = re.compile(r"error|exception|fatal|panic|abort|assert|fail|fault|denied|refused|cannot|timed out", re.I)
_CLOSING_TALLY = re.compile(r"^=+ .* =+$|^\d+ (failed|passed|error)|^FAILED \(|^Extension modules:")
_MOST_GROUPS = 50  # for each arm; output that never repeats itself must not fill the memory
_EXAMPLE = 2000


@dataclass
class Tally:
    """One arm's trials so far."""

    name: str
    options: str = ""
    trials: int = 0
    failures: int = 0
    durations: list[float] = field(default_factory=list)
    groups: dict[tuple[str, str], FailureGroup] = field(default_factory=dict)

    def add(self, duration: float, outcome: str | None, output: str) -> None:
        """`outcome` is None for a trial that passed."""
        self.trials += 1
        self.durations.append(duration)
        if outcome is None:
            return
        self.failures += 1
        shape = signature(telling_line(output))
        if (outcome, shape) not in self.groups and len(self.groups) >= _MOST_GROUPS:
            shape = "(various)"
        first = FailureGroup(outcome=outcome, shape=shape, count=0, example=output[-_EXAMPLE:])
        self.groups.setdefault((outcome, shape), first).count += 1

    def arm(self) -> Arm:
        groups = sorted(self.groups.values(), key=lambda group: -group.count)
        outcomes: Counter[str] = Counter()
        for group in groups:
            outcomes[group.outcome] += group.count
        return Arm(
            name=self.name,
            trials=self.trials,
            failures=self.failures,
            interval=interval(self.failures, self.trials),
            outcomes=dict(outcomes.most_common()),
            groups=groups,
            options=self.options,
            median_duration=summaries.median(self.durations) if self.durations else None,
        )


def telling_line(output: str) -> str:
    """The last line that speaks of trouble, or else the last of all."""
    lines = [line.strip() for line in output.splitlines()[-200:] if line.strip()]
    lines = [line for line in lines if not _CLOSING_TALLY.search(line) and not line.startswith('File "')] or lines
    return next((line for line in reversed(lines) if _TROUBLE.search(line)), lines[-1] if lines else "")


def interleaved(names: Sequence[str], trials: int) -> Iterator[str]:
    """Each round has every arm once, in an order of its own, so that no arm always follows the same other."""
    for _ in range(trials):
        yield from random.sample(names, len(names))


def judge(tallies: Sequence[Tally]) -> Comparison:
    """Each further arm is held against the first."""
    first, *others = (tally.arm() for tally in tallies)
    plain = [statistics.fisher(first.failures, first.trials, arm.failures, arm.trials) for arm in others]
    adjusted = statistics.holm(plain)
    others = [
        replace(arm, p_value=p_value, conclusion="differs" if p_value <= ALPHA else "inconclusive")
        for arm, p_value in zip(others, adjusted, strict=True)
    ]
    doubts = [_still_possible(arm) for arm in (first, *others) if arm.failures in (0, arm.trials)]
    doubts += [_trials_to_tell(first, arm) for arm in others if arm.conclusion == "inconclusive"]
    if min(adjusted) <= ALPHA:
        doubts.append("The rates differ, but the trials do not show how the one condition leads to the failures.")
    if len(others) > 1:
        doubts.append(f"Each arm was held against {first.name} only, and not against the others.")
    return Comparison(
        arms=[first, *others],
        p_value=min(adjusted),
        conclusion="differs" if min(adjusted) <= ALPHA else "inconclusive",
        finding=" ".join(_verdict(first, arm) for arm in others),
        not_established=doubts,
    )


def _rate(arm: Arm) -> float:
    return arm.failures / arm.trials if arm.trials else 0.0


def _verdict(first: Arm, arm: Arm) -> str:
    evidence = f"(p = {arm.p_value:.2g})" if arm.p_value else "(p < 1e-300)"
    if arm.conclusion == "inconclusive":
        return f"No difference between {first.name} and {arm.name} has been shown {evidence}."
    worse, better = sorted((first, arm), key=_rate, reverse=True)
    return f"{worse.name} fails more often than {better.name} {evidence}."


def _still_possible(arm: Arm) -> str:
    if not arm.trials:
        return f"{arm.name} had no trial, so nothing is known of it."
    trials = plural(arm.trials, "trial")
    if arm.failures:
        return f"{arm.name} failed all of {trials}, but its rate may be as low as {show_rate(arm.interval[0])}."
    high = arm.interval[1]
    odds = f" (1 in {int(1 / high):,})" if high < 0.2 else ""
    return f"{arm.name} had no failure in {trials}, but its rate may be as high as {show_rate(high)}{odds}."


def _trials_to_tell(first: Arm, arm: Arm) -> str:
    opening = f"{first.name} and {arm.name} have not been shown to be alike"
    if not first.trials or not arm.trials:
        return f"{opening}: each needs trials."
    if needed := statistics.trials_needed(_rate(first), _rate(arm)):
        question = "If the rates seen are the true ones, telling them apart"
    else:
        # With no gap to go by, take one that these trials would probably have missed.
        rare = min(_rate(arm), 1 - _rate(arm))
        rates = (rare, rare / 2) if rare else (1 / (max(first.trials, arm.trials) + 1), 0.0)
        needed = statistics.trials_needed(*rates) or 0
        high, low = (show_rate(1 - rate if _rate(arm) > 0.5 else rate) for rate in rates)
        question = f"Telling a rate of {high} from one of {low}"
    return f"{opening}. {question} would take about {int(float(f'{needed:.2g}')):,} trials an arm."
