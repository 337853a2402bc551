"""Work that leaves no record: the trials of `compare`, and the whole jobs of `hunt` and `--recheck`."""

import contextlib
import itertools
import math
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from proctor._cluster import messages
from proctor._cluster.cluster import Cluster, NoWorkers
from proctor._cluster.hosts import MOST_RERUNS, Heard, Host
from proctor._engine.engine import Engine
from proctor._engine.trials import TrialResult
from proctor._model.errors import UsageError
from proctor._model.job import Job
from proctor._model.settings import Settings
from proctor._model.summary import Summary

_BATCH_SECONDS = 0.5  # long enough to hide a command's way to the host, short enough for all hosts to end together


@dataclass
class _Progress:
    """Of one host's trials."""

    started: float = field(default_factory=time.monotonic)
    done: int = 0
    owed: Counter[str] = field(default_factory=Counter)  # by arm


class _Batches:
    """Cuts interleaved trials into batches that hold every arm equally often."""

    def __init__(self, trials: Iterable[tuple[str, Settings]]) -> None:
        self.arms: dict[str, Settings] = {}
        upcoming, seen = iter(trials), []
        for name, settings in upcoming:  # each arm has a trial before any has its second
            seen.append(name)
            if name in self.arms:
                break
            self.arms[name] = settings
        self.left_over: list[list[str]] = []  # by lost hosts
        self.is_used_up = False
        self._names = itertools.chain(seen, (name for name, _ in upcoming))

    def give_back(self, owed: Counter[str]) -> None:
        if owed.total():
            self.left_over.append([arm for turn in range(max(owed.values())) for arm in owed if owed[arm] > turn])

    def take(self, size: float) -> list[str]:
        if self.left_over:
            return self.left_over.pop()
        batch = list(itertools.islice(self._names, math.ceil(size / len(self.arms)) * len(self.arms)))
        self.is_used_up = not batch
        return batch


class Experiments:
    """It is both kinds of host that `_diagnose` asks for. Its methods raise UsageError."""

    def __init__(self, cluster: Cluster, engine: Engine) -> None:
        self._cluster, self._engine = cluster, engine

    @property
    def interrupted(self) -> int | None:
        return self._engine.interrupted

    @property
    def doubts(self) -> list[str]:
        """Sentences on how the hosts differ, and which were lost."""
        return [f"On the cluster, {note}." for note in self._cluster.notes]

    @property
    def slots(self) -> int:
        with self._until_no_worker_is_left():
            while not self._cluster.hosts and not self.interrupted:
                list(self._receive())
        return max(1, len(self._cluster.hosts))

    def _receive(self) -> Iterator[Heard]:
        for heard in self._cluster.receive():
            match heard.message:
                case messages.Refused(reason):
                    raise UsageError(f"{heard.host.name}: {reason}")
                case messages.Lost(reason):
                    self._cluster.note(f"{heard.host.name} was lost: {reason}")
            yield heard

    def _idle_hosts(self, settings: Iterable[Settings]) -> list[Host]:
        cluster, needs_gpus = self._cluster, any(each.gpus for each in settings)
        fit = cluster.fit_hosts(needs_gpus)
        if cluster.hosts and not fit:
            raise UsageError(f"no worker can do this work: {cluster.obstacles()[0].detail}")
        return [host for host in cluster.idle if host in fit]

    @contextlib.contextmanager
    def _until_no_worker_is_left(self) -> Iterator[None]:
        try:
            yield
        except NoWorkers as error:
            self._cluster.note(str(error))

    def run_trials(
        self,
        argv: list[str],
        trials: Iterable[tuple[str, Settings]],
        jobs: int,
        on_result: Callable[[TrialResult], None],
    ) -> None:
        """Each host gets whole sets of all the arms, so that its peculiarities cannot pass for an arm's."""
        cluster, batches, working = self._cluster, _Batches(trials), dict[Host, _Progress]()
        limit = time.monotonic() + min((each.deadline or math.inf for each in batches.arms.values()), default=0)
        with self._until_no_worker_is_left():
            while not self.interrupted and time.monotonic() < limit:
                if batches.left_over or not batches.is_used_up:
                    for host in self._idle_hosts(batches.arms.values()) if cluster.idle else ():
                        arms = {name: cluster.settings_for(host, each) for name, each in batches.arms.items()}
                        cluster.start(host, messages.RunTrials(argv, arms, jobs))
                        working[host] = _Progress()
                elif not any(each.owed.total() for each in working.values()):
                    return
                for host, message in self._receive():
                    match message:
                        case messages.WantsTrials():
                            own = working[host]
                            batch = batches.take(
                                max(jobs, _BATCH_SECONDS * own.done / (time.monotonic() - own.started))
                            )
                            own.owed.update(batch)
                            cluster.send(host, messages.Batch(batch))
                        case messages.Tried(results):
                            working[host].done += len(results)
                            working[host].owed.subtract(result.arm for result in results)
                            for result in results:
                                on_result(result)
                        case messages.Lost() | messages.Finished() | messages.Unfit() if host in working:
                            batches.give_back(working.pop(host).owed)

    def run_jobs(self, jobs: Sequence[Job]) -> list[Summary | None]:
        """Each in a fresh copy of the project. None for one that was stopped, or whose host was lost too often."""
        cluster, summaries = self._cluster, list[Summary | None]([None] * len(jobs))
        waiting, working, losses = deque(range(len(jobs))), dict[Host, int](), Counter[int]()
        with self._until_no_worker_is_left():
            while (waiting or working) and not self.interrupted:
                for host in self._idle_hosts(job.settings for job in jobs)[: len(waiting)] if waiting else ():
                    working[host] = number = waiting.popleft()
                    settings = cluster.settings_for(host, jobs[number].settings)
                    cluster.start(host, messages.RunJob(replace(jobs[number], settings=settings)))
                for host, message in self._receive():
                    match message:
                        case messages.Finished() if host in working:
                            summaries[working.pop(host)] = message.summary
                        case messages.Lost() | messages.Unfit() if host in working:
                            losses[number := working.pop(host)] += isinstance(message, messages.Lost)
                            if losses[number] <= MOST_RERUNS:
                                waiting.append(number)
        return summaries
