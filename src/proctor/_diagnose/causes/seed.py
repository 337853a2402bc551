"""`seed`: the test draws from `random` or numpy without a seed, and fails on some draws."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from proctor._config.options import Layer
from proctor._diagnose.causes.base import Cause, Clues, Probe
from proctor._diagnose.setup import FAILS, PASSES, Condition, Symptom

_SECONDS_FOR_MANY = 3.0  # that the target may take, all in all, to try many seeds in one process
_FEW, _MANY = range(1, 101), range(101, 2001)
_NAME = "alone, with other random seeds"


def _pinned(seed: int) -> Condition:
    return Condition("seed", f"with random seed {seed}", {"pin_seed": seed})


def _by_plugin(seed: int) -> Condition:
    return Condition("seed", f"with pytest-randomly's seed {seed}", args=(f"--randomly-seed={seed}",))


class Seed(Cause):
    name = "seed"
    varied = "other random seeds"
    caveat = "Other seeds may fail too, and the draw that fails has not been located."

    def conditions_in(self, options: Layer) -> Iterator[Condition]:
        if options.get("pin_seed") is not None:
            yield _pinned(options["pin_seed"])
        if options.get("random_seed") is not None:
            yield _by_plugin(options["random_seed"])

    def to_fail(self, clues: Clues) -> Iterable[Probe]:
        if not clues.experiments.is_steady(FAILS):
            return self.to_fail_rarely(clues)
        return _seeds(clues, clues.puzzle.known.failure or FAILS, [_FEW]) if clues.uses("random") else ()

    def to_fail_rarely(self, clues: Clues) -> Iterable[Probe]:
        """A generator of the test's own leaves no clue, so a few seeds are tried in any case."""
        return _seeds(clues, clues.puzzle.known.failure or FAILS, [_FEW, _MANY] if clues.uses("random") else [_FEW])

    def to_pass(self, clues: Clues) -> Iterable[Probe]:
        return _seeds(clues, PASSES, [_FEW, _MANY]) if clues.uses("random") else ()


def _seeds(clues: Clues, wanted: Symptom, ranges: list[range]) -> Iterator[Probe]:
    """A seed that shows the symptom is held against one that does not, so that both sides are steady."""
    if clues.puzzle.reseeded:
        yield from clues.probes(map(_by_plugin, _FEW[: 8 * len(ranges)]), _NAME)
        return
    shown: dict[int, bool] = {}
    for seeds in ranges:
        if len(set(shown.values())) < 2:
            shown |= _try_in_one_process(clues, wanted, seeds)
    bad, good = ([seed for seed in shown if shown[seed] == side] for side in (True, False))
    if bad and good:
        yield from clues.probes(replace(_pinned(seed), control=_pinned(good[0])) for seed in bad[:2])
    elif clues.uses("random"):  # the draw may be made at import, once for each process
        yield from clues.probes(map(_pinned, _FEW[1:8]), _NAME)


def _try_in_one_process(clues: Clues, wanted: Symptom, seeds: range) -> dict[int, bool]:
    target = clues.puzzle.target
    seconds = min(_SECONDS_FOR_MANY * max(1, len(seeds) / 400), clues.runner.time_left() / 8)
    seeds = seeds[: max(4, int(seconds / (clues.runner.duration_of(target) + 0.001)))]
    each_time = Condition("seed", f"with seeds {seeds[0]} to {seeds[-1]} in turn", experiment={"seeds": list(seeds)})
    setup = replace(clues.start, before=(target,) * (len(seeds) - 1)).plus(each_time)
    if not clues.experiments.outcomes(setup):
        clues.experiments.run(setup, "look", setup.describe(f"{len(seeds):,} times in one process"))
    last = clues.experiments.outcomes(setup)[0]
    return dict(zip(seeds, map(wanted.shown_by, (*last.earlier, last)), strict=False))
