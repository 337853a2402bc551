"""The words that all the views share: for a status, a step, an incident and the verdict on the whole run."""

from collections import Counter
from collections.abc import Iterator, Mapping

from proctor._model import verdicts
from proctor._model.reasons import reason
from proctor._model.summary import BAD, Attempt, Incident, IncidentKind, MergedShard, Step, Summary, TestResult, Verdict
from proctor._model.text import plural, show_duration, signal_name
from proctor._report.parts import Part, deciding_attempt
from proctor._report.text import first_line, one_line

VERDICT_WORDS: Mapping[Verdict, str] = {  # the worst first
    "crashed": "crashed",
    "timeout": "timed out",
    "failed": "failed",
    "not_run": "not run",
    "passed": "passed",
    "xpassed": "xpassed",
    "xfailed": "xfailed",
    "skipped": "skipped",
}
_STATUS_WORDS = {
    verdicts.GREEN: "green",
    verdicts.INTERRUPTED: "interrupted",
    verdicts.INTERNAL_ERROR: "internal error",
    verdicts.USAGE_ERROR: "usage error",
    verdicts.NOTHING_COLLECTED: "nothing collected",
    verdicts.NO_EVIDENCE: "no evidence",
}
_HUP_AND_TERM = (129, 143)


def status_word(status: int, of_command: bool = False) -> str:
    """`of_command`: the status is a command's own, to which pytest's meanings do not apply."""
    if status and of_command:
        return "red"
    if status in _HUP_AND_TERM:
        return f"stopped by {signal_name(status - 128)}"
    return _STATUS_WORDS.get(status, "red")


def run_word(summary: Summary) -> str:
    status = summary.exit_code
    interrupted = any(incident.kind == "interrupted" for incident in summary.incidents)
    uncollected = any(module.verdict == "failed" for step in summary.steps for module in step.modules)
    if status == verdicts.INTERRUPTED and uncollected and not interrupted:
        return "red"  # pytest gives a collection error the status of an interruption
    of_command = any(step.runner == "exec" and step.runner_status == status for step in summary.steps)
    return status_word(status, of_command and summary.plan is None and not interrupted)


def step_word(step: Step) -> str:
    if step.state != "ran":
        return step.state.replace("_", " ")
    return status_word(step.exit_code, of_command=step.runner == "exec" and step.exit_code == step.runner_status)


def reason_of(summary: Summary) -> str:
    """Why a run is not green. A summary from an earlier release has no `reason`, so it is worked out anew."""
    return summary.reason or reason(summary)


def tally(counts: Mapping[Verdict, int]) -> str:
    return ", ".join(f"{counts[verdict]:,} {word}" for verdict, word in VERDICT_WORDS.items() if counts.get(verdict))


def place(item: Step | TestResult | Incident, repeated: bool) -> str:
    """Such as "unit, round 2, shard 3"; empty in a run of one step."""
    step, shard = (item.name, None) if isinstance(item, Step) else (item.step, item.shard)
    words = [one_line(step or ""), f"round {item.round}" if repeated else "", f"shard {shard}" if shard else ""]
    return ", ".join(filter(None, words))


def with_asides(text: str, *asides: str) -> str:
    return f"{text} ({joined})" if (joined := ", ".join(filter(None, asides))) else text


def headline(incident: Incident) -> str:
    """Such as "timeout in setup: test_a.py::test_b"."""
    kind, phase = incident.kind, incident.phase
    what = kind if phase == "run" or kind == "leak" else f"{kind} in {phase}"
    return f"{what}: {one_line(incident.subject)}" if incident.subject else what


def failure_text(step: Step, attempt: Attempt) -> str:
    """A test's traceback or report. A command that failed has none, so its last output stands in."""
    text = attempt.detail or attempt.message
    if step.runner != "exec":
        return text
    return "\n".join([text, *(each for each in map(str.rstrip, attempt.output.values()) if each not in text)])


