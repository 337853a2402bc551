"""Gathers the reports of one running test into attempts."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from proctor._model.summary import BAD, Activity, Attempt, Phase, Verdict


class Trial:
    """One go at a test in one process. A plugin that reruns tests by itself makes it several attempts."""

    __slots__ = ("attempt", "earlier", "index", "last_reported", "output", "retry", "sent", "tore_down")

    def __init__(self, index: int, attempt: Attempt) -> None:
        self.index = index
        self.attempt = attempt
        self.earlier: list[Attempt] = []
        self.sent: list[Any] = []  # the reports, in the form in which a lead replays them
        self.output: dict[str, str] = {}
        self.last_reported: str | None = None
        self.retry = False  # the agent has kept a failure from pytest, because another attempt is to follow
        self.tore_down = False

    def passed(self, when: str, seconds: float) -> None:
        attempt = self.attempt
        attempt.duration += seconds
        self.last_reported = when
        if when == "call":
            attempt.call_duration = round(seconds, 6)
            if attempt.verdict not in BAD:
                attempt.verdict = "passed"

    def report(
        self, when: Phase, outcome: str, seconds: float, facts: dict[str, Any], text: Callable[[str], str]
    ) -> None:
        attempt, subtest = self.attempt, facts["subtest"]
        self.retry = self.retry or facts["retry"]
        if not subtest:
            self.last_reported = when
            self.output = facts["output"] or self.output
            attempt.duration += seconds
            attempt.properties = [
                (text(name), text(value)) for name, value in facts.get("properties", ())
            ] or attempt.properties
            if when == "call":
                attempt.call_duration = round(seconds, 6)
        if outcome in ("failed", "rerun"):
            self._failure(when, facts, text)
            if outcome == "rerun" and not subtest:
                self._set_aside(text)
        elif not subtest and attempt.verdict not in BAD and (when == "call" or outcome != "passed"):
            self._decide(outcome, when, facts, text)  # type: ignore[arg-type]

    def _failure(self, when: Phase, facts: dict[str, Any], text: Callable[[str], str]) -> None:
        if self.attempt.verdict not in BAD:
            self._decide("failed", when, facts, text)
        elif len(self.attempt.detail) < 100_000:
            self.attempt.detail += f"\n\nalso, in {when}:\n{text(facts.get('detail', ''))}"

    def _decide(self, verdict: Verdict, when: Phase, facts: dict[str, Any], text: Callable[[str], str]) -> None:
        attempt = self.attempt
        attempt.verdict, attempt.phase = verdict, when
        attempt.message, attempt.detail = text(facts.get("message", "")), text(facts.get("detail", ""))
        attempt.file, line = text(facts.get("file") or ""), facts.get("line")
        attempt.line = line if isinstance(line, int) else 0

    def _set_aside(self, text: Callable[[str], str]) -> None:
        old = self.attempt
        if old.phase == "teardown" and self.earlier and not old.call_duration:
            self.attempt = self._blank_after(old)  # only the rest of an attempt that is already set aside
            return
        self.keep_output(text)
        self.earlier.append(old)
        self.attempt, self.output = self._blank_after(old), {}

    @staticmethod
    def _blank_after(old: Attempt) -> Attempt:
        start = round(old.start + old.duration, 6)
        return Attempt(verdict="not_run", worker=old.worker, pid=old.pid, start=start, leaks_alive=old.leaks_alive)

    def keep_output(self, text: Callable[[str], str]) -> None:
        self.attempt.output = {text(name): text(content) for name, content in self.output.items() if content}

    def add(self, activity: Activity) -> None:
        if len(self.attempt.activities) < 1000:
            self.attempt.activities.append(activity)

    def cut_short(self, phase: Phase) -> None:
        """It did not get to its end, so whatever looked good so far is no verdict."""
        if self.attempt.verdict not in BAD:
            self.attempt.verdict, self.attempt.phase, self.attempt.message = "not_run", phase, "cut short"

    def line(self) -> int:
        """Where the test is defined, if a report has said."""
        for sent in self.sent[:1]:
            location = sent.get("location") if isinstance(sent, dict) else sent[2] and sent[2][0]
            if location and isinstance(location[1], int):
                return location[1] + 1
        return 0
