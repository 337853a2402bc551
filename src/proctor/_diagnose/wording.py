"""What a search found, and what it did not, in sentences."""

from collections.abc import Iterator

from proctor._diagnose.experiments import Notebook, Setup
from proctor._diagnose.probes import Family
from proctor._diagnose.search import FAILS, Finding, Search
from proctor._model.statistics import ALPHA, fisher_greater, interval, show_interval, show_rate
from proctor._model.text import plural, shorten

_FAMILIES: dict[Family, str] = {
    "order": "other orders",
    "cpus": "fewer CPUs",
    "hash-seed": "other hash seeds",
    "load": "load",
    "parallel": "running beside other tests",
}


def _company(setup: Setup) -> str:
    """The culprits, as the end of a sentence."""

    def name(items: list[str], noun: str) -> str:
        if len(items) == 3:
            return "{}, {} and {}".format(*items)
        return " and ".join(items) if len(items) < 3 else plural(len(items), noun)

    if setup.beside:
        return f"when it runs beside {name(setup.neighbours, 'test')}"
    parts = [f"after {name(list(setup.before), 'test')}"] if setup.before else []
    if setup.imports != ():
        parts.append(f"once {name(list(setup.imports or ['every module']), 'module')} has been imported")
    return ", ".join(parts)


def finding_sentence(finding: Finding, notebook: Notebook, search: Search) -> str:
    failures, runs = notebook.tally(Setup(), FAILS)
    total = len(notebook.entries)
    if finding.p_value is not None:
        circumstances = ", ".join(filter(None, [_company(finding.setup), *finding.setup.conditions()]))
        shown, tries = notebook.tally(finding.setup, finding.symptom)
        without, controls = notebook.tally(finding.control, finding.symptom)
        counts = f"{shown} of {plural(tries, 'run')}, against {without} of {controls} without that"
        if finding.symptom.verdict == "passed":
            return f"It fails alone, and passes {circumstances} ({counts})."
        return f"It fails {circumstances} ({counts})."
    if search.lasting:
        return "Its verdict changed during the experiments and stayed so, alone as well: something outlasts a run."
    if finding.cause == "always" and search.stopped:
        return f"It failed in {failures} of {plural(runs, 'run')} alone; the search ended before it found out why."
    if finding.cause == "always":
        return f"It failed alone, and under every other condition that was tried ({plural(total, 'run')} in all)."
    if finding.cause == "random":
        bounds = show_interval(interval(failures, runs))
        return (
            f"It fails at times, and no cause was confirmed; alone, in {failures} of {plural(runs, 'run')} ({bounds})."
        )
    if seen := sum(FAILS.shown_by(entry.outcome) for entry in notebook.entries):
        return f"It failed in {seen} of {plural(total, 'run')}, but the search ended before a cause was confirmed."
    if search.never_ran():
        return f"It never ran: {notebook.entries[0].outcome.message or 'it was skipped'}."
    return f"It did not fail in {plural(total, 'run')}."


def open_questions(finding: Finding, notebook: Notebook, search: Search) -> Iterator[str]:
    if finding.p_value is not None:
        yield from _about_a_cause(finding, notebook)
    else:
        yield from _about_no_cause(finding, notebook, search)
    if search.too_slow:
        yield f"Left out or cut short, as too slow for the budget: {'; '.join(dict.fromkeys(search.too_slow))}."
    if wreckers := sorted(notebook.lab.wreckers()):
        names = ", ".join(wreckers[:3]) + (" and others" if len(wreckers) > 3 else "")
        yield f"{names} crashed or was cut off, so in those runs the tests before it could leave nothing in memory."
    studied = finding.symptom if finding.symptom.verdict == "failed" else FAILS
    outcomes = [entry.outcome for entry in notebook.entries]
    if others := [each for each in outcomes if FAILS.shown_by(each) and not studied.shown_by(each)]:
        message = shorten(others[0].message, 200)
        yield f"In {plural(len(others), 'run')} it failed in another way, which is not explained: {message}"


def _about_a_cause(finding: Finding, notebook: Notebook) -> Iterator[str]:
    setup = finding.setup
    shown, runs = notebook.tally(finding.control, finding.symptom)
    bounds = interval(shown, runs)
    verb = "fail" if finding.symptom.verdict == "failed" else "pass"
    if shown:
        yield f"This is not the whole story: without it the test still {verb}ed in {shown} of {plural(runs, 'run')}."
    else:
        yield f"Without this cause it may still {verb} in up to {show_rate(bounds[1])} of runs (0 of {runs})."
    if not finding.smallest:
        yield "The set of culprits could not be narrowed further; a smaller one may do."
    elif finding.cause in ("order", "needs", "parallel"):
        yield "Other tests may have the same effect; the search stops at the first set that is enough."
    if setup.beside and setup.before:
        yield f"Its own worker ran {plural(len(setup.before), 'test')} first, which may matter for more than timing."
    if setup.fresh:
        yield "The culprit leaves something in the home or temporary directory, and these experiments did so too."
    if finding.cause in ("cpus", "load"):
        yield "The condition brings the failure out; the race or the time limit behind it has not been located."


def _about_no_cause(finding: Finding, notebook: Notebook, search: Search) -> Iterator[str]:
    shown, runs = notebook.tally(Setup(), FAILS)
    low, high = interval(shown, runs)
    if search.lasting:
        yield (
            "What outlasts a run, most likely a file, has not been found. Remove it before each experiment with"
            " --wipe PATH, and the search can name the test that leaves it."
        )
    elif finding.cause == "always":
        yield f"It may still pass in up to {show_rate(1 - low)} of runs alone ({shown} of {runs} failed)."
    elif finding.cause == "random":
        yield "No condition was shown to change its rate, but a small effect would have gone unseen."
        yield from _strongest_lead(notebook)
    elif finding.setup != Setup():
        yield f"A lead, not confirmed: it failed {finding.setup.describe()}."
    if runs and not shown and not search.never_ran():
        yield f"Alone it may still fail in up to {show_rate(high)} of runs (0 of {runs})."
    if search.passes_afresh:
        yield "It passed with an empty home and temporary directory, so a file in one of them may be the cause."
    if untried := [name for family, name in _FAMILIES.items() if family not in search.tried]:
        yield f"Not tried: {', '.join(untried)}."


def _strongest_lead(notebook: Notebook) -> Iterator[str]:
    """Among many conditions one will look bad by chance, so this is only worth a mention."""
    alone = notebook.tally(Setup(), FAILS)
    chances = {each.setup: fisher_greater(*notebook.tally(each.setup, FAILS), *alone) for each in notebook.entries}
    lead = min(chances, key=chances.__getitem__)
    if chances[lead] < ALPHA / 2:
        failures, runs = notebook.tally(lead, FAILS)
        yield f"A lead, not confirmed: {lead.describe()}, it failed in {failures} of {plural(runs, 'run')}."
