"""`--wipe`: removing caches, and refusing to remove the project, the home directory and the like."""

import contextlib
import os
import shutil
import stat
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from proctor._model.errors import UsageError
from proctor._os.files import account_home, remove_tree
from proctor._store.runs import project_root


def protected_places() -> dict[Path, str]:
    """The places that must survive, as they are spelt and as they really are, each with its name."""
    project = project_root()
    named = [
        (os.path.expanduser("~"), "the home directory"),
        (account_home(), "the home directory"),
        (project, "the project"),
        (Path.cwd(), "the working directory"),
        (project / ".git", "the project's repository"),
        (project / ".proctor" / "runs", "proctor's record of this run"),
        (os.environ.get("TMPDIR") or tempfile.gettempdir(), "the directory for temporary files"),
    ]
    places: dict[Path, str] = {}
    for path, name in named:
        for spelling in (os.path.abspath(path), os.path.realpath(path)) if path else ():
            places.setdefault(Path(spelling), name)
    return places


def refusal(path: str, protected: Mapping[Path, str]) -> str | None:
    """Why an absolute path may not be wiped, or None if it may. This only looks."""
    real = Path(os.path.realpath(path))
    if real == real.parent:
        return "it is the root directory"
    if relation := _holds(real, protected):
        return f"it {relation}"
    if ".." in Path(path).parts[-1:]:
        return f"it ends in '..'; if you mean {real}, write that"
    for parent in Path(path).parents:
        # A link above the home or the project, such as /home -> /usr/home, is harmless.
        if os.path.islink(parent) and not _holds(Path(os.path.realpath(parent)), protected):
            return f"{parent} is a symlink, and none is followed; if you mean {real}, write that"
    return None


def _holds(real: Path, protected: Mapping[Path, str]) -> str | None:
    if real in protected:
        return f"is {protected[real]}"
    for place, name in protected.items():
        for folder in (place, *place.parents):
            with contextlib.suppress(OSError):
                if real == folder or os.path.samefile(real, folder):  # the latter sees through bind mounts
                    return f"{'is' if folder == place else 'holds'} {name}"
    return None


def check_wipe(paths: Iterable[str]) -> None:
    for path in paths:
        if reason := refusal(path, protected_places()):
            raise UsageError(f"--wipe {path} is refused: {reason}")


def wipe(paths: Iterable[str]) -> None:
    for path in paths:
        check_wipe([path])  # again, since an earlier round may have put a link on the way
        try:
            _remove(Path(path))
        except OSError as error:
            raise UsageError(f"--wipe {path}: cannot remove {error.filename or path}: {error.strerror}") from None


def _remove(path: Path) -> None:
    try:
        is_folder = stat.S_ISDIR(path.lstat().st_mode)
    except (FileNotFoundError, NotADirectoryError):
        return
    if not is_folder:
        path.unlink(missing_ok=True)
        return
    remove_tree(str(path))
    if not os.path.ismount(path):  # a CI cache volume can be emptied, but not removed
        with contextlib.suppress(FileNotFoundError):
            shutil.rmtree(path)  # whatever is left raises the error that says why
    else:
        for entry in path.iterdir():
            _remove(entry)
