"""Joins the summaries of shards, step by step, and judges the whole run."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from proctor import __version__
from proctor._model import gates, verdicts
from proctor._model.summary import BAD, RAN, Incident, Machine, Step, Summary, TestResult
from proctor._report.merge.checks import check_coverage, check_shards, gate
from proctor._report.merge.shards import ShardRun, facts_of, labelled
from proctor._report.parts import Part, split
from proctor._report.wording import reason_of


def merge(given: Sequence[ShardRun]) -> Summary:
    """The summary of the whole run. It reads no file and changes none of its arguments."""
    gaps = list(check_shards(given))
    shards = list(map(labelled, _one_of_each(given)))
    first = shards[0].summary
    statuses: list[int] = []
    loose: list[Incident] = []
    by_step: dict[tuple[str | None, int], list[tuple[ShardRun, Part]]] = defaultdict(list)
    for shard in shards:
        parts, own = split(shard.summary)
        loose += own
        kept = list(map(_without_thresholds, parts))
        if shard.summary.exit_code != verdicts.NO_EVIDENCE or kept == parts:
            statuses.append(shard.summary.exit_code)
        for part in kept:
            by_step[part.step.name, part.step.round].append((shard, part))

    joined = [_join_step(each, shards, complete=not gaps) for each in by_step.values()]
    incidents = [*gaps, *(each for part in joined for each in part.incidents), *loose]
    tests = [test for part in joined for test in part.tests]
    steps = [part.step for part in joined]
    statuses += (step.exit_code if first.plan is None else verdicts.pytest_status(step) for step in steps)
    if not (gaps or any(statuses) or any(step.state == "ran" and step.gated for step in steps)):
        incidents.append(gate("no shard ran any test"))
    if first.plan is not None:
        statuses = [verdicts.plan_status(statuses)]
    merged = Summary(
        exit_code=verdicts.worst([*statuses, *map(verdicts.incident_status, incidents)]),
        counts=verdicts.count(tests),
        tests=tests,
        incidents=incidents,
        version=__version__,
        command="merge",
        plan=first.plan,
        started=min(shard.summary.started for shard in shards),
        duration=max(shard.start + shard.summary.duration for shard in shards),
        cwd=first.cwd,
        commit=first.commit,
        branch=first.branch,
        machine=_common_machine([shard.summary.machine for shard in shards]),
        steps=steps,
        notes=_notes(shards),
        shards=list(map(facts_of, shards)),
    )
    return replace(merged, reason=_reason(merged))


def _one_of_each(given: Sequence[ShardRun]) -> list[ShardRun]:
    """The shards in order. Of one that is given twice, the worse run counts."""
    copies = defaultdict(list)
    for shard in given:
        copies[shard.share].append(shard)
    return [copies[share][_worst([each.summary.exit_code for each in copies[share]])] for share in sorted(copies)]


def _worst(statuses: list[int]) -> int:
    """The position of the first status that outranks all the others."""
    return statuses.index(verdicts.worst(statuses))


def _without_thresholds(part: Part) -> Part:
    """A shard may fall short of a gate that the whole run meets, so those gates are judged again after the merge."""
    if part.step.shard is None or part.step.state != "ran":
        return part
    thresholds = {each.detail for each in gates.check_thresholds(part.step, part.tests)}
    return part._replace(
        incidents=[each for each in part.incidents if each.kind != "gate" or each.detail not in thresholds]
    )


def _join_step(parts: list[tuple[ShardRun, Part]], shards: Sequence[ShardRun], complete: bool) -> Part:
    """One step, in one round, of all the shards."""
    steps = [part.step for _, part in parts]
    step = common_step(steps)
    incidents = [each for _, part in parts for each in part.incidents]
    if any(each.shard for each in steps):
        tests = [test for _, part in parts for test in part.tests]
        gaps = list(check_coverage(parts, shards, complete))
        incidents += (replace(each, subject=step.name, step=step.name, round=step.round) for each in gaps)
        if step.gated and step.state == "ran" and complete and not gaps:
            incidents += _check_thresholds(step, steps, tests, incidents)
        elif step.gated:  # with shards missing, a minimum cannot be judged, but the limits on skips can
            no_minimum = replace(step.settings, min_ran=0, min_ran_per_module=0)
            incidents += gates.check_thresholds(replace(step, settings=no_minimum), tests)
    else:
        tests = _worst_of_each_test([part for _, part in parts])
    return Part(replace(step, exit_code=verdicts.step_status(step, tests, incidents)), tests, incidents)


def common_step(steps: list[Step]) -> Step:
    """Where the shards differ, as in their seeds, this takes the worst one's. `Summary.shards` has them all."""
    ran = (
        [each for each in steps if each.state == "ran"] or [each for each in steps if each.state == "not_run"] or steps
    )
    worst = ran[_worst([each.exit_code for each in ran])]
    fail_flaky = any(each.settings.fail_flaky for each in ran)
    modules = {(module.id, module.verdict): module for each in steps for module in each.modules}
    properties = dict.fromkeys(pair for each in ran for pair in each.junit.properties)
    artifacts = {(file.path, file.sha256): replace(file, kept="") for each in steps for file in each.artifacts}
    fixtures: defaultdict[str, float] = defaultdict(float)
    for each in ran:
        for name, seconds in each.fixture_durations.items():
            fixtures[name] += seconds
    start = min(each.start for each in ran)
    return replace(
        worst,
        settings=replace(worst.settings, shard=None, shard_by=None, fail_flaky=fail_flaky),
        runner_status=verdicts.worst(each.runner_status for each in steps),
        gated=any(each.gated for each in ran),
        start=start,
        duration=max(each.start + each.duration for each in ran) - start,
        collection_duration=max(each.collection_duration for each in ran),
        fixture_durations=dict(fixtures),
        log="",
        reported=False,
        modules=list(modules.values()),  # every shard collects them all
        shard=None,
        junit=replace(worst.junit, properties=list(properties)),
        artifacts=list(artifacts.values()),
    )


