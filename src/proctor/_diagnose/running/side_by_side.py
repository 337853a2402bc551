"""Several jobs at once on this machine, each under a supervisor of its own."""

import contextlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from typing import IO

import msgspec
from msgspec.structs import replace

from proctor._engine.engine import Engine
from proctor._model.job import Job
from proctor._model.summary import Summary

_POLL = 0.1  # seconds between looks for a signal
# `python -m` would put the project first on the path, where its modules could stand in for those that proctor imports.
_PROGRAM = "import sys; sys.path[:] = sys.argv[1:]; from proctor._engine.standalone import main; sys.exit(main())"


def started_as_module() -> bool:
    """Under `python -m proctor` the tests can import from the working directory, as under `python -m pytest`."""
    return os.path.basename(sys.argv[0]) == "__main__.py"


class SideBySide:
    """Implements `JobHosts`."""

    def __init__(self, engine: Engine, slots: int) -> None:
        self.slots = slots
        self._engine = engine

    def run_jobs(self, jobs: Sequence[Job]) -> list[Summary | None]:
        with contextlib.ExitStack() as stack:
            outputs = [stack.enter_context(tempfile.TemporaryFile()) for _ in jobs]
            children = []
            for job, output in zip(jobs, outputs, strict=True):
                children.append(child := stack.enter_context(_start(job, output)))
                stack.callback(child.terminate)
            for child in children:
                while child.poll() is None and not self._engine.interrupted:
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        child.wait(_POLL)
            return [
                None if child.poll() != 0 else _read(output) for child, output in zip(children, outputs, strict=True)
            ]


def _start(job: Job, output: IO[bytes]) -> subprocess.Popen[bytes]:
    if started_as_module():
        given = job.settings.env.get("PYTHONPATH", os.environ.get("PYTHONPATH"))
        env = job.settings.env | {"PYTHONPATH": os.pathsep.join(filter(None, [os.getcwd(), given]))}
        job = replace(job, settings=replace(job.settings, env=env))
    with tempfile.TemporaryFile() as request:
        request.write(msgspec.json.encode(replace(job, forked=False)))
        request.seek(0)
        return subprocess.Popen([sys.executable, "-c", _PROGRAM, *sys.path], stdin=request, stdout=output)


def _read(output: IO[bytes]) -> Summary:
    output.seek(0)
    return msgspec.json.decode(output.read(), type=Summary)
