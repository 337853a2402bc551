"""Where a run took place: the commit, the machine, the packages."""

import contextlib
import os
import re
from collections.abc import Sequence
from pathlib import Path

from proctor._agent.experiments import limits
from proctor._model.secrets import SAFE_VARIABLES
from proctor._model.summary import Machine
from proctor._model.text import clean
from proctor._os import machine

_HASH = re.compile(r"[0-9a-f]{40,64}")


def checkout() -> tuple[str | None, str | None]:
    """The commit and the branch. The common layout is read directly, which is quicker than starting git."""
    here = Path.cwd()
    git = next((folder / ".git" for folder in (here, *here.parents) if os.path.exists(folder / ".git")), None)
    if git is None or (git.is_dir() and not os.path.exists(git / "HEAD")):
        return os.environ.get("GITHUB_SHA"), None
    with contextlib.suppress(OSError, UnicodeError):
        head = (git / "HEAD").read_text().strip()
        if _HASH.fullmatch(head):
            return head, None
        if _HASH.fullmatch(commit := (git / head.removeprefix("ref: ")).read_text().strip()):
            return commit, head.removeprefix("ref: refs/heads/")
    import subprocess

    with contextlib.suppress(OSError, ValueError, subprocess.SubprocessError):
        argv = ["git", "rev-parse", "HEAD", "--abbrev-ref", "HEAD"]
        done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, timeout=10, check=True)
        commit, branch = done.stdout.decode(errors="replace").split()
        return commit, None if branch == "HEAD" else branch
    return os.environ.get("GITHUB_SHA"), None


def describe_machine(gpus: Sequence[str]) -> Machine:
    return Machine(
        host=machine.host(),
        platform=machine.description(),
        cpus=machine.usable_cpus(),
        gpus=list(gpus),
        variables=sorted(os.environ),
        values={name: os.environ[name] for name in SAFE_VARIABLES if name in os.environ},
        limits=limits.current(),
    )


def packages(search_path: list[str]) -> dict[str, str]:
    """What is installed along an import path, going by the names of the metadata folders."""
    found: dict[str, str] = {}
    for folder in search_path:
        with contextlib.suppress(OSError, ValueError):
            for name in os.listdir(folder):
                if name.endswith(".dist-info"):
                    package, _, version = clean(name).removesuffix(".dist-info").partition("-")
                    found.setdefault(package.lower().replace("_", "-"), version)
    return dict(sorted(found.items()))
