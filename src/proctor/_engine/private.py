"""Directories that are one worker's own."""

import os
import shutil
import stat
import tempfile
from collections.abc import Iterable

from proctor._model.errors import UsageError

_LONGEST_BASE = 20  # so that a directory stays within 75 characters, and a Unix socket in it within its own limit
_LONGEST_NAME = 30


class PrivateDirectories:
    """Nothing is made on disk until a variable needs it. `owner` is any value that tells one worker from another."""

    def __init__(self) -> None:
        base = os.environ.get("TMPDIR", "")
        if not (os.path.isabs(base) and os.access(base, os.W_OK)) or (
            len(base) > _LONGEST_BASE and os.access("/tmp", os.W_OK)
        ):
            base = "/tmp" if os.access("/tmp", os.W_OK) else tempfile.gettempdir()
        self._root = os.path.join(base, f"proctor-{os.urandom(6).hex()}")
        self._homes: dict[object, str] = {}
        self._made = 0

    def home(self, owner: object) -> str:
        if owner not in self._homes:
            self._made += 1
            self._homes[owner] = os.path.join(self._root, str(self._made))
        return self._homes[owner]

    def scratch(self, owner: object) -> str:
        """For `proctor.testing`, which makes it on first use."""
        return os.path.join(self.home(owner), "-")

    def variables(self, owner: object, names: Iterable[str]) -> dict[str, str]:
        found = {}
        for number, name in enumerate(names):
            found[name] = os.path.join(self.home(owner), name if len(name) <= _LONGEST_NAME else str(number))
            try:
                os.makedirs(self._root, mode=0o700, exist_ok=True)
                os.makedirs(found[name], mode=0o700, exist_ok=True)
            except OSError as error:
                raise UsageError(f"--private {name}: cannot make {found[name]}: {error.strerror}") from None
        return found

    def renew(self, owner: object) -> None:
        """The next process gets new directories: a dead one may have left its own half written."""
        if home := self._homes.pop(owner, None):
            _remove_tree(home)

    def remove(self) -> None:
        _remove_tree(self._root)


def _remove_tree(path: str) -> None:
    shutil.rmtree(path, ignore_errors=True)
    if os.path.isdir(path):  # some caches, such as Go's, take away the right to write
        for folder, names, _ in os.walk(path):
            for name in names:
                if not os.path.islink(inner := os.path.join(folder, name)) and os.lstat(inner).st_uid == os.geteuid():
                    os.chmod(inner, stat.S_IRWXU)
        shutil.rmtree(path, ignore_errors=True)
