"""A pytest or unittest job: the selected tests, their attempts, and all that its processes have in common."""

from __future__ import annotations

import contextlib
import itertools
import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from proctor._engine import provenance
from proctor._engine.catalog import Case, Described, match
from proctor._engine.devices import Devices
from proctor._engine.lead import run_leads
from proctor._engine.relay import Relay
from proctor._engine.selection import Selection
from proctor._engine.trial import Trial
from proctor._model import events, verdicts
from proctor._model.errors import UsageError
from proctor._model.settings import DEFAULT_TIMEOUT
from proctor._model.summary import BAD, Attempt, Incident, JUnitOptions, ModuleResult, Phase
from proctor._model.text import clean, plural, shorten
from proctor._store import durations
from proctor._store.files import remove_stale

if TYPE_CHECKING:
    from proctor._engine.session import Session
    from proctor._engine.stage import Stage

_SHORTEST_LULL = 5.0  # seconds for the runner's own work between phases, however short the tests' limit
_HOPELESS_AFTER = 3  # tests in a row whose process a wide fixture's setup has ended


class Suite:
    def __init__(self, stage: Stage) -> None:
        self.stage, self.settings = stage, stage.settings
        self.argv = stage.surroundings.agent_argv(stage.job.runner)
        self.selection = Selection(stage)
        self.devices = Devices(stage)
        self.relay: Relay = Relay(stage.run.directory)
        self.cases: list[Case] = []
        self.uid = os.urandom(16).hex()  # xdist's testrun_uid
        self.selected = False
        self.facts: dict[str, Any] = {}
        self.lost_modules: dict[str, str] = {}  # that ended the process which imported them, and how
        self.hopeless_fixtures: dict[str, str] = {}
        self.usage_error = ""
        self.halted = False  # no further test may start
        self.forks = not stage.settings.no_fork
        self.deferred: set[int] = set()  # retries of failures, which a serial lead leaves to a fresh process
        self.on_retry: Callable[[int], None] | None = None  # a pool's
        self.on_halt: Callable[[], None] = lambda: None
        self.publish: Callable[..., None] = lambda session, *record: self.relay.add(*record)
        self.general_limit = DEFAULT_TIMEOUT if stage.settings.timeout is None else stage.settings.timeout
        self.lull_limit = self.general_limit and max(self.general_limit, _SHORTEST_LULL)
        self.new_key: Callable[[], int] = itertools.count(1).__next__
        self._by_module: dict[str, list[int]] = defaultdict(list)
        self._failures = 0
        self._fixture_victims: dict[str, set[int]] = defaultdict(set)
        self._seen: set[object] = set()

    async def run(self) -> None:
        try:
            await run_leads(self)
        finally:
            self.relay.close()
            await self.stage.engine.templates.trim(keep_some=self.stage.job.forked)
        step = self.stage.step
        if self.stage.run.keep:
            durations.remember(self.stage.run.ledger.latest_tests())
        if step.shard and step.shard.selected and not self.cases and step.runner_status == verdicts.NOTHING_COLLECTED:
            step.runner_status = verdicts.GREEN
        if self.usage_error:
            step.runner_status = verdicts.USAGE_ERROR
            raise UsageError(clean(self.usage_error))

    def first_time(self, *what: object) -> bool:
        """For what every process that collects would say again."""
        new = what not in self._seen
        self._seen.add(what)
        return new

    # What the runner says of itself.

    @property
    def search_path(self) -> list[str]:
        return list(self.facts.get("sys_path", ()))

    def learn(self, facts: dict[str, Any]) -> None:
        """A successor's facts add nothing to the first lead's."""
        step, known = self.stage.step, "root" in self.facts
        self.facts = facts | self.facts
        step.gated = self.facts.get("gated", True) and not self.stage.job.list_only
        if "root" in facts and not known:
            step.root, step.python, step.workers = clean(facts["root"]), facts["python"], facts["workers"]
            step.random_seed, step.packages = facts.get("random_seed"), provenance.packages(facts["sys_path"])
            with contextlib.suppress(msgspec.ValidationError):
                step.junit = msgspec.convert(
                    {**facts.get("junit", {}), "properties": step.junit.properties}, JUnitOptions
                )
            if not self.settings.dist and facts["dist"] != "load":
                step.settings = msgspec.structs.replace(step.settings, dist=facts["dist"])
            self.stage.engine.templates.plugins = facts.get("plugins", [])

    def add_junit_file(self, name: str) -> None:
        path = Path(name)
        if self.stage.run.keep and path not in self.stage.run.junit_paths:
            self.stage.run.junit_paths.append(path)
            with contextlib.suppress(OSError):  # then writing it will fail too, and say so
                remove_stale(path)

    def orders(self, session: Session, owner: object, **own: object) -> dict[str, object]:
        job, settings = self.stage.job, self.settings
        return {
            "args": job.args,
            "run_id": self.uid,
            "keeper": session.slot.keeper.pid,
            "scratch": self.stage.run.private.scratch(owner),
            "preloads": bool(settings.preload),
            "foreign": settings.python is not None,
            "leaks": settings.leaks,
            "timings": settings.timings,
            "retry_on": list(settings.retry_on),
            "junitxml": settings.junitxml,
            "random_seed": self.facts.get("random_seed", job.random_seed),
            "modules": job.modules,
            "lost_modules": self.lost_modules,
            "hopeless_fixtures": self.hopeless_fixtures,
            "preload": [],
            "sys_path": self.search_path,
            "dist": None,
            "basetemp": None,
            "successor": 0,
            "selected_elsewhere": False,
            **own,
        }

    def limit_for(self, case: Case, phase: Phase) -> tuple[float, bool]:
        """The seconds that a phase may take, and whether they are for all three phases together."""
        seconds, together = self._own_limit(case, phase)
        bound = self.stage.job.limits.get(clean(case.id)) if self.stage.job.limits else None
        return (bound, False) if bound and not 0 < seconds < bound else (seconds, together)

    def _own_limit(self, case: Case, phase: Phase) -> tuple[float, bool]:
        marks = case.marks
        if "timeout" in marks:
            return marks["timeout"], False
        configured = (
            self.facts.get("timeout") if self.settings.timeout is None and "timed_by_plugin" not in marks else None
        )
        seconds, call_only = marks.get("whole_timeout") or configured or (None, False)
        if seconds is None or (call_only and phase != "call"):
            return self.general_limit, False
        return max(seconds, 0.0), not call_only

    # The selection.

    def select(self, found: list[Described]) -> list[int]:
        """Fix the selection and the order. Returns the chosen tests' indexes in `found`."""
        chosen = self.selection.choose(found, self.facts.get("dist", "load"))
        self.add([found[index] for index in chosen])
        self.selected = True
        return chosen

    def add(self, found: Iterable[Described]) -> range:
        first = len(self.cases)
        self.cases += (Case(each, self.settings.retries) for each in found)
        self.stage.run.record(events.Selected([(clean(case.id), clean(case.module)) for case in self.cases[first:]]))
        for index in range(first, len(self.cases)):
            self._by_module[self.cases[index].module].append(index)
        return range(first, len(self.cases))

    def recognise(self, found: list[Described], wanted: Iterable[int] | None = None) -> dict[int, int]:
        """Match a later collection to the selection. A whole one that holds more shows tests that will not run."""
        pairs = match(self.cases, range(len(self.cases)) if wanted is None else wanted, found)
        if wanted is None and len(pairs) < len(found) and not self.selection.narrows:
            paired = set(pairs.values())
            extra = [
                test for local, test in enumerate(found) if local not in paired and self.first_time("extra", test[0])
            ]
            for index in self.add(extra):
                self.abandon(index)
        return pairs

    def tests_in(self, module: str) -> list[int]:
        return self._by_module[module]

    def abandon(self, index: int) -> None:
        self.cases[index].done = True
        if self.first_time("collections differ"):
            self.stage.note(
                f"processes collected different tests, so some could not run, such as {self.cases[index].id}"
            )

    def refuse_impossible(self, indexes: Iterable[int]) -> list[int]:
        """Leave out the tests that want more GPUs than there are."""
        possible = []
        for index in indexes:
            case = self.cases[index]
            if case.gpus and case.gpus > len(self.devices.ids):
                case.done = True
                detail = f"needs {plural(case.gpus, 'GPU')}, and this run has {len(self.devices.ids)}"
                self.stage.happened(
                    Incident(kind="gate", phase="setup", subject=case.id, module=case.module, detail=detail)
                )
            else:
                possible.append(index)
        return possible

    def module_reported(self, name: str, outcome: str, facts: dict[str, Any]) -> bool:
        """Returns whether this is news."""
        if not self.first_time("module", name):
            return False
        if outcome in ("failed", "skipped"):
            message, detail, file = (self.stage.text(facts.get(key) or "") for key in ("message", "detail", "file"))
            if outcome == "failed":
                message = next(
                    (line[1:].strip() for line in message.splitlines()[::-1] if line.startswith("E ")), message
                )
                headline = shorten(f"could not be collected: {message.strip().rpartition(chr(10))[2]}", 300)
                self.stage.happened(Incident(kind="error", phase="collect", subject=name, module=name, detail=headline))
                self.count_failure()
            result = ModuleResult(id=clean(name), verdict=outcome, message=message, detail=detail, file=file)  # type: ignore[arg-type]
            result.line = facts.get("line") or 0
            self.stage.step.modules.append(result)
        return True

    def module_was_fatal(self, session: Session, incident: Incident) -> None:
        if self.first_time("fatal module", incident.subject):
            self.stage.happened(incident)
            self.announce(session, incident)
            self.count_failure()

    # Attempts.

    def conclude(self, session: Session, trial: Trial, whole: bool, fate: tuple[Any, ...] | None) -> None:
        case, attempt, junit = self.cases[trial.index], trial.attempt, self.stage.step.junit
        bad = attempt.verdict in BAD
        if trial.output and (bad or junit.logging != "no"):
            trial.keep_output(self.stage.text)
        line = trial.line() if bad or junit.family != "xunit2" else 0
        for each in (*trial.earlier, attempt) if trial.sent or fate or not whole else ():
            each.duration = round(each.duration, 6)
            self.stage.run.record(events.Attempted(trial.index, each, line))
        if whole and (trial.sent or fate):
            self.publish(session, "test", session.key, trial.index, case.id, trial.sent, fate)
        if bad and trial.retry and case.retries_left:
            case.retries_left -= 1
            if self.on_retry:
                self.on_retry(trial.index)
            elif fate is None:  # after a death the successor is the fresh process
                self.deferred.add(trial.index)
        else:
            case.done = True
            if bad:
                self.count_failure()

    def blame_for_stumbling(self, session: Session, index: int, incident: Incident) -> bool:
        """A new process died just before its first test. Once may be chance; twice, and the test is the cause."""
        case = self.cases[index]
        case.stumbles += 1
        if case.stumbles < 2:
            return False
        verdict: Any = "timeout" if incident.kind == "timeout" else "crashed"
        attempt = Attempt(
            verdict=verdict, phase="setup", worker=session.worker, pid=session.pid, signal=incident.signal
        )
        attempt.start, attempt.message, attempt.detail = incident.at, incident.detail, incident.report
        self.conclude(session, Trial(index, attempt), True, ("setup", verdict, incident.detail, False, 0.0))
        return True

    def count_failure(self) -> None:
        self._failures += 1
        if 0 < self.facts.get("maxfail", 0) <= self._failures:
            self.halt()

    def halt(self) -> None:
        if not self.halted:
            self.halted = True
            self.on_halt()

    def fixture_was_survived(self, name: str) -> None:
        self._fixture_victims.pop(name, None)

    def fixture_was_fatal(self, name: str, index: int, how: str) -> None:
        self._fixture_victims[name].add(index)
        if len(self._fixture_victims[name]) >= _HOPELESS_AFTER:
            self.hopeless_fixtures[name] = f"not tried again, for {_HOPELESS_AFTER} tests have already {how}"

    def warned(self, warning: tuple[Any, ...]) -> None:
        if warning[3] == "runtest" or self.first_time("warning", *warning[:5]):
            self.relay.add("warning", *warning)

    def announce(self, session: Session, incident: Incident) -> None:
        who = shorten(incident.subject, 200) if incident.subject else session.doing()
        self.stage.say(f"{who}{f' in {incident.phase}' if incident.subject else ''}: {incident.detail}")

    def stop_forking(self, reason: str) -> None:
        if self.forks:
            self.forks = False
            self.stage.note(f"each process is started afresh instead of forked: after the imports {reason}")

    def runner_stops(self, session: Session, kind: str, reason: str, status: int | None) -> None:
        """A session is leaving before its work is done, and says why."""
        if kind == "internal" and self.first_time("internal"):
            detail = f"internal error: {reason.strip().rpartition(chr(10))[2]}"
            incident = Incident(kind="error", phase=session.phase, subject=session.subject, detail=detail, fatal=True)
            self.stage.happened(incident)
        elif kind == "interrupt" and not self.stage.engine.interrupted and self.first_time("interrupt"):
            self.stage.happened(Incident(kind="interrupted", phase="run", detail=reason))
        elif kind == "exit" and session.worker == "main":
            self.stage.note(f"the run was ended by pytest.exit: {reason}")
        self.halt()
