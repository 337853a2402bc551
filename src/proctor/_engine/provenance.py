"""Where a run took place: the commit, the machine, the packages."""

import contextlib
import os
import re
import subprocess
from pathlib import Path

from proctor._model.secrets import SAFE_VARIABLES
from proctor._model.summary import Machine
from proctor._model.text import clean
from proctor._process.machine import usable_cpus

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
    with contextlib.suppress(OSError, ValueError, subprocess.SubprocessError):
        argv = ["git", "rev-parse", "HEAD", "--abbrev-ref", "HEAD"]
        done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, timeout=10, check=True)
        commit, branch = done.stdout.decode(errors="replace").split()
        return commit, None if branch == "HEAD" else branch
    return os.environ.get("GITHUB_SHA"), None


def machine(gpus: list[str]) -> Machine:
    system = os.uname()
    return Machine(
        host=clean(system.nodename),
        platform=f"{system.sysname} {system.release} {system.machine}",
        cpus=usable_cpus(),
        gpus=gpus,
        variables=sorted(map(clean, os.environ)),
        values={name: clean(os.environ[name]) for name in SAFE_VARIABLES if name in os.environ},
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
