"""Gathers the reports of one running test into attempts."""

from proctor._model.summary import BAD, Activity, Attempt, Phase, Verdict
from proctor._os.processes import Identity
from proctor._protocol.messages import Passed, Report
from proctor._schedule.catalog import Test

_ORDER = {"setup": 0, "call": 1, "teardown": 2}
_LONGEST_DETAIL = 100_000
_MOST_ACTIVITIES = 1000


class RunningTest:
    """One test in one process. A plugin that reruns it in place makes that several attempts."""

    __slots__ = (
        "attempt",
        "children",
        "earlier",
        "excuses_teardown",
        "last_reported",
        "output",
        "reports",
        "retry",
        "test",
        "tore_down",
    )

    def __init__(self, test: Test, attempt: Attempt) -> None:
        self.test = test
        self.attempt = attempt
        self.earlier: list[Attempt] = []
        self.reports: list[Passed | Report] = []
        self.output: dict[str, str] = {}
        self.children: dict[Identity, tuple[Activity, float]] = {}  # each with the seconds that it waited for a CPU
        self.last_reported: str | None = None
        self.retry = False  # the agent has kept a failure from the runner, because another attempt is to follow
        self.tore_down = False  # its teardown has begun, at least once
        self.excuses_teardown = False  # a longer-lived fixture timed out in it, which is not this test's failure

    def add_pass(self, passed: Passed) -> None:
        attempt = self.attempt
        self.reports.append(passed)
        attempt.duration += passed.duration
        self.last_reported = passed.phase
        if passed.phase == "call":
            attempt.call_duration = round(passed.duration, 6)
            if attempt.verdict not in BAD:
                attempt.verdict = "passed"

    def add_report(self, report: Report) -> None:
        attempt = self.attempt
        self.reports.append(report)
        self.retry = self.retry or report.retry
        if not report.subtest:
            self.last_reported = report.phase
            self.output = report.output or self.output
            attempt.duration += report.duration
            attempt.properties = list(report.properties) or attempt.properties
            if report.phase == "call":
                attempt.call_duration = round(report.duration, 6)
        if report.outcome == "failed" or report.outcome == "rerun":
            if not (self.excuses_teardown and report.phase == "teardown"):
                self._add_failure(report)
            if report.outcome == "rerun" and not report.subtest:
                self._begin_next_attempt()
        elif (
            not report.subtest and attempt.verdict not in BAD and (report.phase == "call" or report.outcome != "passed")
        ):
            self._decide(report.outcome, report)

    def _add_failure(self, report: Report) -> None:
        """The first bad phase decides, though a plugin may hold its report back until a later one has timed out."""
        attempt = self.attempt
        if attempt.verdict not in BAD or _ORDER[report.phase] < _ORDER.get(attempt.phase, 0):
            self._decide("failed", report)
        elif len(attempt.detail) < _LONGEST_DETAIL:
            is_interruption = attempt.verdict == "timeout" and report.phase == attempt.phase
            title = "where it was interrupted" if is_interruption else f"also, in {report.phase}"
            attempt.detail += f"\n\n{title}:\n{report.detail}"
            if not attempt.file:
                attempt.file, attempt.line = report.file, report.line

    def _decide(self, verdict: Verdict, report: Report) -> None:
        attempt = self.attempt
        attempt.verdict, attempt.phase = verdict, report.phase
        attempt.message, attempt.detail = report.message, report.detail
        attempt.file, attempt.line = report.file, report.line

    def _begin_next_attempt(self) -> None:
        old = self.attempt
        # A failed teardown alone is only the rest of an attempt that has been set aside already.
        if not (old.phase == "teardown" and self.earlier and not old.call_duration):
            self.keep_output()
            self.earlier.append(old)
            self.output = {}
        start = round(old.start + old.duration, 6)
        self.attempt = Attempt(verdict="not_run", worker=old.worker, pid=old.pid, start=start)
        self.attempt.leaks_alive = old.leaks_alive

    def keep_output(self) -> None:
        self.attempt.output = {name: text for name, text in self.output.items() if text}

    def add_activity(self, activity: Activity) -> None:
        if len(self.attempt.activities) < _MOST_ACTIVITIES:
            self.attempt.activities.append(activity)

    def cut_short(self, phase: Phase, elapsed: float) -> None:
        """It did not get to its end, so whatever looked good so far is no verdict."""
        self.attempt.duration = elapsed - self.attempt.start
        if self.attempt.verdict not in BAD:
            self.attempt.verdict, self.attempt.phase, self.attempt.message = "not_run", phase, "cut short"

    def attempts(self) -> list[Attempt]:
        """Call it once, at the end."""
        attempt = self.attempt
        if self.output:
            self.keep_output()
        if self.children:
            reported = {each.pid for each in attempt.activities}
            attempt.activities += (each for each, _ in self.children.values() if each.pid not in reported)
        attempt.duration = round(attempt.duration, 6)
        return [*self.earlier, attempt]
