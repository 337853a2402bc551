"""Asks the tests' interpreter, in a supervised process of its own, which file it imports for a package."""

import json
import os
import sys
import sysconfig
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from proctor._engine.engine import Engine
from proctor._model.job import Job, Silent
from proctor._model.settings import Settings
from proctor._model.summary import Incident
from proctor._model.text import clean, show_duration

_SCRIPT = Path(__file__).with_name("probe_script.py")
_KEPT_OUTPUT = 64 * 1024


class Imported(Struct, frozen=True):
    places: list[str] = []  # its file, or the folders of a namespace package
    error: str = ""  # what the import raised
    incident: Incident | None = None  # it hung, or took the process down


class _AnswerReader(Silent):
    """Keeps the answer, and the end of whatever else the import prints."""

    def __init__(self, mark: str) -> None:
        self.mark = mark.encode()
        self.tail = b""
        self.answer: Imported | None = None

    def echo(self, data: bytes) -> None:
        received = self.tail + data
        line, newline, _ = received.partition(b"\n" + self.mark)[2].partition(b"\n")
        if newline and self.answer is None:
            self.answer = Imported(**json.loads(line))
        self.tail = received[-_KEPT_OUTPUT:]


def probe_import(engine: Engine, package: str, job: Job, time_left: float) -> Imported | None:
    """None if the run's deadline or a signal cut it short. `time_left` is 0 where there is no deadline."""
    given = job.settings
    mark = f"proctor-{os.urandom(8).hex()}:"
    request = {"package": package, "mark": mark, **_search_path(job)}
    settings = Settings(
        timeout=given.startup_timeout,
        grace=given.grace,
        env=given.env,
        cpus=given.cpus,
        private=given.private,
        gpus=given.gpus,
    )
    argv = [given.python or sys.executable, str(_SCRIPT), json.dumps(request)]
    reader = _AnswerReader(mark)
    scratch = engine.open_run(command="exec", console=reader, plan=None, deadline=time_left, keep=False)
    try:
        step = scratch.execute(Job("exec", argv, settings, name=f"import {package}", output="tee"))
        cut_short = reader.answer is None and (engine.interrupted or scratch.expired)
    finally:
        summary = scratch.finish()
    if reader.answer or cut_short:
        return reader.answer
    for incident in summary.incidents:
        if incident.kind in ("timeout", "crash"):
            clock = f"outlasted the start-up clock of {show_duration(given.startup_timeout)} ({incident.stall})"
            what = clock if incident.kind == "timeout" else incident.detail
            return Imported(incident=replace(incident, detail=f"the required import of {package} {what}"))
    detail = f"the required import of {package} ended its process with status {step.runner_status}"
    report = clean(reader.tail.decode(errors="surrogateescape"))
    return Imported(incident=Incident(kind="crash", phase="startup", detail=detail, report=report))


def _search_path(job: Job) -> dict[str, list[str] | None]:
    """What the runner puts on `sys.path`, ahead of what the interpreter starts with."""
    here = os.getcwd()
    first, folders = here, []
    if job.runner == "pytest":
        started_as_module = getattr(sys.modules["__main__"].__spec__, "name", None) == "proctor.__main__"
        first = here if started_as_module else sysconfig.get_path("scripts")
    elif job.runner == "unittest":
        folders = _discovery_folder(job.args)
    elif script := next((word for word in job.args[:3] if word.endswith(".py") and os.path.isfile(word)), None):
        first = os.path.dirname(os.path.realpath(script))
    return {"script_folders": [first], "folders": folders, "pytest_args": job.args if job.runner == "pytest" else None}


def _discovery_folder(args: list[str]) -> list[str]:
    """unittest's discovery puts its top-level folder, by default the one where it starts, first on `sys.path`."""
    import argparse

    if "discover" not in args:
        return []
    parser = argparse.ArgumentParser(add_help=False, exit_on_error=False)
    for names in (["-s", "--start-directory"], ["-t", "--top-level-directory"], ["-p", "--pattern"], ["-k"]):
        parser.add_argument(*names)
    parser.add_argument("--durations")
    try:
        named, rest = parser.parse_known_args(args[args.index("discover") + 1 :])
    except argparse.ArgumentError:
        return []  # the runner will say what is wrong
    start, _, top, *_ = [word for word in rest if not word.startswith("-")] + [""] * 3
    folder = top or named.top_level_directory or start or named.start_directory or "."
    return [] if (folder := os.path.abspath(folder)) == os.getcwd() else [folder]
