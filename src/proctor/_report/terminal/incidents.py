"""The closing report's sections on incidents: bursts first, then crashes, timeouts and the like, then leaks."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from proctor._model.signatures import signature
from proctor._model.summary import Incident, Step, Summary
from proctor._model.text import plural, show_duration
from proctor._model.verdicts import incident_status
from proctor._report.terminal.layout import Layout
from proctor._report.text import one_line
from proctor._report.wording import headline, place, with_asides

_ALIKE_SHOWN = 5
_OWNERS_SHOWN = 20
_LEAK_KINDS_SHOWN = 20


def show_bursts(layout: Layout, summary: Summary) -> list[Incident]:
    """Each burst, with one report for each way of dying. Returns the crashes that this has covered."""
    covered: list[Incident] = []
    for burst in (each for each in summary.incidents if each.kind == "burst"):
        _show_group(layout, [burst], "")
        groups = defaultdict(list)
        for crash in summary.incidents:
            during = crash.shard == burst.shard and burst.at <= crash.at <= (burst.until or burst.at)
            if crash.kind == "crash" and crash.signal and during:
                groups[crash.signal, signature(crash.detail.replace(crash.subject or "\0", ""))].append(crash)
        for group in sorted(groups.values(), key=len, reverse=True):
            _show_group(layout, group, "with the same signature")
            covered += group
    return covered


def show_incidents(layout: Layout, summary: Summary, covered: Sequence[Incident], on_screen: Step | None) -> None:
    """All but bursts and leaks. Those with the same report, word for word, share one."""
    shown = set(map(id, covered))
    collection_errors = {  # the runner has printed these itself
        (step.name, step.round, module.id)
        for step in summary.steps
        if step.reported and not layout.full
        for module in step.modules
    }
    groups = defaultdict(list)
    for each in summary.incidents:
        if each.kind in ("burst", "leak") or id(each) in shown:
            continue
        if each.kind == "error" and (each.step, each.round, each.subject) in collection_errors:
            continue
        if on_screen and _quotes_the_runner(each, on_screen):
            each = replace(each, report="")
        groups[each.kind, each.phase, each.detail, each.report].append(each)
    for group in groups.values():
        _show_group(layout, group, "just like it")


def _quotes_the_runner(incident: Incident, step: Step) -> bool:
    """Such as a conftest's error or a coverage threshold. A worker's output goes only to its log."""
    of_this_step = (incident.step, incident.round) == (step.name, step.round)
    of_the_lead = incident.subject in (None, step.name) and incident.worker in (None, "main")
    return incident.kind == "error" and of_this_step and of_the_lead and step.runner_status != 0


def show_leaks(layout: Layout, summary: Summary) -> None:
    """One entry for each command, with the tests or fixtures that left it running."""
    if not (leaks := [each for each in summary.incidents if each.kind == "leak"]):
        return
    if any(leak.fatal for leak in leaks):
        layout.heading(f"{plural(len(leaks), 'leak')}, which --leaks fail forbids", "red")
    else:
        layout.heading(plural(len(leaks), "leak"), "yellow")
    by_command = defaultdict(list)
    for leak in leaks:
        by_command[signature(_command(leak))].append(leak)
    groups = sorted(by_command.values(), key=len, reverse=True)
    for group in layout.first(groups, _LEAK_KINDS_SHOWN):
        commands = Counter(map(_command, group))
        shown = list(commands)[: None if layout.full else 3]
        for command in shown:
            layout.text((f"{commands[command]:,} x " if len(group) > 1 else "") + one_line(command), style="bold")
        if more := len(group) - sum(commands[command] for command in shown):
            layout.text(f"{more:,} x the same, but for numbers and paths", style="bold")
        by_owner = defaultdict(list)
        for leak in group:
            by_owner[leak.step, leak.shard, leak.subject].append(leak)
        owners = [_owner_line(layout, each) for each in by_owner.values()]
        layout.listing(owners, max(3, _OWNERS_SHOWN // len(groups)), 2)
        if layout.full:
            layout.text("\n".join(dict.fromkeys(leak.report for leak in group if leak.report)), 4, "dim")
    layout.count_rest(groups, _LEAK_KINDS_SHOWN)


def _command(leak: Incident) -> str:
    return (leak.processes and leak.processes[0].command) or leak.detail


def _owner_line(layout: Layout, leaks: list[Incident]) -> str:
    first = leaks[0]
    owner = f"left by {one_line(first.subject or f'the {first.phase} phase')}"
    if len(leaks) > 1:
        return with_asides(owner, place(first, repeated=False), f"{len(leaks):,} times")
    asides = [place(first, layout.repeated)]
    if first.processes:
        asides.append(f"pid {first.processes[0].pid}")
    if len(first.processes) > 1:
        asides.append(f"with {plural(len(first.processes) - 1, 'more process', 'more processes')}")
    if first.until is not None and first.until - first.at >= 1:
        asides.append(f"lived on for {show_duration(first.until - first.at)}")
    return with_asides(owner, *asides)


def _show_group(layout: Layout, group: list[Incident], alike: str) -> None:
    first, *others = group
    red = first.kind in ("burst", "crash", "timeout", "memory") or (first.kind != "gate" and incident_status(first))
    layout.heading(_title(layout, first), "red" if red and not first.quarantined else "yellow")
    if not first.report.startswith(first.detail):
        layout.text(first.detail, style="bold")
    layout.text(first.report, 2)
    if others:
        layout.text(f"{len(others):,} more {alike}:", style="bold")
        layout.listing([_title(layout, each) for each in others], _ALIKE_SHOWN, 2)


def _title(layout: Layout, incident: Incident) -> str:
    where = place(replace(incident, step=None) if incident.step == incident.subject else incident, layout.repeated)
    worker = (incident.worker or "main").removeprefix(f"shard{incident.shard}/")
    quarantined = "quarantined" if incident.quarantined else ""
    return with_asides(headline(incident), where, "" if worker == "main" else one_line(worker), quarantined)
