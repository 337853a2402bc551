"""Making text that comes from tests safe to show: it cannot move the cursor, change colours or hide other text."""

import re

from proctor._model import signatures

_COLOUR = re.compile("\x1b\\[[0-9;]*m")
# Controls, other line breaks, what reverses the direction of text, and the surrogates that undecodable bytes leave.
_CONTROL = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"


def escape_controls(text: str) -> str:
    """Colours are dropped; any other control character but a tab or a newline is spelt out, as `\\x1b`."""
    if text.isprintable():
        return text
    return re.sub(_CONTROL, lambda found: ascii(found[0])[1:-1], _COLOUR.sub("", text).replace("\r\n", "\n"))


def one_line(text: str, limit: int = 300) -> str:
    """For an id or a name, which stays on its line whatever it holds."""
    if len(text) > limit:
        text = f"{text[: limit - 3 - limit // 4]}...{text[-(limit // 4) :]}"
    return escape_controls(text).replace("\n", "\\n").replace("\t", "\\t")


def first_line(text: str, limit: int = 200) -> str:
    """The first line that is not blank, fit to be shown."""
    return one_line(signatures.first_line(text), limit)
