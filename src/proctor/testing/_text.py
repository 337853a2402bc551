"""How processes and their output are put into words."""

import signal

_LONGEST_LINE = 1000


def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"SIG{number}"


def ending(returncode: int) -> str:
    return f"died of {signal_name(-returncode)}" if returncode < 0 else f"exited with status {returncode}"


def clip(text: str, limit: int = _LONGEST_LINE) -> str:
    """Keep both ends of a long text."""
    return text if len(text) <= limit else f"{text[: limit // 2]} [...] {text[-(limit // 2) :]}"


def last_lines(text: str, count: int) -> str:
    lines = text.rstrip("\n").rsplit("\n", count)[-count:] if count > 0 else []
    return "\n".join(map(clip, lines))


def quoted(text: str) -> str:
    return "\n".join(f"    {line}" for line in text.splitlines())


def as_text(output: str | bytes | None) -> str:
    return output.decode("utf-8", "replace") if isinstance(output, bytes) else output or ""


def encodable(text: str) -> str:
    """File names can hold lone surrogates, which xdist cannot send."""
    return text.encode("utf-8", "backslashreplace").decode()
