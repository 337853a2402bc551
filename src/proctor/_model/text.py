"""Small helpers for text that comes from tests or goes to people."""

import signal
from collections.abc import Sequence


def clean(text: str) -> str:
    """Make text safe to encode: lone surrogates, which undecodable bytes leave, become backslash escapes."""
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()


def shorten(text: str, limit: int) -> str:
    """Keep the start and, for the most part, the end of a long text, and say what was left out."""
    if len(text) <= limit:
        return text
    head = limit // 4
    return f"{text[:head]} [... {len(text) - limit:,} characters left out ...] {text[head - limit :]}"


def plural(number: int, noun: str, nouns: str = "") -> str:
    return f"{number:,} {noun if number == 1 else nouns or noun + 's'}"


def listed(names: Sequence[str], limit: int, total: int | None = None) -> str:
    """Such as "a, b and 7 more". Give `total` where `names` holds only the first of them."""
    more = (total or len(names)) - min(len(names), limit)
    return ", ".join(names[:limit]) + (f" and {more:,} more" if more else "")


def show_duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.2f}".rstrip("0").rstrip(".") + "s" if seconds < 10 else f"{seconds:.0f}s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes}m{rest:02}s" if rest else f"{minutes}m"
    return f"{minutes // 60}h{minutes % 60:02}m"


def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:  # Windows lacks these, but may be reading the results of a run on Linux
        return {1: "SIGHUP", 3: "SIGQUIT", 6: "SIGABRT", 7: "SIGBUS", 9: "SIGKILL"}.get(number, f"SIG{number}")
