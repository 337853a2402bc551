"""What a search found, and what it did not, in sentences."""

from collections.abc import Iterator, Sequence

from proctor._diagnose.causes import BY_NAME, CAUSES
from proctor._diagnose.experiments import Experiments
from proctor._diagnose.search.search import Finding, Search
from proctor._diagnose.setup import FAILS, PASSES, Setup
from proctor._model.statistics import ALPHA, fisher_greater, interval, show_interval, show_rate
from proctor._model.text import plural, shorten


def listed(items: Sequence[str], noun: str) -> str:
    """Up to three by name, and more by their number."""
    if len(items) > 3:
        return plural(len(items), noun)
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def _circumstances(finding: Finding) -> str:
    setup, parts = finding.setup, []
    if setup.beside:
        parts.append(f"when it runs beside {listed(setup.other_workers_tests, 'test')}")
    elif finding.cause == "repeat":
        parts.append("the second time that it runs in one process")
    elif setup.before:
        parts.append(
            f"after {listed(setup.before, 'test') if finding.cause != 'file' else 'an earlier run of its own'}"
        )
    if setup.imports != () and not setup.beside:
        parts.append(f"once {listed(setup.imports or ['every module'], 'module')} has been imported")
    return ", ".join([*parts, *(each.words for each in setup.conditions)])


def finding_sentence(finding: Finding, experiments: Experiments, search: Search, is_known: bool) -> str:
    """`is_known`: the failure is one that was seen before the search, and not merely one that it brought about."""
    failures, runs = experiments.tally(search.base, search.failure)
    total = plural(len(experiments.entries), "run")
    if finding.p_value is not None:
        (shown, tries), (without, controls) = finding.counts
        instead = [each.words for each in finding.control.conditions if each not in finding.setup.conditions]
        counts = f"{shown} of {plural(tries, 'run')}, against {without} of {controls} {[*instead, 'without that'][0]}"
        if finding.symptom == PASSES:
            left_by = f" {listed(finding.left_by, 'test')} leaves that behind." if finding.left_by else ""
            return f"It fails alone, and passes {_circumstances(finding)} ({counts}).{left_by}"
        return f"It {'fails' if is_known else 'can fail'} {_circumstances(finding)} ({counts})."
    if search.changed_for_good:
        return "Its verdict changed during the experiments and stayed so, alone as well: something outlasts a run."
    if finding.cause == "always" and search.stopped:
        return f"It failed in {failures} of {plural(runs, 'run')} alone; the search ended before it found out why."
    if finding.cause == "always":
        return f"It failed alone, and under every other condition that was tried ({total} in all)."
    if finding.cause == "random":
        alone = f"alone, in {failures} of {plural(runs, 'run')} ({show_interval(interval(failures, runs))})"
        return f"It fails at times, and no cause was confirmed; {alone}."
    if seen := sum(search.failure.shown_by(entry.outcome) for entry in experiments.entries):
        ending = "the search ended before a cause was confirmed" if search.stopped else "no cause was confirmed"
        return f"It failed in {seen} of {total}, but {ending}."
    if search.never_ran():
        return f"It never ran: {experiments.entries[0].outcome.message or 'it was skipped'}."
    return f"It did not fail{'' if search.failure == FAILS else ' in the known way'} in {total}."


def open_questions(finding: Finding, experiments: Experiments, search: Search) -> Iterator[str]:
    if finding.p_value is not None:
        yield from _about_a_cause(finding)
    else:
        yield from _about_no_cause(finding, experiments, search)
    if search.too_slow:
        yield f"Left out or cut short, as too slow for the budget: {'; '.join(dict.fromkeys(search.too_slow))}."
    if crashing := sorted(experiments.runner.crashing_tests()):
        yield f"{listed(crashing, 'test')} crashed or hung, which may have wiped what earlier tests left in memory."
    studied = search.failure if finding.symptom == PASSES else finding.symptom
    entries = [each for each in experiments.entries if each.purpose not in ("undo", "look")]
    if others := [each for each in entries if FAILS.shown_by(each.outcome) and not studied.shown_by(each.outcome)]:
        first = f"{others[0].name}: {shorten(others[0].outcome.message, 200)}"
        yield f"In {plural(len(others), 'run')} it failed in another way, which is not explained. The first was {first}"


def _about_a_cause(finding: Finding) -> Iterator[str]:
    setup, (shown, runs) = finding.setup, finding.counts[1]
    verb = "pass" if finding.symptom == PASSES else "fail"
    if shown and not BY_NAME[finding.cause].left_over:
        yield f"This is not the whole story: without it the test still {verb}ed in {shown} of {plural(runs, 'run')}."
    elif not shown:
        highest = show_rate(interval(0, runs)[1])
        yield f"Without this cause it may still {verb} in up to {highest} of runs (0 of {runs})."
    if not finding.smallest:
        yield "The set of culprits could not be narrowed further; a smaller one may do."
    elif caveat := BY_NAME[finding.cause].caveat:
        yield caveat
    if setup.beside and setup.before:
        yield f"Its own worker ran {plural(len(setup.before), 'test')} first, which may matter for more than timing."


def _about_no_cause(finding: Finding, experiments: Experiments, search: Search) -> Iterator[str]:
    shown, runs = experiments.tally(search.base, search.failure)
    low, high = interval(shown, runs)
    if search.changed_for_good:
        yield (
            "What outlasts a run has not been found: it may be in a database, a service, or a file outside the project."
            " If --wipe PATH removes it before each experiment, the search can name the test that leaves it."
        )
    elif finding.cause == "always":
        yield f"It may still pass in up to {show_rate(1 - low)} of runs alone ({shown} of {runs} failed)."
    elif finding.cause == "random":
        yield "No condition was shown to change its rate, but a small effect would have gone unseen."
        yield from _strongest_lead(experiments, search)
    elif finding.setup != search.base:
        yield f"A lead, not confirmed: it failed {finding.setup.describe()}."
    if runs and not shown and not search.never_ran():
        yield f"Alone it may still fail so in up to {show_rate(high)} of runs (0 of {runs})."
    if untried := [cause.varied for cause in CAUSES if cause.varied and cause.name not in search.tried]:
        yield f"Not tried: {'; '.join(untried)}."


def _strongest_lead(experiments: Experiments, search: Search) -> Iterator[str]:
    """Among many conditions one will look bad by chance, so this is only worth a mention."""

    def chance(setup: Setup) -> float:
        return fisher_greater(
            *experiments.tally(setup, search.failure), *experiments.tally(search.base, search.failure)
        )

    lead = min({entry.setup for entry in experiments.entries}, key=chance)
    if chance(lead) < ALPHA / 2:
        failures, runs = experiments.tally(lead, search.failure)
        yield f"A lead, not confirmed: {lead.describe()}, it failed in {failures} of {plural(runs, 'run')}."
