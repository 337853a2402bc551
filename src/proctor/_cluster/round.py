"""One round of a job: which tests it has, which share holds each, and when it is over."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from proctor._cluster.backlog import Backlog, Needs, Unit, estimate_costs, make_units
from proctor._cluster.hosts import MOST_RERUNS, Host, listed
from proctor._cluster.messages import Listing
from proctor._cluster.round_record import RoundRecord, Source
from proctor._model import events, verdicts
from proctor._model.job import Job
from proctor._model.overrides import OptionResolver
from proctor._model.settings import RETRY_CAUSES
from proctor._model.summary import BAD, Attempt, Incident, TestResult
from proctor._model.text import plural
from proctor._schedule.catalog import Catalog, Positions


@dataclass(eq=False)
class Share:
    """One session on one host. It collects first, and only then is it given its tests."""

    host: Host
    round: "Round"
    source: Source
    digest: str | None = None  # of its collection, once it has one
    units: list[Unit] | None = None  # once it has been given them
    needs: list[Needs] = field(default_factory=list)
    first_call_at: float | None = None  # when its fixtures were up, and the first test's own code began
    last_end_at: float = 0.0  # of its latest test
    done: int = 0  # tests
    done_cost: float = 0.0
    cost: float = 0.0
    is_recalled: bool = False  # it is to give back the tests that it has not begun

    @property
    def numbers(self) -> list[int]:
        return [test.number for unit in self.units or () for test in unit.tests]


class Round:
    """The first collection to arrive is the round's selection, and every other one is matched to it."""

    def __init__(self, job: Job, record: RoundRecord, durations: Mapping[str, float]) -> None:
        self.job, self.record = job, record
        self.shares: set[Share] = set()
        self.backlog = Backlog()
        self.positions: dict[str, Positions] = {}  # by the digest of a collection
        self.asked: dict[str, Share] = {}  # by digest: who is sending that listing
        self.unfinished_cost = 0.0
        self.is_halted = False  # no further test may start
        self.has_given_tests = False
        self.has_retries = False
        self.has_shown_trouble = False  # a share's output, for what would go wrong in every share alike
        self._durations = durations
        self._catalog = Catalog(OptionResolver(job.settings.overrides))
        self._extras: dict[str, list[str]] = {}  # by digest: the ids that the selection lacks
        self._costs: dict[int, float] = {}  # of the tests that have had no attempt
        self._checked_hosts: set[Host] = set()
        self._losses: Counter[int] = Counter()
        self._failures: set[int] = set()
        self._maxfail = 0
        self._statuses: list[int] = []

    @property
    def has_selection(self) -> bool:
        return bool(self.positions)

    @property
    def is_over(self) -> bool:
        """Shares that are still collecting are then of no use."""
        has_work = not self.is_halted and (bool(self.backlog) or not self.has_given_tests)
        return not has_work and all(share.units is None for share in self.shares)

    def add_listing(self, listing: Listing, hosts: int) -> None:
        """Raises UsageError for a bad mark."""
        if not self.has_selection:
            self._select(listing, hosts)
        positions = self.positions[listing.digest] = self._catalog.match_suite(listing.tests)
        matched = set(positions if isinstance(positions, range) else positions.values())
        self._extras[listing.digest] = [test.id for at, test in enumerate(listing.tests) if at not in matched]

    def _select(self, listing: Listing, hosts: int) -> None:
        tests = self._catalog.add(listing.tests, range(len(listing.tests)))
        costs = estimate_costs(tests, self._durations)
        self._costs, self.unfinished_cost, self._maxfail = dict(enumerate(costs)), sum(costs), listing.maxfail
        self.has_retries = bool(self.job.settings.retries) or any(test.options.retries for test in tests)
        self.record.record(events.Selected([(test.id, test.module) for test in tests]))
        if self.job.order is not None and tests:  # an order that is to be reproduced holds only on one host
            self.backlog.add([Unit(tests, sum(costs))])
        else:
            dist = "loadfile" if self.job.settings.isolate == "module" else self.job.settings.dist or listing.dist
            self.backlog.add(make_units(tests, costs, dist, hosts))

    def give(self, share: Share, cost: float, fits: Callable[[Needs], bool]) -> list[int]:
        """Take tests from the backlog. Returns their positions in the share's own collection."""
        assert share.digest
        positions = self.positions[share.digest]
        self._check_collection(share.host, positions, self._extras[share.digest])
        units = self.backlog.take(cost, fits)
        share.units = list(_narrowed(units, lambda number: number in positions))
        share.needs = list({unit.needs() for unit in share.units})
        share.source.tests = sorted(share.numbers, key=positions.__getitem__)
        share.cost = sum(unit.cost for unit in share.units)
        self.has_given_tests = True
        return [positions[number] for number in share.source.tests]

    def _check_collection(self, host: Host, positions: Positions, extras: list[str]) -> None:
        """The proof that no test is left out. What only a host's later collection has, its tests have written."""
        tests = self._catalog.tests
        missing = [test.id for test in tests if test.number not in positions] if len(positions) < len(tests) else []
        extras = [] if host in self._checked_hosts else extras
        self._checked_hosts.add(host)
        if missing or extras:
            parts = [(f"lacks {plural(len(missing), 'test')}", missing), (f"has {len(extras):,} more", extras)]
            report = "\n".join(f"it {what}: {listed(ids, 'test')}" for what, ids in parts if ids)
            detail = f"{host.name} collected other tests than the first host did"
            self.record.happened(Incident(kind="gate", phase="collect", detail=detail, report=report))

    def take_events(self, share: Share, happened: Iterable[events.Event]) -> list[TestResult]:
        """Returns the tests whose latest attempt was bad."""
        attempted: dict[int, TestResult] = {}
        for event in happened:
            self.record.take(share.source, event)
            if isinstance(event, events.Attempted):
                number = share.source.tests[event.test]
                attempted[number] = self.record.tests[number]
                self._note_progress(share, number, attempted[number].attempts[-1])
        self._count_failures(number for number, test in attempted.items() if not self._may_be_retried(number, test))
        return [test for test in attempted.values() if test.attempts[-1].verdict in BAD]

    def _note_progress(self, share: Share, number: int, attempt: Attempt) -> None:
        if share.first_call_at is None:
            share.first_call_at = attempt.start + attempt.duration - attempt.call_duration
        share.last_end_at = max(share.last_end_at, attempt.start + attempt.duration)
        if (cost := self._costs.pop(number, None)) is not None:
            self.unfinished_cost -= cost
            share.done += 1
            share.done_cost += cost

    def _may_be_retried(self, number: int, test: TestResult) -> bool:
        settings, known = self.job.settings, self._catalog.tests
        own = known[number].options.retries if number < len(known) else None
        is_covered = RETRY_CAUSES.get(test.verdict) in settings.retry_on or test.verdict == "failed"  # a child's crash
        return is_covered and len(test.attempts) <= (settings.retries if own is None else own)

    def _count_failures(self, numbers: Iterable[int]) -> None:
        tests = self.record.tests
        self._failures.update(each for each in numbers if tests[each].verdict in BAD and not tests[each].quarantined)
        self.is_halted = self.is_halted or 0 < self._maxfail <= len(self._failures)

    def end_share(self, share: Share, status: int) -> None:
        """A session that gave up, as after a collection error or `pytest.exit`, speaks for the whole round."""
        self._statuses.append(status)
        self._count_failures(share.source.tests)
        tests, refused = self.record.tests, {each.subject for each in self.record.incidents if each.kind == "gate"}
        left = {each for each in share.numbers if tests[each].verdict == "not_run" and tests[each].id not in refused}
        if share.is_recalled:
            self.backlog.add(_narrowed(share.units or (), left.__contains__))
        elif share.units is None or (left and status != verdicts.GREEN):
            self.is_halted = True

    def lose_share(self, share: Share, reason: str, now: float) -> list[str]:
        """Put back the tests that have no verdict, and return their ids. One that has a verdict keeps it."""
        tests, running = self.record.tests, share.source.running
        unfinished = [number for number in share.source.tests if tests[number].verdict == "not_run"]
        self._losses.update(unfinished)
        for number, began in running.items():
            is_to_blame = self._losses[number] > MOST_RERUNS
            message = (
                f"its host was lost {self._losses[number]} times" if is_to_blame else f"its host was lost: {reason}"
            )
            attempt = Attempt(verdict="crashed" if is_to_blame else "not_run", worker=began.worker, message=message)
            attempt = replace(attempt, pid=began.pid, start=began.at, duration=round(max(0.0, now - began.at), 6))
            self.record.record(events.Attempted(number, attempt))
        self._count_failures(share.source.tests)
        again = set() if self.is_halted else {number for number in unfinished if self._losses[number] <= MOST_RERUNS}
        self.backlog.add(_narrowed(share.units or (), again.__contains__), suspects=set(running or unfinished[:1]))
        return [tests[number].id for number in unfinished if number in again]

    def end(self, checks_gates: bool) -> None:
        statuses = self._statuses
        if self.has_selection and not self._catalog.tests:
            statuses = [*statuses, verdicts.NOTHING_COLLECTED]
        self.record.end(verdicts.worst(statuses), checks_gates)


def _narrowed(units: Iterable[Unit], keeps: Callable[[int], bool]) -> Iterable[Unit]:
    for unit in units:
        if tests := [test for test in unit.tests if keeps(test.number)]:
            yield Unit(tests, unit.cost * len(tests) / len(unit.tests))
