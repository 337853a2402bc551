"""Bursts: five or more deaths by signal within two seconds in three or more modules, which likely have one cause."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from proctor._model.signatures import first_line, signature
from proctor._model.summary import BAD, Incident, Summary
from proctor._model.text import listed, plural, show_duration

WINDOW = 2.0
FEWEST_DEATHS = 5
FEWEST_MODULES = 3

_MOST_NAMES = 12
_MOST_GROUPS = 8


class Death(NamedTuple):
    at: float
    module: str
    test: str
    signal: str
    message: str


class Stretch(NamedTuple):
    """A time during which a module had a test running."""

    start: float
    end: float
    module: str
    bad: bool


def find_bursts(summary: Summary) -> list[Incident]:
    """One incident for each burst in a run."""
    return [incident for incident, _ in bursts_with_deaths(summary)]


def bursts_with_deaths(summary: Summary) -> Iterator[tuple[Incident, list[Death]]]:
    crashes = [each for each in summary.incidents if each.kind == "crash" and each.signal]
    deaths = [Death(each.at, each.module, each.subject or "", each.signal or "", each.detail) for each in crashes]
    for burst in clusters(deaths):
        stretches = (
            Stretch(attempt.start, attempt.start + attempt.duration, test.module, attempt.verdict in BAD)
            for test in summary.tests
            for attempt in test.attempts
            if attempt.verdict != "skipped"
        )
        incident = describe(burst, stretches)
        first = next(each for each in crashes if each.at == incident.at)
        incident.step, incident.round = first.step, first.round
        yield incident, burst


def clusters(deaths: Iterable[Death]) -> list[list[Death]]:
    """The deaths of each burst, in order. A burst lasts as long as each death follows the last within the window."""
    chains: list[list[Death]] = []
    for death in sorted(deaths):
        if not chains or death.at - chains[-1][-1].at > WINDOW:
            chains.append([])
        chains[-1].append(death)
    return [chain for chain in chains if _is_dense(chain)]


def _is_dense(chain: Sequence[Death]) -> bool:
    modules: Counter[str] = Counter()
    first = 0
    for last, death in enumerate(chain):
        modules[death.module] += 1
        while death.at - chain[first].at > WINDOW:
            modules[chain[first].module] -= 1
            if not modules[chain[first].module]:
                del modules[chain[first].module]
            first += 1
        if last - first + 1 >= FEWEST_DEATHS and len(modules) - ("" in modules) >= FEWEST_MODULES:
            return True
    return False


def describe(burst: Sequence[Death], stretches: Iterable[Stretch]) -> Incident:
    start, end = burst[0].at, burst[-1].at
    hit = Counter(death.module for death in burst if death.module)
    signals = [name for name, _ in Counter(death.signal for death in burst).most_common()]
    margin = max(0.0, WINDOW - (end - start)) / 2  # a short burst is seen within a whole window
    failing: dict[str, bool] = defaultdict(bool)
    for stretch in stretches:
        if stretch.start <= end + margin and stretch.end >= start - margin and stretch.module not in hit:
            failing[stretch.module] |= stretch.bad
    failing.pop("", None)

    lines = _by_signature(burst)
    lines.append("hit: " + listed([f"{module} ({count})" for module, count in hit.most_common()], _MOST_NAMES))
    if otherwise := sorted(module for module, bad in failing.items() if bad):
        lines.append(f"running then, and failed in other ways: {listed(otherwise, _MOST_NAMES)}")
    spared = sorted(module for module, bad in failing.items() if not bad)
    lines.append(f"running then, and spared: {listed(spared, _MOST_NAMES) or 'none'}")
    detail = (
        f"{len(burst):,} deaths by {', '.join(signals)} within {show_duration(max(end - start, 0.01))} "
        f"in {plural(len(hit), 'module')}: likely one cause"
    )
    return Incident(kind="burst", phase="run", detail=detail, report="\n".join(lines), at=start, until=end)


def _by_signature(burst: Sequence[Death]) -> list[str]:
    groups = defaultdict(list)
    for death in burst:
        message = death.message.replace(death.test, "the test") if death.test else death.message
        groups[death.signal, signature(message)].append(death)
    ranked = sorted(groups.values(), key=len, reverse=True)
    lines = [
        f"{len(group):,} x {first_line(group[0].message)[:200] or group[0].signal}"
        + (f" (first in {group[0].test})" if group[0].test else "")
        for group in ranked[:_MOST_GROUPS]
    ]
    if rest := ranked[_MOST_GROUPS:]:
        lines.append(f"{sum(map(len, rest)):,} more, with {plural(len(rest), 'other message')}")
    return lines
