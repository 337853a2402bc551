"""Runs the rounds of one job on a cluster: takes the hosts' messages in order, and answers with commands."""

import re
from collections.abc import Iterator
from typing import Literal

from msgspec.structs import replace

from proctor._cluster import messages
from proctor._cluster.cluster import Cluster, NoWorkers
from proctor._cluster.hosts import Host, listed
from proctor._cluster.placement import Placement
from proctor._cluster.round import Round, Share
from proctor._cluster.round_record import RoundRecord, Source
from proctor._cluster.suite import Suite
from proctor._engine.run import Run
from proctor._model import events, verdicts
from proctor._model.errors import UsageError
from proctor._model.summary import Incident, TestResult
from proctor._model.text import plural
from proctor._plan.request import Rounds
from proctor._report.text import first_line, one_line
from proctor._report.wording import VERDICT_WORDS

_STOP_PATIENCE = 6.0  # seconds for the hosts to say what was cut short; a CI runner kills proctor after ten
_PROGRESS_EVERY = 10.0  # seconds
_USUAL_STATUSES = (verdicts.GREEN, verdicts.RED, verdicts.NOTHING_COLLECTED)  # which the tests' verdicts explain
_ADD_MASK = re.compile(rb"(?m)^[ \t]*::add-mask::.*\n")

_Cause = Literal["interrupt", "deadline", "error"]