def step_account(part: Part) -> str:
    """What the step's tests came to, and the first thing that went wrong besides."""
    step, tests, incidents = part
    if step.state != "ran":
        return first_line(step.reason)
    if step.runner == "exec":
        facts = [first_line(deciding_attempt(test).message, 80) for test in tests if test.verdict in BAD]
    else:
        facts = [tally(verdicts.count(tests))]
    besides = [each.detail for each in incidents if verdicts.incident_status(each) or each.kind == "error"]
    return "; ".join(dict.fromkeys(filter(None, [*facts, first_line(besides[0], 80) if besides else ""])))


SHARD_COLUMNS = ("shard", "result", "tests", "time", "host", "seed", "reason")


def shard_row(shard: MergedShard) -> list[str]:
    """A text for each of SHARD_COLUMNS."""
    seeds = [step.hash_seed for step in shard.steps if step.runner != "exec"]
    seeds += (f"random {step.random_seed}" for step in shard.steps if step.random_seed is not None)
    return [
        f"{shard.index}/{shard.count}",
        status_word(shard.exit_code),
        tally(shard.counts) or "none",
        show_duration(shard.duration),
        one_line(shard.machine.host, 60),
        one_line(", ".join(dict.fromkeys(filter(None, seeds))), 60),
        first_line(shard.reason),
    ]


def verdict_line(summary: Summary) -> str:
    """The line that ends every report."""
    facts = ", ".join([*(list(_tests(summary)) or ["no tests"]), *_modules(summary), *_incidents(summary)])
    asides = list(dict.fromkeys(f"shard {each.shard.index}/{each.shard.count}" for each in summary.steps if each.shard))
    if summary.command == "merge":
        asides.append("merged")
    if (rounds := max((step.round for step in summary.steps), default=1)) > 1:
        asides.append(f"{rounds:,} rounds")
    if summary.exit_code:
        asides += [f"status {summary.exit_code}", summary.id and f"run {one_line(summary.id)}"]
    return with_asides(f"proctor: {run_word(summary)}: {facts} in {show_duration(summary.duration)}", *asides)


def _tests(summary: Summary) -> Iterator[str]:
    """Quarantined tests are counted apart, so that a green run never reads "1 failed"."""
    quarantined = Counter(test.verdict for test in summary.tests if test.quarantined)
    if others := tally(Counter(summary.counts) - quarantined):
        yield others
    if flaky := sum(test.flaky and not test.quarantined for test in summary.tests):
        yield f"{flaky:,} flaky"
    if quarantined:
        yield f"{quarantined.total():,} quarantined"


def _modules(summary: Summary) -> Iterator[str]:
    modules = Counter(module.verdict for step in summary.steps for module in step.modules)
    if modules["failed"]:
        yield f"{plural(modules['failed'], 'module')} not collected"
    if modules["skipped"]:
        yield f"{plural(modules['skipped'], 'module')} skipped"


def _incidents(summary: Summary) -> list[str]:
    """Those that the verdicts of tests and modules have not counted already."""
    if not summary.incidents:
        return []
    counted: set[str | None] = {test.id for test in summary.tests if test.verdict in BAD or test.flaky}
    counted |= {module.id for step in summary.steps for module in step.modules}
    kinds = Counter(
        each.kind for each in summary.incidents if each.kind in ("leak", "gate", "burst") or each.subject not in counted
    )
    nouns: dict[IncidentKind, tuple[str, str]] = {
        "burst": ("burst", ""),
        "crash": ("other crash", "other crashes") if summary.counts.get("crashed") else ("crash", "crashes"),
        "timeout": ("other timeout" if summary.counts.get("timeout") else "timeout", ""),
        "memory": ("over the memory limit", "over the memory limit"),
        "error": ("error", ""),
        "leak": ("leak", ""),
        "gate": ("gate not met", "gates not met"),
    }
    return [plural(kinds[kind], *noun) for kind, noun in nouns.items() if kinds[kind]]
