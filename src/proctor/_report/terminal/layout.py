"""Lays text out as lines for the terminal: headings, indented text, lists and tables."""

from collections.abc import Iterable, Sequence
from itertools import islice, zip_longest
from typing import TypeVar

from proctor._report.terminal.console import Line, Style

_Item = TypeVar("_Item")

_RULE = 100  # columns


def status_style(word: str) -> Style:
    if word == "green":
        return "green"
    return "yellow" if word in ("no evidence", "nothing collected", "skipped", "not run") else "red"


def aligned(rows: Sequence[Sequence[str]], align: str, indent: int = 0) -> list[str]:
    """The first row is the header; `align` has < or > for each column. A column with nothing in it is left out."""
    columns = [number for number in range(len(align)) if any(row[number] for row in rows[1:])]
    formats = {number: f"{align[number]}{max(len(row[number]) for row in rows)}" for number in columns}
    return [" " * indent + "  ".join(format(row[n], spec) for n, spec in formats.items()).rstrip() for row in rows]


class Layout:
    def __init__(self, full: bool, repeated: bool = False) -> None:
        self.full = full  # for `proctor report`: nothing was printed before, and no list is cut short
        self.repeated = repeated  # the run has several rounds, so each thing names its own
        self.lines: list[Line] = []

    def heading(self, title: str, style: Style = "bold") -> None:
        self.gap()
        self.lines.append((style, f"--- {title} ---".ljust(_RULE, "-")))

    def gap(self) -> None:
        if self.lines:
            self.lines.append(("", ""))

    def text(self, text: str, indent: int = 0, style: Style = "") -> None:
        if text := text.rstrip().lstrip("\n"):
            self.lines += ((style, " " * indent + line if line else "") for line in text.split("\n"))

    def table(self, rows: Sequence[Sequence[str]], align: str, styles: Iterable[Style] = ()) -> None:
        """`styles` are those of the rows below the header."""
        header, *body = aligned(rows, align)
        self.lines.append(("dim", header))
        self.lines += zip_longest(islice(styles, len(body)), body, fillvalue="")

    def fits(self, items: Sequence[object], limit: int) -> bool:
        """Whether a list is shown whole. One item more takes no more room than saying that there is one more."""
        return self.full or len(items) <= limit + 1

    def first(self, items: Sequence[_Item], limit: int) -> Sequence[_Item]:
        return items if self.fits(items, limit) else items[:limit]

    def count_rest(self, items: Sequence[object], limit: int, indent: int = 0) -> None:
        """Say how many items `first` left out."""
        if not self.fits(items, limit):
            self.text(f"and {len(items) - limit:,} more, which `proctor report` lists", indent, "dim")

    def listing(self, lines: Sequence[str], limit: int, indent: int = 0) -> None:
        self.text("\n".join(self.first(lines, limit)), indent)
        self.count_rest(lines, limit, indent)
