"""Settings and commands, spelt as they would be typed."""

from typing import Any

from proctor._os import shell


def option_words(name: str, value: Any) -> list[str]:
    """A setting as it is given on the command line."""
    option = "-n" if name == "workers" else "--" + name.replace("_", "-")
    if isinstance(value, bool):
        return [option if value else "--fork" if name == "no_fork" else f"--no-{option[2:]}"]
    if value is None:
        return [option, "none"]
    if isinstance(value, dict):
        values = [f"{key}={each}" for key, each in value.items()]
    elif name == "shard":
        values = ["/".join(map(str, value))]
    elif name == "cpus" and isinstance(value, tuple) and len(value) == 1:
        values = [f"{value[0]}-{value[0]}"]  # a lone number would be a count
    elif isinstance(value, tuple):
        values = [",".join(map(str, value))] if name in ("cpus", "gpus", "retry_on") else list(value)
    else:
        values = [f"{value:.3f}".rstrip("0").rstrip(".") if isinstance(value, float) else str(value)]
    return [word for each in values for word in (option, each)]


def show_option(name: str, value: Any) -> str:
    return shell.join(option_words(name, value))


def printable(text: str) -> str:
    """What will run must be shown as it is, so no character may move the cursor or begin a line."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
