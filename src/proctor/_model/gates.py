"""Evidence gates: what a step must show before it may be green."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from proctor._model import verdicts
from proctor._model.settings import Settings
from proctor._model.summary import RAN, Incident, Step, TestResult
from proctor._model.text import plural

_REASONS_SHOWN = 30
_NAMES_SHOWN = 3  # under each reason
_UNRUN_SHOWN = 20


class _Skip(NamedTuple):
    name: str
    module: str
    reason: str


def check_gates(step: Step, tests: Sequence[TestResult], incidents: Sequence[Incident] = ()) -> list[Incident]:
    """The gates that a step fails. `incidents` are its own so far: they may explain why tests did not run."""
    if not step.gated or step.state != "ran":
        return []
    statuses = (step.exit_code, verdicts.step_status(step, tests, incidents))
    gated = {each.subject for each in incidents if each.kind == "gate"}
    if any(status not in (0, 5, 10) for status in statuses) or gated & {None, step.name}:
        return check_thresholds(step, tests, by_default=False)
    unrun = [test.id for test in tests if test.verdict == "not_run" and not test.quarantined]
    found = check_thresholds(step, tests, by_default=not unrun)
    if unexplained := [name for name in unrun if name not in gated]:
        detail = f"{len(unexplained):,} of {plural(len(tests), 'selected test')} never ran"
        found.append(_gate(step, detail, "\n".join(_listed(unexplained, _UNRUN_SHOWN))))
    return found


def check_thresholds(step: Step, tests: Sequence[TestResult], by_default: bool = True) -> list[Incident]:
    """Check the four gate options. Without `by_default`, the default of `--min-ran 1` is not checked.

    They describe the whole suite, so a shard fails one only where no other shard could make up for it.
    """
    settings = step.settings
    elsewhere = max(0, step.shard.selected - len(tests)) if step.shard else 0
    if elsewhere and not tests:
        return []
    quarantined = sum(1 for test in tests if test.quarantined)
    tests = [test for test in tests if not test.quarantined] if quarantined else tests
    skips = [_Skip(each.id, each.id, each.message) for each in step.modules if each.verdict == "skipped"]
    skips += (_Skip(test.id, test.module, _reason(test)) for test in tests if test.verdict == "skipped")
    ran = sum(test.verdict in RAN for test in tests)
    found = []

    if settings.min_ran > 1 and ran + elsewhere < settings.min_ran:
        others = f" and the other shards hold {elsewhere:,}" if elsewhere else ""
        detail = f"{plural(ran, 'test')} ran{others}, but --min-ran is {settings.min_ran}"
        found.append(_gate(step, detail, _by_reason(skips)))
    elif settings.min_ran and by_default and not ran and (skips or step.runner_status != verdicts.NOTHING_COLLECTED):
        detail = f"no test ran: all were skipped ({len(skips):,})" if skips else "no test ran"
        if quarantined:
            detail = f"no test ran but those in quarantine ({quarantined:,}), which are no evidence"
        found.append(_gate(step, detail, _by_reason(skips)))

    if settings.min_ran_per_module:
        found += _modules_below_minimum(step, [] if elsewhere else tests, skips)

    if settings.max_skipped is not None and len(skips) > settings.max_skipped:
        detail = f"{plural(len(skips), 'skip')}, but --max-skipped is {settings.max_skipped}"
        found.append(_gate(step, detail, _by_reason(skips)))

    for pattern in settings.forbid_skip:
        if forbidden := [skip for skip in skips if _matches(pattern, skip.reason)]:
            detail = f"{plural(len(forbidden), 'skip')} for a reason that --forbid-skip '{pattern}' forbids"
            found.append(_gate(step, detail, _by_reason(forbidden)))
    return found


def without_gates(settings: Settings) -> Settings:
    """For a job that runs only a part of the suite."""
    return replace(settings, min_ran=0, min_ran_per_module=0, max_skipped=None, forbid_skip=())


def left_to_merge(step: Step) -> list[str]:
    """The gates of a shard that only the merge of all shards can check."""
    if step.shard is None or step.shard.count == 1:
        return []
    settings = step.settings
    given = {
        "--min-ran": settings.min_ran > 1,
        "--min-ran-per-module": settings.min_ran_per_module > 0,
        "--max-skipped": bool(settings.max_skipped),
    }
    return [option for option, is_set in given.items() if is_set]


def _modules_below_minimum(step: Step, tests: Sequence[TestResult], skips: list[_Skip]) -> Iterator[Incident]:
    wanted = step.settings.min_ran_per_module
    ran = Counter({module.id: 0 for module in step.modules if module.verdict == "skipped"})
    for test in tests:
        if test.module:
            ran[test.module] += test.verdict in RAN
    if not (thin := {module: count for module, count in ran.items() if count < wanted}):
        return
    lines = [f"{module}: {count:,} ran" for module, count in thin.items()]
    reasons = _by_reason([skip for skip in skips if skip.module in thin])
    if len(thin) == 1:
        [(module, count)] = thin.items()
        gate = _gate(step, f"{plural(count, 'test')} of {module} ran, but --min-ran-per-module is {wanted}", reasons)
        gate.subject = gate.module = module
        yield gate
    else:
        detail = f"too few tests ran in {len(thin):,} modules: --min-ran-per-module is {wanted}"
        yield _gate(step, detail, "\n".join([*_listed(lines, _REASONS_SHOWN), reasons]).rstrip())


def _gate(step: Step, detail: str, report: str) -> Incident:
    return Incident(
        kind="gate",
        phase="run",
        subject=step.name,
        detail=detail,
        report=report,
        step=step.name,
        round=step.round,
        at=step.start + step.duration,
    )


def _reason(test: TestResult) -> str:
    return next((each.message for each in reversed(test.attempts) if each.verdict == "skipped"), "")


def _matches(pattern: str, reason: str) -> bool:
    try:
        return re.search(pattern, reason) is not None
    except re.error:  # the command line refuses these, but a summary given to merge may hold anything
        return pattern in reason


def _by_reason(skips: Sequence[_Skip]) -> str:
    groups = defaultdict(list)
    for skip in skips:
        groups[" ".join(skip.reason.split()) or "(no reason given)"].append(skip.name)
    commonest = sorted(groups.items(), key=lambda group: -len(group[1]))
    lines = []
    for reason, names in commonest[:_REASONS_SHOWN]:
        lines.append(f"{len(names):,} skipped: {reason}")
        lines += (f"    {name}" for name in _listed(names, _NAMES_SHOWN))
    if rest := commonest[_REASONS_SHOWN:]:
        lines.append(f"{sum(len(names) for _, names in rest):,} skipped for {plural(len(rest), 'other reason')}")
    return "\n".join(lines)


def _listed(names: list[str], limit: int) -> list[str]:
    return names if len(names) <= limit + 1 else [*names[:limit], f"and {len(names) - limit:,} more"]
