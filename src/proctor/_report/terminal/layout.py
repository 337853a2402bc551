"""The layout of the closing report: headings, indented text and tables."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from proctor._report.terminal.console import Line, Style

_Item = TypeVar("_Item")

_RULE = 100  # columns


class Layout:
    def __init__(self, full: bool, repeated: bool) -> None:
        self.full = full  # for `proctor report`: nothing was printed before, and no list is cut short
        self.repeated = repeated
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
        """The first row is the header; `align` has < or > for each column. A column with nothing in it is left out."""
        columns = [number for number in range(len(align)) if any(row[number] for row in rows[1:])]
        widths = {number: max(len(row[number]) for row in rows) for number in columns}
        row_styles = iter(styles)
        for position, row in enumerate(rows):
            cells = (f"{row[number]:{align[number]}{widths[number]}}" for number in columns)
            self.lines.append((next(row_styles, "") if position else "dim", "  ".join(cells).rstrip()))

    def some(self, items: Sequence[_Item], limit: int) -> Sequence[_Item]:
        """As many as are to be shown. One more is no longer than saying that there is one more."""
        return items if self.full or len(items) <= limit + 1 else items[:limit]

    def rest(self, items: Sequence[object], limit: int, indent: int = 0) -> None:
        """Own up to what `some` left out."""
        if more := len(items) - len(self.some(items, limit)):
            self.text(f"and {more:,} more, which `proctor report` lists", indent, "dim")

    def listing(self, lines: Sequence[str], limit: int, indent: int = 0) -> None:
        self.text("\n".join(self.some(lines, limit)), indent)
        self.rest(lines, limit, indent)
