"""What a test's counts show, and what they cannot, in sentences."""

import math
from collections.abc import Iterator

from proctor._history.tally import Count, Tally, total
from proctor._model.statistics import ALPHA, interval, show_rate
from proctor._model.text import plural

# These name one line of work. Any other label or condition is a circumstance that many lines of work share.
_PLACES = {"pull_request": "pull request", "pr": "pull request", "branch": "branch"}
_MOSTLY = 0.75
_MOST_SETS = 6

Trait = tuple[str, str]
Traits = dict[str, dict[str, Count]]


def remarks_on(tally: Tally) -> list[str]:
    if not tally.ran:
        return [f"It has only ever been skipped, in {plural(tally.runs, 'run')}: nothing shows that it works."]
    traits = tally.by_trait()
    if not tally.bad:
        return [*_never_bad(tally), *_skipped_under(traits)]
    return [*_evidence(tally), *_confinement(tally, traits), *_blind_sets(tally, traits), *_skipped_under(traits)]


def _never_bad(tally: Tally) -> Iterator[str]:
    most = interval(0, tally.ran)[1]
    if most > ALPHA:
        yield (
            f"No failure in {plural(tally.ran, 'run')}, too few to rule out a flake: "
            f"its rate may be as high as {show_rate(most)}."
        )


def _evidence(tally: Tally) -> Iterator[str]:
    if tally.retried:
        yield f"It passed on a retry in {plural(tally.retried, 'run')}."
    if tally.split_runs:
        yield f"It both passed and failed within {plural(tally.split_runs, 'run')}."
    if revisions := tally.split_revisions:
        named = dict.fromkeys("an unchanged checkout" if "+" in each else f"commit {each[:10]}" for each in revisions)
        more = f" and {len(named) - 3:,} more" if len(named) > 3 else ""
        yield f"It both passed and failed on {', '.join(list(named)[:3])}{more}."
    if tally.flaky:
        return
    if any(run.unnamed_passes for run, _ in tally.outcomes()):
        yield "It comes from logs that name only the tests that failed, so its passes are missing from these counts."
    elif tally.failures == tally.ran:
        yield "It has never been seen to pass."
    else:
        yield "It never both passed and failed on one known commit, so a change may have broken or mended it."


def _confinement(tally: Tally, traits: Traits) -> Iterator[str]:
    """Where the failures gather, if the test also ran elsewhere."""
    gathered: dict[tuple[int, ...], list[Trait]] = {}
    for name in sorted(traits, key=lambda name: (name not in _PLACES, name == "branch")):
        for value, count in traits[name].items():
            elsewhere = _elsewhere(tally, traits, (name, value))
            wholly = count.bad == tally.bad and (name in _PLACES or count.bad > 1)
            mostly = count.bad >= max(3, _MOSTLY * tally.bad) and count.ran <= elsewhere.ran
            if elsewhere.ran and (wholly or mostly):
                gathered.setdefault((count.bad, count.ran, elsewhere.bad, elsewhere.ran), []).append((name, value))
    for (bad, ran, bad_elsewhere, ran_elsewhere), where in gathered.items():
        names = _describe(where[0]) + (f" ({', '.join(map(_describe, where[1:]))})" if where[1:] else "")
        counts = f"{bad:,} in {plural(ran, 'run')} there, {bad_elsewhere:,} in {ran_elsewhere:,} elsewhere"
        if bad < tally.bad:
            yield f"{bad:,} of its {tally.bad:,} failures belong to {names}: {counts}."
        else:
            doubt = ", which is too few to clear the rest" if _too_few(bad / ran, ran_elsewhere) else ""
            yield f"Its failures are confined to {names}: {counts}{doubt}."


def _elsewhere(tally: Tally, traits: Traits, trait: Trait) -> Count:
    """A run without a pull request is known to be outside one. Of a run without any other label, nothing is known."""
    name, value = trait
    whole = tally if _PLACES.get(name) == "pull request" else total(traits[name].values())
    own = traits[name][value]
    return Count(runs=whole.ran - own.ran, failures=whole.bad - own.bad)


def _blind_sets(tally: Tally, traits: Traits) -> Iterator[str]:
    """Sets of runs that saw no failure, and could not have been expected to."""
    every = [(name, value, count) for name in traits for value, count in traits[name].items()]
    needed = [(name, value) for name, value, count in every if count.bad == tally.bad and name not in _PLACES]
    clean = [(name, value, count) for name, value, count in every if count.ran and not count.bad]
    clean.sort(key=lambda each: (each[0] in _PLACES, -each[2].ran))
    said: dict[tuple[int, ...], str] = {}  # by the set's members, since two labels may name one set
    for name, value, count in clean:
        members = [setting.traits for setting, own in tally.by_setting if own.ran and setting.traits.get(name) == value]
        lacking = [trait for trait in needed if trait[0] != name and all(_lacks(each, trait) for each in members)]
        subject = f"The {plural(count.ran, 'run')} with {_describe((name, value))}"
        rate = tally.bad / (tally.ran - count.ran)
        sentences = []
        if lacking:
            conditions = " or ".join(map(_describe, lacking))
            sentences.append(f"{subject} could not have shown it: never run with {conditions}, as every failure was.")
        if _too_few(rate, count.ran):
            enough = math.ceil(math.log(ALPHA) / math.log1p(-rate))
            sentences.append(
                f"{'That is also' if lacking else subject + (' is' if count.ran == 1 else ' are')} too few to show it: "
                f"at {show_rate(rate)}, its rate elsewhere, it takes {enough:,} to be 95% sure of a failure."
            )
        if sentences:
            said.setdefault(tuple(map(id, members)), " ".join(sentences))
    yield from list(said.values())[:_MOST_SETS]
    if len(said) > _MOST_SETS:
        yield f"The same holds for {plural(len(said) - _MOST_SETS, 'more set')} of runs."


def _lacks(traits: dict[str, str], trait: Trait) -> bool:
    return traits.get(trait[0], trait[1]) != trait[1]


def _too_few(rate: float, runs: int) -> bool:
    return (1 - rate) ** runs > ALPHA


def _skipped_under(traits: Traits) -> Iterator[str]:
    idle = [(name, value) for name in traits for value, count in traits[name].items() if not count.ran]
    if idle := [trait for trait in idle if trait[0] not in _PLACES][:_MOST_SETS]:
        yield f"It was always skipped with {', '.join(map(_describe, idle))}: such runs could not show a failure."


def _describe(trait: Trait) -> str:
    name, value = trait
    return f"{_PLACES[name]} {value}" if name in _PLACES else f"{name}={value}"
