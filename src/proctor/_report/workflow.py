"""GitHub Actions' workflow commands."""

import os
import re


def under_github() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def command(name: str, message: str = "", **properties: str) -> str:
    fields = ",".join(
        f"{key}={_escape(value).replace(':', '%3A').replace(',', '%2C')}" for key, value in properties.items() if value
    )
    return f"::{name}{' ' if fields else ''}{fields}::{_escape(message)}"


def pause_marks() -> tuple[str, str]:
    """Two lines between which the runner obeys no command."""
    token = os.urandom(16).hex()
    return f"::stop-commands::{token}", f"::{token}::"


def may_hold_command(text: str) -> bool:
    """Leading blanks do not disarm a command, and the older form is obeyed anywhere in a line."""
    return "##[" in text or re.search(r"(?m)^[^\S\n]*::", text) is not None


def _escape(text: str) -> str:
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")
