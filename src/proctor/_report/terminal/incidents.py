"""The closing report's account of incidents: bursts, crashes, timeouts, gates and leaks."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from proctor._model.summary import Incident, Summary
from proctor._model.text import plural, show_duration
from proctor._model.verdicts import incident_status
from proctor._report.parts import headline, place
from proctor._report.terminal.layout import Layout
from proctor._report.text import one_line

_ALIKE_SHOWN = 5
_OWNERS_SHOWN = 20
_LEAK_KINDS_SHOWN = 20


def show_bursts(layout: Layout, summary: Summary) -> list[Incident]:
    """Each burst, with one story for each signature. Returns the crashes that this accounts for."""
    told: list[Incident] = []
    for burst in (each for each in summary.incidents if each.kind == "burst"):
        from proctor._model.signatures import signature

        layout.heading(_title(layout, burst), "red")
        layout.text(burst.detail, style="bold")
        layout.text(burst.report, 2)
        groups = defaultdict(list)
        for crash in summary.incidents:
            if crash.kind == "crash" and crash.signal and burst.at <= crash.at <= (burst.until or burst.at):
                groups[crash.signal, signature(crash.detail.replace(crash.subject or "\0", ""))].append(crash)
        for group in sorted(groups.values(), key=len, reverse=True):
            _show_group(layout, group, "with the same signature")
            told += group
    return told


def show_incidents(layout: Layout, summary: Summary, told: Sequence[Incident]) -> None:
    """All but bursts and leaks. Those that tell the same story, word for word, tell it once."""
    skip = set(map(id, told))
    printed = {  # the runner has shown these collection errors itself
        (step.name, step.round, module.id)
        for step in summary.steps
        if step.reported and not layout.full
        for module in step.modules
    }
    groups = defaultdict(list)
    for each in summary.incidents:
        if each.kind == "error" and (each.step, each.round, each.subject) in printed:
            continue
        if each.kind not in ("burst", "leak") and id(each) not in skip:
            groups[each.kind, each.phase, each.detail, each.report].append(each)
    for group in groups.values():
        _show_group(layout, group, "just like it")


def show_leaks(layout: Layout, summary: Summary) -> None:
    """One entry for each command, with those who left it behind."""
    if not (leaks := [each for each in summary.incidents if each.kind == "leak"]):
        return
    from proctor._model.signatures import signature

    fatal = any(leak.fatal for leak in leaks)
    layout.heading(
        plural(len(leaks), "leak") + (", which --leaks fail forbids" if fatal else ""), "red" if fatal else "yellow"
    )
    by_command = defaultdict(list)
    for leak in leaks:
        by_command[signature(_command(leak))].append(leak)
    groups = sorted(by_command.values(), key=len, reverse=True)
    for group in layout.some(groups, _LEAK_KINDS_SHOWN):
        commands = Counter(map(_command, group))
        shown = list(commands)[: None if layout.full else 3]
        for command in shown:
            layout.text((f"{commands[command]:,} x " if len(group) > 1 else "") + one_line(command), style="bold")
        if more := len(group) - sum(commands[command] for command in shown):
            layout.text(f"{more:,} x the same, but for numbers and paths", style="bold")
        by_owner = defaultdict(list)
        for leak in group:
            by_owner[leak.step, leak.subject].append(leak)
        layout.listing(
            [_owner_line(layout, each) for each in by_owner.values()], max(3, _OWNERS_SHOWN // len(groups)), 2
        )
        if layout.full:
            layout.text("\n".join(dict.fromkeys(leak.report for leak in group if leak.report)), 4, "dim")
    layout.rest(groups, _LEAK_KINDS_SHOWN)


def _command(leak: Incident) -> str:
    return (leak.processes and leak.processes[0].command) or leak.detail


def _owner_line(layout: Layout, leaks: list[Incident]) -> str:
    first = leaks[0]
    facts = [place(first.step, first.round, layout.repeated and len(leaks) == 1)]
    if len(leaks) > 1:
        facts.append(f"{len(leaks):,} times")
    elif first.processes:
        facts.append(f"pid {first.processes[0].pid}")
        if len(first.processes) > 1:
            facts.append(f"with {plural(len(first.processes) - 1, 'more process', 'more processes')}")
    if len(leaks) == 1 and first.until is not None and first.until - first.at >= 1:
        facts.append(f"lived on for {show_duration(first.until - first.at)}")
    aside = ", ".join(filter(None, facts))
    return f"left by {one_line(first.subject or f'the {first.phase} phase')}" + (f" ({aside})" if aside else "")


def _show_group(layout: Layout, group: list[Incident], alike: str) -> None:
    first, *others = group
    red = first.kind in ("crash", "timeout") or (first.kind != "gate" and incident_status(first))
    layout.heading(_title(layout, first), "red" if red else "yellow")
    if not first.report.startswith(first.detail):
        layout.text(first.detail, style="bold")
    layout.text(first.report, 2)
    if others:
        layout.text(f"{len(others):,} more {alike}:", style="bold")
        layout.listing([_title(layout, each) for each in others], _ALIKE_SHOWN, 2)


def _title(layout: Layout, incident: Incident) -> str:
    step = incident.step if incident.step != incident.subject else None
    worker = one_line(incident.worker) if incident.worker and incident.worker != "main" else ""
    aside = ", ".join(filter(None, [place(step, incident.round, layout.repeated), worker]))
    return headline(incident) + (f" ({aside})" if aside else "")
