"""Sentences about what a test's counts show, and what they cannot show."""

import math
from collections import defaultdict
from collections.abc import Iterator

from proctor._history.counts import TestCounts
from proctor._history.results import FAILED, MAYBE_XPASSED, PASSED, XFAILED, XPASSED
from proctor._model.statistics import ALPHA, interval, show_rate
from proctor._model.text import listed, plural

# These labels name one line of work. Any other label or condition is shared by many.
_BRANCH_LABELS = {"pull_request": "pull request", "pr": "pull request", "branch": "branch"}
_MOSTLY = 0.75
_MOST_SETS = 6

Trait = tuple[str, str]  # a label or a condition, and its value


def explain(test: TestCounts) -> list[str]:
    if not test.all.ran:
        return [f"It has only ever been skipped, in {plural(test.all.runs, 'run')}: nothing shows that it works."]
    sentences = list(_why_flaky(test) if test.flaky else _why_not_flaky(test))
    if left_out := test.all.ran - test.rated.ran:
        sentences.append(
            f"Its rate leaves out {plural(left_out, 'run')} ({test.all.bad - test.rated.bad:,} bad) from logs that do "
            "not name every result, where its passes are missing or may be."
        )
    if test.rated.bad:
        sentences += [*_where_failures_gather(test), *_runs_that_could_not_show_it(test)]
    skipped = [trait for trait, count in test.by_trait.items() if not count.ran and trait[0] not in _BRANCH_LABELS]
    if names := ", ".join(map(_describe, sorted(skipped)[:_MOST_SETS])):
        sentences.append(f"It was always skipped with {names}: such runs could not show a failure.")
    return sentences


def runs_to_be_sure(rate: float) -> int:
    """How many runs it takes to be 95% sure of seeing a failure that comes at this rate."""
    return math.ceil(math.log(ALPHA) / math.log1p(-rate)) if rate < 1 else 1


def _why_flaky(test: TestCounts) -> Iterator[str]:
    if test.all.retried:
        yield f"It passed on a retry in {plural(test.all.retried, 'run')}."
    for outcomes, one, other, codes in (
        ("passed and failed", FAILED, PASSED, test.passed_and_failed),
        ("xfailed and xpassed", XFAILED, XPASSED | MAYBE_XPASSED, test.xfailed_and_xpassed),
    ):
        if runs := sum(bool(flags & other) for _, flags in test.outcomes(one)):
            yield f"It both {outcomes} within {plural(runs, 'run')}."
        if named := list(dict.fromkeys(map(_describe_code, sorted(codes)))):
            yield f"It both {outcomes} on {listed(named, 3)}."


def _describe_code(code: str) -> str:
    if "/runs/" in code:
        return f"the code of {code}"
    return "an unchanged checkout" if "+" in code else f"commit {code[:10]}"


def _why_not_flaky(test: TestCounts) -> Iterator[str]:
    if not test.all.bad:
        if test.rated.ran and (highest := interval(0, test.rated.ran)[1]) > ALPHA:
            runs = plural(test.rated.ran, "run")
            yield f"No failure in {runs}, too few to rule out a flake: its rate may be as high as {show_rate(highest)}."
    elif any(test.pairs(FAILED, PASSED)):
        yield "It passed and failed on the same code, but under another Python, --leaks or --env."
    elif test.all.failures < test.all.ran:
        yield "It never both passed and failed on the same known code, so a change may have broken or mended it."
    elif test.rated.ran == test.all.ran:
        yield "It has never been seen to pass."


def _where_failures_gather(test: TestCounts) -> Iterator[str]:
    """Labels with all or most of the failures, if the test also ran elsewhere."""
    ran_with: dict[str, int] = defaultdict(int)
    bad_with: dict[str, int] = defaultdict(int)
    for (name, _), count in test.by_trait.items():
        ran_with[name] += count.ran
        bad_with[name] += count.bad
    # A run without a pull request is known to be outside one. Of a run without any other label, nothing is known.
    for name in ("pull_request", "pr"):
        ran_with[name], bad_with[name] = test.rated.ran, test.rated.bad
    alike: dict[tuple[int, ...], list[str]] = defaultdict(list)
    for trait in sorted(test.by_trait, key=lambda each: (each[0] not in _BRANCH_LABELS, each[0] == "branch", each)):
        name, count = trait[0], test.by_trait[trait]
        ran_elsewhere = ran_with[name] - count.ran
        wholly = count.bad == test.rated.bad and (name in _BRANCH_LABELS or count.bad > 1)
        mostly = count.bad >= max(3, _MOSTLY * test.rated.bad) and count.ran <= ran_elsewhere
        if ran_elsewhere and (wholly or mostly):
            alike[count.bad, count.ran, bad_with[name] - count.bad, ran_elsewhere].append(_describe(trait))
    for (bad, ran, bad_elsewhere, ran_elsewhere), (first, *others) in alike.items():
        names = f"{first} ({', '.join(others)})" if others else first
        counts = f"{bad:,} in {plural(ran, 'run')} there, {bad_elsewhere:,} in {ran_elsewhere:,} elsewhere"
        if bad < test.rated.bad:
            yield f"{bad:,} of its {test.rated.bad:,} failures belong to {names}: {counts}."
        else:
            doubt = ", which is too few to clear the rest" if ran_elsewhere < runs_to_be_sure(bad / ran) else ""
            yield f"Its failures are confined to {names}: {counts}{doubt}."


def _runs_that_could_not_show_it(test: TestCounts) -> Iterator[str]:
    """Sets of runs without a failure that were too small, or never had a condition that every failure had."""
    traits = sorted(test.by_trait.items())
    needed = [trait for trait, count in traits if count.bad == test.rated.bad and trait[0] not in _BRANCH_LABELS]
    clean = [(trait, count.ran) for trait, count in traits if count.ran and not count.bad]
    said: dict[tuple[int, ...], str] = {}  # by the set's members, since two labels may name one set
    for (name, value), ran in sorted(clean, key=lambda each: (each[0][0] in _BRANCH_LABELS, -each[1])):
        members = [group for group in test.groups if group.get(name) == value]
        lacking = [(k, v) for k, v in needed if k != name and all(group.get(k, v) != v for group in members)]
        subject = f"The {plural(ran, 'run')} with {_describe((name, value))}"
        rate = test.rated.bad / (test.rated.ran - ran)
        sentences = []
        if lacking:
            conditions = " or ".join(map(_describe, lacking))
            sentences.append(f"{subject} could not have shown it: never run with {conditions}, as every failure was.")
        if ran < (enough := runs_to_be_sure(rate)):
            sentences.append(
                f"{'That is also' if lacking else subject + (' is' if ran == 1 else ' are')} too few to show it: "
                f"at {show_rate(rate)}, its rate elsewhere, it takes {enough:,} to be 95% sure of a failure."
            )
        if sentences:
            said.setdefault(tuple(map(id, members)), " ".join(sentences))
    yield from list(said.values())[:_MOST_SETS]
    if len(said) > _MOST_SETS:
        yield f"The same holds for {plural(len(said) - _MOST_SETS, 'more set')} of runs."


def _describe(trait: Trait) -> str:
    name, value = trait
    return f"{_BRANCH_LABELS[name]} {value}" if name in _BRANCH_LABELS else f"{name}={value}"
