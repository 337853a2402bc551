"""Finds bursts in imported files, where only a failure's message tells that a process died of a signal."""

import re
from datetime import datetime

from proctor._history.results import FAILED, RETRIED, SKIPPED
from proctor._model.bursts import WINDOW, Death, Stretch, clusters, describe
from proctor._model.summary import Incident
from proctor._model.text import signal_name

_LONGEST = 2000
_HINTS = ("SIG", "ignal", "egmentation", "egfault", "borted", "us error", "llegal", "crashed", "xit", "returncode")
_NAMED = re.compile(
    r"\b(SIG(?:SEGV|ABRT|BUS|ILL|FPE|KILL|TRAP|SYS))\b"
    r"|(?:died (?:with|of)|(?:killed|terminated) (?:by|with)|signal:?) (?:signal |<Signals\.)?(SIG[A-Z0-9]+)\b"
)
_NUMBERED = re.compile(
    r"(?:died (?:with|of)|(?:killed|terminated|crashed) (?:by|with)) (?:unknown )?signal (\d\d?)\b"
    r"|(?:exit(?:ed with)? ?(?:status|code)|returncode)[ :=]+(?:-(?!1\b)(\d\d?)|(13[2-79]))\b"  # -1 is seldom SIGHUP
)
_PHRASES = {
    "segmentation fault": "SIGSEGV",
    "segfault": "SIGSEGV",
    "aborted (core dumped)": "SIGABRT",
    "fatal python error: aborted": "SIGABRT",
    "signal: aborted": "SIGABRT",
    "signal: killed": "SIGKILL",
    "bus error": "SIGBUS",
    "illegal instruction": "SIGILL",
    "crashed while running": "a signal",  # xdist does not say which
}
_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)(?:[.,](\d+))?(Z|[+-]\d\d:?\d\d)?")


def signal_in(message: str) -> str | None:
    """The signal that a failure's message blames, if any."""
    text = message[:_LONGEST]
    if not any(map(text.__contains__, _HINTS)):  # far quicker than the patterns
        return None
    lower = text.lower()
    if found := _NAMED.search(text):
        return found[1] or found[2]
    if found := _NUMBERED.search(lower):
        return signal_name(int(found[1] or found[2] or found[3]) % 128)  # a shell adds 128
    return next((signal for phrase, signal in _PHRASES.items() if phrase in lower), None)


def parse_time(text: str) -> float | None:
    """Seconds since the epoch of an ISO 8601 time, with any number of decimals. Without a zone it is local."""
    if not (found := _MOMENT.match(text)):
        return None
    zone = (found[4] or "").replace("Z", "+0000").replace(":", "")
    try:
        whole = datetime.fromisoformat(f"{found[1]}T{found[2]}{zone and f'{zone[:3]}:{zone[3:]}'}").timestamp()
    except (ValueError, OverflowError):
        return None
    return whole + float(f"0.{found[3] or 0}")


class Timeline:
    """When each module ran, and when processes died."""

    def __init__(self) -> None:
        self.estimated = False  # some tests had no time of their own
        self._deaths: list[Death] = []
        self._stretches: dict[tuple[str, bool], list[Stretch]] = {}

    def ran(self, stretch: Stretch) -> None:
        """Stretches that follow closely are joined, so that there are far fewer than tests."""
        alike = self._stretches.setdefault((stretch.module, stretch.bad), [])
        if alike and alike[-1].start <= stretch.start <= alike[-1].end + WINDOW / 2:
            alike[-1] = alike[-1]._replace(end=max(stretch.end, alike[-1].end))
        else:
            alike.append(stretch)

    def add_test(self, start: float, end: float, module: str, test: str, outcome: int, message: str) -> None:
        bad = bool(outcome & (FAILED | RETRIED))
        if outcome != SKIPPED:
            self.ran(Stretch(start, end, module, bad))
        if bad and (signal := signal_in(message)):
            self._deaths.append(Death(end, module, test, signal, message[:_LONGEST]))

    def bursts(self) -> list[tuple[Incident, list[Death]]]:
        stretches = [stretch for each in self._stretches.values() for stretch in each]
        found = [(describe(burst, stretches), burst) for burst in clusters(self._deaths)]
        if self.estimated:
            for incident, _ in found:
                incident.report += "\nthe file does not stamp each test, so these times are estimates"
        return found
