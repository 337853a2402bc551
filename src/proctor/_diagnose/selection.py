"""Listing a suite's tests, and finding among them the one that the user means."""

import heapq
import os
from collections.abc import Sequence

from msgspec.structs import replace

from proctor._diagnose import vetting
from proctor._diagnose.experiments import Setup
from proctor._diagnose.laboratory import Laboratory, Result
from proctor._model.errors import UsageError, nearest
from proctor._model.signatures import first_line
from proctor._model.text import plural

# These choose tests by what earlier runs left in pytest's cache, wait for a person, or run no test.
_UNWANTED = frozenset(
    """--lf --last-failed --ff --failed-first --nf --new-first --sw --stepwise --sw-skip --stepwise-skip --pdb --trace
    --co --collect-only --collectonly --setup-only --setup-plan""".split()  # noqa: SIM905
)
_SHORTLIST = 200  # difflib takes seconds over a large suite


def usable_arguments(args: Sequence[str]) -> list[str]:
    return [word for word in args if word not in _UNWANTED]


def select(lab: Laboratory, wanted: str, other_args: Sequence[Sequence[str]]) -> tuple[str, Result]:
    """The test's id and the listing that holds it. If the lab's arguments miss it, others take their place."""
    listings = []
    for args in dict.fromkeys(map(tuple, [lab.args, *other_args])):
        listings.append(listing := lab.execute(replace(lab.job(Setup(), args), list_only=True)))
        if len(found := _matches(wanted, listing)) == 1:
            lab.args = list(args)
            return found[0], listing
        if found:
            raise UsageError(f"{wanted} is {plural(len(found), 'test')}; name one, such as {', '.join(found[:3])}")
    raise UsageError(_why_missing(wanted, listings))


def _as_id(wanted: str, root: str) -> str:
    """Ids begin at pytest's rootdir, and paths on a command line at the working directory."""
    path, separator, rest = wanted.partition("::")
    return os.path.relpath(path, root) + separator + rest if root and os.path.exists(path) else wanted


def _matches(wanted: str, listing: Result) -> list[str]:
    ids, name = dict.fromkeys(test.id for test in listing.tests), _as_id(wanted, listing.step.root)
    if exact := [each for each in (wanted, name) if each in ids]:
        return exact[:1]
    return [each for each in ids if each.startswith((f"{name}::", f"{name}[", f"{name}/"))]


def _why_missing(wanted: str, listings: Sequence[Result]) -> str:
    for listing in listings:
        module = _as_id(wanted, listing.step.root).partition("::")[0]
        for each in listing.step.modules:
            if each.id == module:
                trouble = "cannot be collected" if each.verdict == "failed" else "skips itself"
                return f"no test is named {wanted}: {module} {trouble}: {first_line(each.message)}"
        for incident in listing.incidents:
            if incident.subject == module:
                return f"no test is named {wanted}: {module}: {incident.detail}"
    if ids := list(dict.fromkeys(test.id for listing in listings for test in listing.tests)):
        return f"no test that pytest selects is named {wanted}; the nearest: {', '.join(_nearest(wanted, ids))}"
    first = listings[0]
    if first.step.runner_status == 5:
        return f"no test is named {wanted}: pytest selects none at all here"
    lines = [line.strip() for line in first.log.splitlines()]
    said = [line for line in lines if "error" in line.lower() and "usage:" not in line][-1:]
    said += [each.detail for each in first.incidents] + [line for line in reversed(lines) if line]
    return f"pytest could not list the tests: {[*said, f'it exited with {first.step.runner_status}'][0]}"


def _nearest(wanted: str, ids: Sequence[str]) -> list[str]:
    pieces = {wanted[start : start + 4] for start in range(0, min(len(wanted), 200), 2)}
    shortlist = heapq.nlargest(_SHORTLIST, ids, key=lambda each: (sum(piece in each for piece in pieces), -len(each)))
    return nearest(wanted, shortlist, 3)


def options_only(args: Sequence[str], listing: Result) -> list[str]:
    """The arguments, less those that say where the tests are."""
    modules = {os.path.realpath(os.path.join(listing.step.root, test.module)) for test in listing.tests}

    def holds_tests(word: str) -> bool:
        path = os.path.realpath(word.partition("::")[0])
        return path.endswith(".py") or any(each == path or each.startswith(path + os.sep) for each in modules)

    kept: list[str] = []
    for group in vetting.group_pytest_arguments(args):
        after_option = bool(kept) and kept[-1].startswith("--") and "=" not in kept[-1]
        if group[0].startswith("-") or (after_option and os.path.isdir(group[0]) and not holds_tests(group[0])):
            kept += group
    return [word for word in kept if word != "--pyargs"]
