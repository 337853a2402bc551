"""Joins the summaries of a run's shards, and proves that together they are the whole run."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from proctor import __version__
from proctor._model import gates, verdicts
from proctor._model.shards import digest
from proctor._model.summary import BAD, RAN, Incident, Step, Summary, TestResult
from proctor._model.text import plural
from proctor._report.parts import Part, split

_NAMES_SHOWN = 10


class Given(NamedTuple):
    """A summary, and the name of its file."""

    name: str
    summary: Summary

    @property
    def share(self) -> tuple[int, int]:
        """K of N. A run that is no shard is the whole; one that ended before it selected still has its option."""
        for step in self.summary.steps:
            if step.shard:
                return step.shard.index, step.shard.count
        return next((step.settings.shard for step in self.summary.steps if step.settings.shard), (1, 1))


class _Piece(NamedTuple):
    """What one shard did of one step in one round."""

    source: Given
    part: Part


def merge(files: Sequence[Given]) -> Summary:
    """Takes the summaries apart to do so: they are of no use afterwards."""
    shards, faults = _one_of_each(files)
    faults += _of_one_run(files)
    incidents: list[Incident] = []
    statuses: list[int] = []
    pieces: dict[tuple[str | None, int], list[_Piece]] = defaultdict(list)
    for shard in shards:
        parts, loose = split(shard.summary)
        incidents += loose
        judged_anew = [_drop_thresholds(part) for part in parts]
        if shard.summary.exit_code != verdicts.NO_EVIDENCE or not any(judged_anew):
            statuses.append(shard.summary.exit_code)
        for part in parts:
            _label_workers(part, shard.share[0])
            pieces[part.step.name, part.step.round].append(_Piece(shard, part))

    joined = [_join(each, shards, whole=not faults) for each in pieces.values()]
    incidents = [*faults, *(each for part in joined for each in part.incidents), *incidents]
    tests = [test for part in joined for test in part.tests]
    statuses += (part.step.exit_code for part in joined)
    if not incidents and not any(statuses) and not any(step.state == "ran" and step.gated for step, _, _ in joined):
        incidents.append(_fault("no shard ran any test"))
    if any(test.verdict in BAD for test in tests):
        statuses.append(verdicts.RED)
    first = shards[0].summary
    if first.plan is not None:
        statuses = [verdicts.plan_status(statuses)]
    notes = list(dict.fromkeys(note for shard in shards for note in shard.summary.notes))
    if len(shards) > 1 and not any(shard.summary.commit for shard in shards):
        notes.append("the shards record no commit, so that they tested the same code is not proved")
    return Summary(
        exit_code=verdicts.worst([*statuses, *map(verdicts.incident_status, incidents)]),
        counts=verdicts.count(tests),
        tests=tests,
        incidents=incidents,
        version=__version__,
        command="merge",
        plan=first.plan,
        started=min(shard.summary.started for shard in shards),
        duration=max(shard.summary.duration for shard in shards),
        cwd=first.cwd,
        commit=first.commit,
        branch=first.branch,
        machine=first.machine,
        steps=[part.step for part in joined],
        notes=notes,
    )


def _one_of_each(files: Sequence[Given]) -> tuple[list[Given], list[Incident]]:
    """The shards in order, and what is wrong with the set. Of a shard that is given twice, the worse counts."""
    by_share = defaultdict(list)
    for file in files:
        by_share[file.share].append(file)
    faults = []
    counts = {count for _, count in by_share}
    if len(counts) > 1:
        shares = [(f"of {each.share[1]} shards" if each.share[1] > 1 else "no shard", each) for each in files]
        faults.append(_disagreement("the files are not shards of one division", shares))
    else:
        [count] = counts
        present = {index for index, _ in by_share if 1 <= index <= count}
        if missing := count - len(present):
            first = [
                str(index) for index in range(1, min(count, len(present) + _NAMES_SHOWN) + 1) if index not in present
            ]
            which = ", ".join(first) + (f" and {missing - len(first):,} more" if missing > len(first) else "")
            faults.append(
                _fault(
                    f"shard {which} of {count} is missing" if missing == 1 else f"shards {which} of {count} are missing"
                )
            )
    shards = []
    for (index, count), copies in sorted(by_share.items()):
        if len(copies) > 1:
            names = _some([each.name for each in copies])
            what = (
                f"shard {index} of {count} is given more than once" if count > 1 else "these are whole runs, not shards"
            )
            faults.append(_fault(f"{what}: {names}"))
        status = verdicts.worst(each.summary.exit_code for each in copies)
        shards.append(next(each for each in copies if each.summary.exit_code == status))
    return shards, faults


def _of_one_run(files: Sequence[Given]) -> Iterator[Incident]:
    commits = [(each.summary.commit or "no commit", each) for each in files]
    plans = [("no plan" if each.summary.plan is None else each.summary.plan, each) for each in files]
    for what, values in (("commits", commits), ("plans", plans)):
        if len({value for value, _ in values}) > 1:
            yield _disagreement(f"the shards are from different {what}", values)


def _drop_thresholds(part: Part) -> bool:
    """A share may fall short of a gate that the whole meets, so the gates are judged again after the merge."""
    if part.step.shard is None or part.step.state != "ran":
        return False
    details = {each.detail for each in gates.check_thresholds(part.step, part.tests)}
    kept = [each for each in part.incidents if each.kind != "gate" or each.detail not in details]
    dropped = len(kept) < len(part.incidents)
    part.incidents[:] = kept
    return dropped


def _label_workers(part: Part, index: int) -> None:
    for test in part.tests:
        for attempt in test.attempts:
            attempt.worker = f"shard{index}/{attempt.worker}"
    for incident in part.incidents:
        if incident.worker:
            incident.worker = f"shard{index}/{incident.worker}"


def _join(pieces: list[_Piece], shards: Sequence[Given], whole: bool) -> Part:
    """One step of all the shards. `whole`: every shard is there once, so its tests must add up."""
    step = _joined_step([piece.part.step for piece in pieces])
    incidents = [each for piece in pieces for each in piece.part.incidents]
    if any(piece.part.step.shard for piece in pieces):
        tests = [test for piece in pieces for test in piece.part.tests]
        faults = list(_coverage(pieces, shards, tests, whole))
        incidents += (replace(each, subject=step.name, step=step.name, round=step.round) for each in faults)
        if step.gated and step.state == "ran" and whole and not faults:
            incidents += _thresholds(step, pieces, tests, incidents)
        elif step.gated:  # of what is there, only skips can be held against it
            lenient = replace(step.settings, min_ran=0, min_ran_per_module=0)
            incidents += gates.check_thresholds(replace(step, settings=lenient), tests)
    else:
        tests = _worst_of_each(pieces)
    return Part(replace(step, exit_code=verdicts.step_status(step, tests, incidents)), tests, incidents)


def _joined_step(steps: list[Step]) -> Step:
    ran = (
        [step for step in steps if step.state == "ran"] or [step for step in steps if step.state == "not_run"] or steps
    )
    modules = {(module.id, module.verdict): module for step in steps for module in step.modules}
    properties = dict.fromkeys(pair for step in ran for pair in step.junit.properties)
    return replace(
        ran[0],
        settings=replace(
            ran[0].settings, shard=None, shard_by=None, fail_flaky=any(step.settings.fail_flaky for step in ran)
        ),
        runner_status=verdicts.worst(step.runner_status for step in steps),
        gated=any(step.gated for step in ran),
        duration=max(step.duration for step in steps),
        log="",
        reported=False,
        modules=list(modules.values()),  # every shard collects them all
        shard=None,
        junit=replace(ran[0].junit, properties=list(properties)),
        artifacts=list(
            {(each.path, each.sha256): replace(each, kept="") for step in steps for each in step.artifacts}.values()
        ),
    )


def _coverage(
    pieces: list[_Piece], shards: Sequence[Given], tests: list[TestResult], whole: bool
) -> Iterator[Incident]:
    """Whatever shows that the shards did not run each test of one selection once."""
    selections = [(shard, piece.source) for piece in pieces if (shard := piece.part.step.shard)]
    if len({(shard.selected, shard.selection) for shard, _ in selections}) > 1:
        values = [(f"{plural(shard.selected, 'test')} ({shard.selection[:8]})", source) for shard, source in selections]
        yield _disagreement("the shards are from different selections of tests", values)
        return
    took_part = {piece.source.share for piece in pieces if piece.part.step.shard and piece.part.step.gated}
    if absent := [shard for shard in shards if shard.share not in took_part]:
        # One that is red has its reason for stopping early, and keeps the merge red.
        if unexplained := [shard.name for shard in absent if shard.summary.exit_code in (0, 5, 10)]:
            yield _fault(f"no share of the tests was run in {_some(unexplained)}")
        return
    selection = selections[0][0]
    if whole and (len(tests), digest(test.id for test in tests)) != (selection.selected, selection.selection):
        holders = Counter(name for piece in pieces for name in {test.id for test in piece.part.tests})
        twice = [name for name, count in holders.items() if count > 1]
        detail = (
            f"the shards' {plural(len(tests), 'test')} are not the {selection.selected:,} that were selected, each once"
        )
        report = f"in more than one shard: {_some(twice)}\n" if twice else ""
        yield _fault(detail, f"{report}Every shard must be given the same --shard-by file, and the same groups.")


def _thresholds(step: Step, pieces: list[_Piece], tests: list[TestResult], incidents: list[Incident]) -> list[Incident]:
    """The gates of every shard hold for the whole, should they differ."""
    explained = verdicts.step_status(step, tests, incidents) not in (verdicts.GREEN, verdicts.NOTHING_COLLECTED)
    given = [piece.part.step.settings for piece in pieces]
    strictest = replace(
        step.settings,
        min_ran=max(each.min_ran for each in given),
        min_ran_per_module=max(each.min_ran_per_module for each in given),
        max_skipped=min((each.max_skipped for each in given if each.max_skipped is not None), default=None),
        forbid_skip=tuple(dict.fromkeys(pattern for each in given for pattern in each.forbid_skip)),
    )
    return gates.check_thresholds(replace(step, settings=strictest), tests, by_default=not explained)


def _worst_of_each(pieces: list[_Piece]) -> list[TestResult]:
    """A step that is not divided, such as a build, runs on every machine. It is as good as its worst run."""

    def badness(test: TestResult) -> tuple[bool, ...]:
        return test.verdict in BAD, test.verdict == "not_run", test.flaky, test.verdict in RAN

    worst: dict[tuple[str, int], TestResult] = {}
    for piece in pieces:
        occurrences: Counter[str] = Counter()
        for test in piece.part.tests:
            occurrences[test.id] += 1
            key = test.id, occurrences[test.id]
            worst[key] = max(worst.get(key, test), test, key=badness)
    return list(worst.values())


def _disagreement(detail: str, values: Sequence[tuple[str, Given]]) -> Incident:
    names = defaultdict(list)
    for value, file in values:
        names[value].append(file.name)
    return _fault(detail, "\n".join(f"{value}: {_some(files)}" for value, files in names.items()))


def _fault(detail: str, report: str = "") -> Incident:
    return Incident(kind="gate", phase="run", detail=detail, report=report)


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(names[:_NAMES_SHOWN]) + more
