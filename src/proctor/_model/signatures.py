"""The shape of a failure's message, by which failures of one kind are grouped."""

import re

_LONGEST = 200
_FOLDS = (
    (r"\x1b\[[0-9;?]*[A-Za-z]", ""),
    (r"""(?<![\w.])(?:/private)?/(?:var/tmp|var/folders|tmp|dev/shm|run/user)/[^\s'"),:\]]*""", "<tmp>"),
    (r"""[^\s'"(\[=]*[/\\](?:_?[Tt]emp|pytest-of-[^\s/\\]+|\.proctor)[/\\][^\s'"),:\]]*""", "<tmp>"),
    (r"\b0[xX][0-9a-fA-F]+\b", "<address>"),
    (r"\b[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}\b", "<id>"),
    (r"\b(?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{7,}\b", "<id>"),
    (r"\bgw\d+\b", "gwN"),
    # Digits that end a word (int32, utf8) are part of a name and stay.
    (r"(?:(?<!\w)-)?(?<![^\W_])\d+(?:[.,]\d+)*(?:[eE][-+]?\d+)?", "N"),
    (r"\s+", " "),
)


def first_line(message: str) -> str:
    """The first line that is not blank."""
    return message.lstrip().partition("\n")[0].rstrip()


def signature(message: str) -> str:
    """A message's first line, with what differs from run to run folded: numbers, addresses, ids, temporary paths."""
    text = first_line(message)[: 2 * _LONGEST]
    for pattern, replacement in _FOLDS:
        text = re.sub(pattern, replacement, text)
    return text.strip()[:_LONGEST]