def _check_thresholds(
    step: Step, own: list[Step], tests: list[TestResult], incidents: list[Incident]
) -> list[Incident]:
    """If the shards were given different gates, the whole run must meet the strictest."""
    settings = [each.settings for each in own]
    strictest = replace(
        step.settings,
        min_ran=max(each.min_ran for each in settings),
        min_ran_per_module=max(each.min_ran_per_module for each in settings),
        max_skipped=min((each.max_skipped for each in settings if each.max_skipped is not None), default=None),
        forbid_skip=tuple(dict.fromkeys(pattern for each in settings for pattern in each.forbid_skip)),
    )
    green_so_far = verdicts.step_status(step, tests, incidents) in (verdicts.GREEN, verdicts.NOTHING_COLLECTED)
    return gates.check_thresholds(replace(step, settings=strictest), tests, by_default=green_so_far)


def _worst_of_each_test(parts: list[Part]) -> list[TestResult]:
    """A step that is not divided, such as a build, runs on every machine. Each of its tests counts as its worst run."""
    runs = defaultdict(list)
    for step, tests, _ in parts:
        occurrences: Counter[str] = Counter()
        for test in tests:
            occurrences[test.id] += 1
            badness = (test.verdict in BAD, test.verdict == "not_run", test.flaky, test.verdict in RAN, step.exit_code)
            runs[test.id, occurrences[test.id]].append((badness, test))
    return [max(each, key=lambda run: run[0])[1] for each in runs.values()]


def _common_machine(machines: list[Machine]) -> Machine:
    """Only what all the shards' machines have in common."""
    first = machines[0]
    same = [
        name
        for name in first.__struct_fields__
        if all(getattr(each, name) == getattr(first, name) for each in machines)
    ]
    return Machine(**{name: getattr(first, name) for name in same})


def _notes(shards: Sequence[ShardRun]) -> list[str]:
    notes = list(dict.fromkeys(note for shard in shards for note in shard.summary.notes))
    if len(shards) > 1 and not any(shard.summary.commit or shard.host for shard in shards):
        notes.append("the shards record no commit, so nothing proves that they tested the same code")
    return notes


def _reason(merged: Summary) -> str:
    """Where the status is one shard's own doing, the reason names that shard."""
    of_the_whole = any(
        each.shard is None and verdicts.incident_status(each) == merged.exit_code for each in merged.incidents
    )
    culprits = [shard for shard in merged.shards if shard.exit_code == merged.exit_code]
    if not merged.exit_code or of_the_whole or not culprits:
        return reason_of(merged)
    reasons = [f"shard {shard.index}: {shard.reason}" for shard in culprits]
    return "; ".join(reasons[:3]) + (f"; and {len(reasons) - 3:,} more" if reasons[3:] else "")
