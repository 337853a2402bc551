"""The running options, as --help shows them."""

from collections.abc import Iterable

from proctor._config.options import GROUPS

_NAME_WIDTH = 28
_FOOT = (
    "Each is also a key in proctor.toml, or under [tool.proctor] in pyproject.toml. The command line wins. Options "
    "marked * may be repeated, and add to the file's. --no-NAME takes back a flag, or all of an option marked *. "
    "Each may also be spelt --proctor-NAME, in case a conftest has an option of the same name."
)


def print_help(usage: str, about: str, own: Iterable[tuple[str, str]] = ()) -> int:
    """`own` lists the options that only this command has, each with its meaning. Returns the exit status."""
    import shutil
    import textwrap

    width = min(max(shutil.get_terminal_size().columns, 60), 120)
    groups = {"Options": [*own, ("-h, --help", "Show this text.")]}
    for title, options in GROUPS.items():
        groups[title] = [
            (f"{option.spelling} {option.metavar}{' *' if option.subject else ''}", option.help) for option in options
        ]
    lines = [f"Usage: {usage}", "", textwrap.fill(about, width)]
    for title, rows in groups.items():
        lines += ["", f"{title}:"]
        for name, meaning in rows:
            first = f"  {name}".ljust(_NAME_WIDTH)
            lines.append(textwrap.fill(meaning, width, initial_indent=first, subsequent_indent=" " * _NAME_WIDTH))
    print(*lines, "", textwrap.fill(_FOOT, width), sep="\n", flush=True)
    return 0
