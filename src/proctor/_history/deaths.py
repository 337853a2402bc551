"""Finds bursts in imported files, where only a failure's message tells that a process died of a signal."""

import functools
import re
from datetime import datetime

from proctor._model.bursts import WINDOW, Death, Stretch, clusters, describe
from proctor._model.summary import Incident
from proctor._model.text import signal_name

_LONGEST = 2000
_HINT = re.compile(r"sig|fault|abort|bus error|illegal|killed|crashed|exit|returncode")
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


@functools.lru_cache(maxsize=256)
def signal_in(message: str) -> str | None:
    """The signal that a failure's message blames, if any."""
    text = message[:_LONGEST]
    lower = text.lower()
    if not _HINT.search(lower):
        return None
    if found := _NAMED.search(text):
        return found[1] or found[2]
    if found := _NUMBERED.search(lower):
        return signal_name(int(found[1] or found[2] or found[3]) % 128)  # a shell adds 128
    return next((signal for phrase, signal in _PHRASES.items() if phrase in lower), None)


def moment(text: str) -> float | None:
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
        self._deaths: list[Death] = []
        self._stretches: dict[tuple[str, bool], list[Stretch]] = {}

    def ran(self, module: str, start: float, end: float, bad: bool) -> None:
        stretches = self._stretches.setdefault((module, bad), [])
        if stretches and stretches[-1].start <= start <= stretches[-1].end + WINDOW / 2:
            stretches[-1] = stretches[-1]._replace(end=max(end, stretches[-1].end))
        else:
            stretches.append(Stretch(start, end, module, bad))

    def died(self, death: Death) -> None:
        self._deaths.append(death)

    def bursts(self) -> list[tuple[Incident, list[Death]]]:
        stretches = [stretch for each in self._stretches.values() for stretch in each]
        return [(describe(burst, stretches), burst) for burst in clusters(self._deaths)]
