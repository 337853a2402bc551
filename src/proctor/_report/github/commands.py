"""Workflow commands: lines of a step's output that GitHub's runner obeys."""

import os
import re

# The runner obeys "::" at the start of a line, after any blanks, and the older "##[" anywhere in a line.
_COMMAND_START = r"(?m)^[^\S\n]*(?=::)|##(?=\[)"


def under_github() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def command(name: str, message: str = "", **properties: str) -> str:
    fields = ",".join(
        f"{key}={_escape(value).replace(':', '%3A').replace(',', '%2C')}" for key, value in properties.items() if value
    )
    return f"::{name}{' ' if fields else ''}{fields}::{_escape(message)}"


def neutralise(text: str) -> str:
    """Put a backslash into whatever could start a command.

    `::stop-commands::` would leave the text as it is, but it also stops the commands that a test prints meanwhile,
    on either stream, and `::add-mask::` must never be missed.
    """
    return re.sub(_COMMAND_START, r"\g<0>\\", text)


def _escape(text: str) -> str:
    # If a test leaves its line unfinished, the runner misses our "::" and looks for the older form in this text.
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A").replace("##[", "##\\[")
