"""The one line that ends every report."""

from collections import Counter
from collections.abc import Mapping

from proctor._model import verdicts
from proctor._model.summary import BAD, Summary, Verdict
from proctor._model.text import plural, show_duration, signal_name
from proctor._report.terminal.console import Line, Style
from proctor._report.text import one_line

_STATUS_WORDS = {
    verdicts.GREEN: "green",
    verdicts.INTERRUPTED: "interrupted",
    verdicts.INTERNAL_ERROR: "internal error",
    verdicts.USAGE_ERROR: "usage error",
    verdicts.NOTHING_COLLECTED: "nothing collected",
    verdicts.NO_EVIDENCE: "no evidence",
}
_STOP_STATUSES = (129, 143)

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


def status_word(status: int, of_command: bool = False) -> str:
    """`of_command`: the status is a command's own, to which pytest's meanings do not apply."""
    if status and of_command:
        return "red"
    if status in _STOP_STATUSES:
        return f"stopped by {signal_name(status - 128)}"
    return _STATUS_WORDS.get(status, "red")


def status_style(word: str) -> Style:
    if word == "green":
        return "green"
    return "yellow" if word in ("no evidence", "nothing collected", "skipped", "not run") else "red"


def tally(counts: Mapping[Verdict, int]) -> list[str]:
    return [f"{counts[verdict]:,} {word}" for verdict, word in VERDICT_WORDS.items() if counts.get(verdict)]


def run_word(summary: Summary) -> str:
    status = summary.exit_code
    interrupted = any(incident.kind == "interrupted" for incident in summary.incidents)
    uncollected = any(module.verdict == "failed" for step in summary.steps for module in step.modules)
    if status == verdicts.INTERRUPTED and uncollected and not interrupted:
        return "red"
    of_command = any(step.runner == "exec" and step.runner_status == status for step in summary.steps)
    return status_word(status, of_command and summary.plan is None and not interrupted)


def verdict_line(summary: Summary) -> Line:
    word = run_word(summary)
    facts = ", ".join([*(tally(summary.counts) or ["no tests"]), *_besides(summary)])
    text = f"proctor: {word}: {facts} in {show_duration(summary.duration)}"
    shards = {step.shard.index: step.shard.count for step in summary.steps if step.shard}
    rounds = max((step.round for step in summary.steps), default=1)
    asides = [f"shard {index}/{count}" for index, count in shards.items()]
    if summary.command == "merge":
        asides.append("merged")
    if rounds > 1:
        asides.append(f"{rounds:,} rounds")
    if summary.exit_code:
        asides.append(f"status {summary.exit_code}")
    if summary.exit_code and summary.id:
        asides.append(f"run {one_line(summary.id)}")
    return status_style(word), f"{text} ({', '.join(asides)})" if asides else text


def _besides(summary: Summary) -> list[str]:
    """What the tests' verdicts do not tell."""
    facts = []
    if flaky := sum(test.flaky for test in summary.tests):
        facts.append(f"{flaky:,} flaky")
    modules = Counter(module.verdict for step in summary.steps for module in step.modules)
    if modules["failed"]:
        facts.append(f"{plural(modules['failed'], 'module')} not collected")
    if modules["skipped"]:
        facts.append(f"{plural(modules['skipped'], 'module')} skipped")
    if not summary.incidents:
        return facts
    counted: set[str | None] = {test.id for test in summary.tests if test.verdict in BAD or test.flaky}
    counted |= {module.id for step in summary.steps for module in step.modules}
    kinds = Counter(
        each.kind for each in summary.incidents if each.kind in ("leak", "gate", "burst") or each.subject not in counted
    )
    nouns = {
        "burst": ("burst", ""),
        "crash": ("other crash", "other crashes") if summary.counts.get("crashed") else ("crash", "crashes"),
        "timeout": ("other timeout" if summary.counts.get("timeout") else "timeout", ""),
        "error": ("error", ""),
        "leak": ("leak", ""),
        "gate": ("gate not met", "gates not met"),
    }
    found: dict[str, int] = dict(kinds.items())
    return facts + [plural(found[kind], *noun) for kind, noun in nouns.items() if kind in found]
