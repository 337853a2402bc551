"""argparse, for the commands that have options of their own. A mistake becomes one line and status 4."""

import argparse
from collections.abc import Callable
from typing import NoReturn, TypeVar

from proctor._model.errors import BadValue, UsageError, hint

T = TypeVar("T")


class Parser(argparse.ArgumentParser):
    """`--help` prints and raises SystemExit(0), which `main.dispatch` turns into the status."""

    def __init__(self, prog: str, description: str | None = None, usage: str | None = None) -> None:
        super().__init__(prog, usage, description, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        raise UsageError(message)

    def read(self, args: list[str]) -> argparse.Namespace:
        """Options and other arguments may be mixed. An unknown option is refused, with the nearest known one."""
        # argparse loses a `--` when it mixes them.
        found, rest = self.parse_known_args(args) if "--" in args else self.parse_known_intermixed_args(args)
        for name in (word.partition("=")[0] for word in rest if word.startswith("-")):
            self.error(f"unknown option {name}{hint(name, self._option_string_actions)}")
        if rest:
            self.error(f"unexpected argument {rest[0]!r}")
        return found

    def read_known(self, args: list[str]) -> tuple[argparse.Namespace, list[str], list[str]]:
        """This parser's own options, the other words before `--`, and the words after it."""
        end = args.index("--") if "--" in args else len(args)
        return *self.parse_known_args(args[:end]), args[end + 1 :]


def checked(read: Callable[[str], T]) -> Callable[[str], T]:
    """An argument's `type`, from a reader that raises BadValue: `checked(parse_duration)`."""

    def convert(text: str) -> T:
        try:
            return read(text)
        except BadValue as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return convert