class Dispatcher:
    def __init__(self, cluster: Cluster, run: Run, suite: Suite, rounds: Rounds, first_round: int) -> None:
        self._cluster, self._run, self._suite, self._wanted = cluster, run, suite, rounds
        self._placement = Placement(rounds.limit)
        self._numbers = iter(range(first_round, first_round + (rounds.limit or 2**62)))
        self._may_open = True
        self._active: list[Round] = []
        self._unwritten: list[Round] = []  # the active ones, and those that ended before an earlier one did
        self._statuses: list[int] = []
        self._shares: dict[Host, Share] = {}  # those that still count
        self._has_changed = False  # since hosts were last placed
        self._stopped: dict[Share, float] = {}  # each with the time to give up on it
        self._cause: _Cause | None = None
        self._refusal = ""
        self._progress_at = run.elapsed()

    def run(self) -> int:
        """Returns the worst round's status. Raises UsageError."""
        self._open_round()
        while self._unwritten:
            try:
                self._listen()
            except UsageError as error:
                self._refusal = self._refusal or str(error)
                self._stop("error")
            except NoWorkers as error:
                self._happened(Incident(kind="error", phase="run", detail=str(error), fatal=True))
                self._stop("error")
            self._obey_limits()
            self._close_rounds()
            self._show_progress()
        for text in self._cluster.notes:
            self._run.record(events.Noted(text))
        if self._refusal:
            raise UsageError(self._refusal)
        return verdicts.worst(self._statuses)

    def _listen(self) -> None:
        for host, message in self._cluster.receive():
            self._handle(host, message)
            self._has_changed = self._has_changed or not isinstance(message, messages.Recorded)
        if self._has_changed:
            self._close_rounds()
            self._has_changed = False
            self._place_hosts()
        for share in self._placement.too_slow(self._active, self._cluster.idle, self._run.elapsed()):
            share.is_recalled = True
            self._cluster.send(share.host, messages.Recall())

    def _handle(self, host: Host, message: messages.Message) -> None:
        share = self._shares.get(host)
        match message:
            case messages.Recorded() if share:
                for test in share.round.take_events(share, self._as_recorded(share, message.events)):
                    self._announce(share, test)
            case messages.Collected() if share:
                share.digest = message.digest
            case messages.Listing() if share:
                share.round.add_listing(message, self._placement.hosts_a_round)
            case messages.Finished() if share:
                self._on_finished(share, message)
            case messages.Refused() if share:
                self._detach(share)
                raise UsageError(f"{host.name}: {message.reason}")
            case messages.Unfit() if share:
                self._detach(share)
            case messages.Lost():
                self._on_lost(host, message.reason)

    # Handing out work.

    def _place_hosts(self) -> None:
        cluster, placement = self._cluster, self._placement
        fit = cluster.fit_hosts(needs_gpus=bool(self._suite.settings.gpus))
        if cluster.hosts and not fit:
            for incident in cluster.obstacles():
                self._happened(incident)
            self._stop("error")
        placement.set_hosts(fit)
        for share in [each for each in self._shares.values() if each.digest and each.units is None]:
            self._answer(share)
        without_work = set()  # hosts differ only in their GPUs
        for host in [host for host in cluster.idle if host in fit]:
            if len(host.gpus) not in without_work and not self._start_share(host):
                without_work.add(len(host.gpus))

    def _start_share(self, host: Host) -> bool:
        round = self._placement.round_short_of_hosts(host, self._active)
        if round is None and all(each.shares for each in self._active):  # or one that waits for a lock would starve
            round = self._open_round()
        if not (round := round or self._placement.round_to_help(host, self._active)):
            return False
        share = self._shares[host] = Share(host, round, Source(host.name, self._run.elapsed()))
        round.shares.add(share)
        self._cluster.start(host, self._suite.command(round, host))
        return True

    def _open_round(self) -> Round | None:
        if not self._may_open or (number := next(self._numbers, None)) is None:
            return None
        job = self._suite.job_for_round(number)
        round = Round(job, RoundRecord(self._run, job), self._suite.durations)
        self._active.append(round)
        self._unwritten.append(round)
        return round

    def _answer(self, share: Share) -> None:
        """It has collected. Of the hosts with one digest only one sends its listing, which may be megabytes."""
        round, digest = share.round, share.digest or ""
        if digest in round.positions:
            positions = self._placement.give_tests(share)
            self._cluster.send(share.host, messages.Take(positions))
            if not positions and round.record.tests:
                self._detach(share)
        elif round.asked.get(digest) not in round.shares:
            round.asked[digest] = share
            self._cluster.send(share.host, messages.SendListing())

    def _detach(self, share: Share, finished: bool = False) -> None:
        """Nothing that it says from now on counts."""
        del self._shares[share.host]
        share.round.shares.remove(share)
        self._stopped.pop(share, None)
        self._has_changed = True
        self._placement.release(share, self._run.elapsed() if finished else None)

    # What the hosts say.

    def _as_recorded(self, share: Share, happened: list[events.Event]) -> Iterator[events.Event]:
        """To a supervisor, every `Stop` is an interruption."""
        for event in happened:
            is_cut = isinstance(event, events.Happened) and event.incident.kind == "interrupted"
            if not (is_cut and share in self._stopped) or self._cause == "interrupt":
                yield event
            elif self._cause == "deadline" and isinstance(event, events.Happened) and event.incident.subject:
                detail = event.incident.detail.replace("cancelled", "cut short by the deadline", 1)
                yield events.Happened(replace(event.incident, kind="timeout", detail=detail))

    def _announce(self, share: Share, test: TestResult) -> None:
        attempt, title = test.attempts[-1], self._wanted.title(test.round)
        where = f"on {share.host.name}" + (f", {title}" if title else "")
        message = f": {first_line(attempt.message, 200)}" if attempt.message else ""
        self._say(f"{VERDICT_WORDS[attempt.verdict]}: {one_line(test.id)} ({where}){message}")

    def _on_finished(self, share: Share, finished: messages.Finished) -> None:
        round, step, was_stopped = share.round, share.source.step, share in self._stopped
        self._detach(share, finished=not was_stopped)
        for data in finished.coverage:
            self._suite.coverage.add(data)
        status = step.runner_status if step and not was_stopped else verdicts.GREEN
        shows_trouble = (share.units is None or status not in _USUAL_STATUSES) and not round.has_shown_trouble
        round.has_shown_trouble |= shows_trouble
        self._pass_on(finished.output, whole=self._suite.shows_output or shows_trouble)
        if step:
            title = f"{plural(len(share.source.tests), 'test')} on {share.host.name}"
            round.record.add_step(step, title, finished.output)
        if not was_stopped:
            round.end_share(share, status)

    def _pass_on(self, output: bytes, whole: bool) -> None:
        masks = b"".join(_ADD_MASK.findall(output)) if b"::add-mask::" in output else b""
        self._run.recorder.mask(masks.decode(errors="replace"))  # from which it learns those secrets
        terminal = self._cluster.terminal
        if shown := output if whole else masks * terminal.github:
            with terminal.section(None):
                terminal.echo(shown)

    def _on_lost(self, host: Host, reason: str) -> None:
        detail, again = f"{host.name} was lost: {reason}", []
        if share := self._shares.get(host):
            self._detach(share)
            again = share.round.lose_share(share, reason, self._run.elapsed())
        if again:
            detail += f"; {plural(len(again), 'unfinished test')} will run elsewhere"
        report = f"to run again: {listed(again, 'test')}" if again else ""
        incident = Incident(kind="crash", phase="run", detail=detail, report=report, worker=f"{host.name}/main")
        self._happened(incident, share.round if share else None)
        self._say(detail)

    def _happened(self, incident: Incident, round: Round | None = None) -> None:
        if round := round or next(iter(self._active), None):
            round.record.happened(incident)

    def _say(self, text: str) -> None:
        self._cluster.say(self._run.recorder.mask(text))

    # Ending.

    def _stop(self, cause: _Cause) -> None:
        self._cause, self._may_open = self._cause or cause, False
        for round in self._active:
            round.is_halted = True

    def _obey_limits(self) -> None:
        if self._run.is_interrupted:
            self._stop("interrupt")
        elif self._active and self._run.expired:
            self._stop("deadline")

    def _close_rounds(self) -> None:
        now = self._run.elapsed()
        for round in self._active:
            for share in list(round.shares) if round.is_halted or round.is_over else ():
                self._stop_share(share, now)
        for round in [each for each in self._active if not each.shares and each.is_over]:
            self._active.remove(round)
            round.end(checks_gates=self._cause is None)
            self._statuses.append(round.record.status)
            self._may_open = self._may_open and not self._wanted.ends_with(self._statuses[-1])
        if not self._active:
            self._open_round()
        while self._unwritten:
            self._unwritten[0].record.write()
            if self._unwritten[0] in self._active:
                break
            del self._unwritten[0]

    def _stop_share(self, share: Share, now: float) -> None:
        if share not in self._stopped:
            self._stopped[share] = now + _STOP_PATIENCE
            self._cluster.send(share.host, messages.Stop())
        if share.units is None or now > self._stopped[share]:
            self._detach(share)

    def _show_progress(self) -> None:
        if self._active and self._run.elapsed() - self._progress_at > _PROGRESS_EVERY:
            self._progress_at, tests = self._run.elapsed(), self._active[0].record.tests
            if self._wanted.limit != 1:
                self._say(f"{plural(len(self._statuses), 'round')} done, {sum(map(bool, self._statuses)):,} not green")
            elif tests:
                self._say(f"{sum(test.verdict != 'not_run' for test in tests):,} of {plural(len(tests), 'test')} done")
