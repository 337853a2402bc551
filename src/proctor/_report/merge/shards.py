"""Labelling one shard's summary for a merged run, and extracting one shard from a merged run."""

from typing import NamedTuple

from msgspec.structs import replace

from proctor._model import verdicts
from proctor._model.summary import BAD, Attempt, Incident, MergedShard, Summary
from proctor._report.wording import reason_of


class ShardRun(NamedTuple):
    """What `merge` takes. The shares of a cluster's run give `host` and `start`, so that each host has its lanes."""

    name: str  # of its file, for messages
    summary: Summary
    host: str = ""
    start: float = 0.0  # when it began, in seconds since the whole run did

    @property
    def share(self) -> tuple[int, int]:
        """K of N. A run that is no shard is 1 of 1; one that ended before it selected still has the option."""
        for step in self.summary.steps:
            if step.shard:
                return step.shard.index, step.shard.count
        return next((step.settings.shard for step in self.summary.steps if step.settings.shard), (1, 1))

    @property
    def lane(self) -> str:
        return self.host or f"shard{self.share[0]}"


def labelled(shard: ShardRun) -> ShardRun:
    """A copy whose tests, incidents and workers name the shard, and whose times count from the whole run's start."""
    summary, index, lane, start = shard.summary, shard.share[0], shard.lane, shard.start

    def attempt(own: Attempt) -> Attempt:
        activities = [replace(each, start=start + each.start) for each in own.activities]
        return replace(own, worker=f"{lane}/{own.worker}", start=start + own.start, activities=activities)

    def incident(own: Incident) -> Incident:
        worker, until = own.worker and f"{lane}/{own.worker}", own.until and start + own.until
        return replace(own, shard=index, worker=worker, at=start + own.at, until=until)

    return shard._replace(
        summary=replace(
            summary,
            tests=[replace(test, shard=index, attempts=list(map(attempt, test.attempts))) for test in summary.tests],
            incidents=list(map(incident, summary.incidents)),
            steps=[replace(step, start=start + step.start) for step in summary.steps],
        )
    )


def facts_of(shard: ShardRun) -> MergedShard:
    summary = shard.summary
    return MergedShard(
        index=shard.share[0],
        count=shard.share[1],
        lane=shard.lane,
        exit_code=summary.exit_code,
        reason=reason_of(summary),
        counts=summary.counts,
        source=shard.name,
        id=summary.id,
        started=summary.started,
        duration=summary.duration,
        cwd=summary.cwd,
        commit=summary.commit,
        machine=summary.machine,
        steps=summary.steps,
    )


def one_shard(merged: Summary, test_id: str | None = None) -> Summary:
    """The run of the shard that holds this test, or else of the first that went badly. Other runs stay as they are."""
    if not merged.shards:
        return merged
    holding = {test.shard for test in merged.tests if test.id == test_id}
    failing = {test.shard for test in merged.tests if test.verdict in BAD and not test.quarantined}
    flaky = {test.shard for test in merged.tests if test.flaky}
    shard = max(
        merged.shards,
        key=lambda each: (
            each.index in holding,
            each.index in failing,
            each.exit_code not in (verdicts.GREEN, verdicts.NO_EVIDENCE),
            each.index in flaky,
            each.exit_code != verdicts.GREEN,
        ),
    )
    prefix = f"{shard.lane}/"
    tests = [
        replace(test, attempts=[replace(each, worker=each.worker.removeprefix(prefix)) for each in test.attempts])
        for test in merged.tests
        if test.shard == shard.index
    ]
    incidents = [incident for incident in merged.incidents if incident.shard == shard.index]
    same_fields = ("exit_code", "reason", "counts", "id", "started", "duration", "cwd", "commit", "machine", "steps")
    return replace(
        merged, tests=tests, incidents=incidents, shards=[], **{name: getattr(shard, name) for name in same_fields}
    )
