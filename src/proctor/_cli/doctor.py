"""`proctor doctor`."""

import os
import platform
import shutil
import sys
from collections.abc import Iterator
from importlib import metadata

from proctor import __version__
from proctor._cli.arguments import Parser
from proctor._config.file import load_settings_file
from proctor._model.errors import UsageError
from proctor._model.text import plural
from proctor._os import machine, unusable
from proctor._os.capabilities import Capability, capabilities
from proctor._os.gpus import visible_gpus
from proctor._report.terminal.console import Terminal
from proctor._store.runs import recorded_runs, state_directory


def main(args: list[str]) -> int:
    Parser("proctor doctor", "Say what this machine lets proctor do. The status is 0 whatever it finds.").read(args)
    rows = [*_software(), _settings(), _state()]
    rows += [Capability("back end", False, reason)] if (reason := unusable()) else [*_hardware(), *capabilities()]
    width = max(len(row.name) for row in rows)
    Terminal(sys.stdout).print_lines(
        ("" if row.available else "yellow", f"{'yes' if row.available else 'no':<5}{row.name:<{width}}  {row.detail}")
        for row in rows
    )
    return 0


def _software() -> Iterator[Capability]:
    yield Capability("proctor", True, f"{__version__} on {machine.description()}")
    yield Capability("Python", True, f"{platform.python_version()} at {sys.executable}")
    try:
        yield Capability("pytest", True, metadata.version("pytest"))
    except metadata.PackageNotFoundError:
        yield Capability("pytest", False, "not installed here; install it, or name another interpreter with --python")


def _settings() -> Capability:
    try:
        file = load_settings_file()
    except UsageError as error:
        return Capability("settings", False, str(error))
    parts = [str(file.path or "no file, so the defaults hold")]
    parts += (
        f"{title}: {', '.join(names)}" for title, names in (("profiles", file.profiles), ("plans", file.plans)) if names
    )
    return Capability("settings", True, "; ".join(parts))


def _state() -> Capability:
    folder = state_directory()
    nearest = folder if os.path.lexists(folder) else folder.parent
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        return Capability("recorded runs", False, f"{folder} cannot be written; runs use a temporary directory")
    free = shutil.disk_usage(nearest).free
    detail = f"{folder} holds {plural(len(recorded_runs()), 'run')}; {free / 2**30:.1f}G is free"
    return Capability("recorded runs", free > 0, detail)


def _hardware() -> Iterator[Capability]:
    yield Capability("CPUs", True, f"{machine.usable_cpus()} usable of {os.cpu_count()}")
    yield Capability("memory", True, f"{machine.usable_memory() / 2**30:.1f}G usable")
    gpus = ", ".join(f"{gpu.index}: {gpu.name}" for gpu in visible_gpus())
    yield Capability("GPUs", bool(gpus), gpus or "none is visible through NVIDIA's or AMD's driver")
