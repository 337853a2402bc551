"""Finds what the culprits changed: the least of their changes whose undoing takes the symptom away.

`_agent.experiments.state` lists the changes, the likeliest first, and undoes those that it is told to.
"""

import contextlib
import math
from collections.abc import Mapping, Sequence
from typing import Any

from proctor._diagnose.experiments import Experiments, Stopped
from proctor._diagnose.search.search import Finding
from proctor._diagnose.setup import Condition, Outcome, Setup
from proctor._model.diagnosis import StateChange
from proctor._model.text import plural

_MOST_RUNS = 24
_MOST_TOGETHER = 6  # changes that must all be undone
_CHANCE_OF_A_FALSE_CURE = 0.01


class _GiveUp(Exception):
    pass


def find_state(finding: Finding, experiments: Experiments) -> list[StateChange]:
    """Empty where undoing no few changes does it, as for state that is held in C or by another process."""
    with contextlib.suppress(Stopped, _GiveUp):
        return _StateSearch(finding, experiments).run()
    return []


class _StateSearch:
    def __init__(self, finding: Finding, experiments: Experiments) -> None:
        self._finding, self._experiments = finding, experiments
        self._changes: dict[str, Mapping[str, str]] = {}
        self._cured: dict[frozenset[str], bool] = {}
        self._runs = 0
        shown, runs = finding.counts[0]
        # Where the culprits do not bring the symptom about every time, one run without it may be luck.
        self._runs_to_cure = 1 if shown == runs else math.ceil(math.log(_CHANCE_OF_A_FALSE_CURE, 1 - shown / runs))
        # Undoing may also break the test in a new way, so a cure must end as the control did.
        controls = (each.outcome for each in experiments.entries if each.setup == finding.control)
        self._cures = {(each.verdict, each.kind) for each in controls if not finding.symptom.shown_by(each)}

    def run(self) -> list[StateChange]:
        needed = self._least_of(self._set_that_cures())
        # With nothing undone the symptom must be back, or it was the looking that took it away.
        setup = self._setup("nothing undone", undo=[], trace=needed)
        if not any(self._finding.symptom.shown_by(self._run(setup)) for _ in range(self._runs_to_cure)):
            return []
        return [StateChange(**self._changes[name]) for name in needed]

    def _set_that_cures(self) -> list[str]:
        """Forgetting imported modules breaks much else, so the first try leaves them."""
        setup = self._setup("its changes undone", undo=None)
        cured = self._is_cured(setup)
        modules = [name for name, change in self._changes.items() if change["kind"] == "module"]
        others = [name for name in self._changes if name not in modules]
        self._cured[frozenset(others)] = cured
        if not others and not modules:
            raise _GiveUp
        for names in (others, others + modules, modules, others[:1], others[:4], others[:16], others[:64]):
            if self._undoing_cures(names):
                return names
        raise _GiveUp

    def _least_of(self, names: list[str]) -> list[str]:
        """The shortest prefix that cures ends in a change that is needed, and so on for those before it."""
        needed: list[str] = []
        while names and not self._undoing_cures(needed):
            if len(needed) == _MOST_TOGETHER:
                raise _GiveUp
            too_few, enough = 0, len(names)
            while enough - too_few > 1:
                # The likeliest come first, so the cut is made nearer to them than the middle.
                middle = min(max(too_few + 1, round(math.sqrt((too_few + 1) * enough))), enough - 1)
                if self._undoing_cures([*names[:middle], *needed]):
                    enough = middle
                else:
                    too_few = middle
            needed, names = [names[enough - 1], *needed], names[: enough - 1]
        return needed

    def _undoing_cures(self, names: Sequence[str]) -> bool:
        key = frozenset(names)
        if key and key not in self._cured:
            words = f"{names[0] if len(names) == 1 else plural(len(names), 'change')} undone"
            self._cured[key] = self._is_cured(self._setup(words, undo=names))
        return bool(key) and self._cured[key]

    def _is_cured(self, setup: Setup) -> bool:
        outcomes = (self._run(setup) for _ in range(self._runs_to_cure))
        return all((each.verdict, each.kind) in self._cures for each in outcomes)

    def _setup(self, words: str, undo: Sequence[str] | None, trace: Sequence[str] = ()) -> Setup:
        setup = self._finding.setup
        options: dict[str, Any] = {"tests": len(setup.before), "modules": setup.imports or ()}
        options |= {"undo": undo, "keep": ["module"], "trace": trace}
        return setup.plus(Condition(self._finding.cause, f"with {words}", experiment={"state": options}))

    def _run(self, setup: Setup) -> Outcome:
        self._runs += 1
        if self._runs > _MOST_RUNS * self._runs_to_cure:
            raise _GiveUp
        outcome = self._experiments.run(setup, "undo")
        self._changes |= {change["name"]: change for change in outcome.notes.get("change", ())}
        return outcome
