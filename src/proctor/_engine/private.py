"""Directories that are one worker's own."""

import os
from collections.abc import Iterable

from proctor._model.errors import UsageError
from proctor._os import files

_LONGEST_NAME = 30


class PrivateDirectories:
    """Nothing is made on disk until a variable needs it. `owner` is any value that tells one worker from another."""

    def __init__(self) -> None:
        self.root = os.path.join(files.short_temp_directory(), f"proctor-{os.urandom(6).hex()}")
        self._homes: dict[object, str] = {}
        self._made = 0

    def _home(self, owner: object) -> str:
        if owner not in self._homes:
            self._made += 1
            self._homes[owner] = os.path.join(self.root, str(self._made))
        return self._homes[owner]

    def scratch(self, owner: object) -> str:
        """For `proctor.testing`, which makes it on first use."""
        return os.path.join(self._home(owner), "-")

    def variables(self, owner: object, names: Iterable[str]) -> dict[str, str]:
        found = {}
        for number, name in enumerate(names):
            found[name] = os.path.join(self._home(owner), name if len(name) <= _LONGEST_NAME else str(number))
            try:
                os.makedirs(self.root, mode=0o700, exist_ok=True)
                os.makedirs(found[name], mode=0o700, exist_ok=True)
            except OSError as error:
                raise UsageError(f"--private {name}: cannot make {found[name]}: {error.strerror}") from None
        return found

    def renew(self, owner: object) -> None:
        """The next process gets new directories: a dead one may have left its own half written."""
        if (home := self._homes.pop(owner, None)) and os.path.isdir(home):
            files.remove_tree(home)

    def remove(self) -> None:
        if os.path.isdir(self.root):
            files.remove_tree(self.root)
