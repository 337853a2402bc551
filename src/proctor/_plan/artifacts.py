"""The files that a step must write: each must be newer than the step, and a copy is kept with the run."""

import contextlib
import hashlib
import stat
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from proctor._config.plans import WantedArtifact
from proctor._engine.engine import Engine
from proctor._engine.run import Run
from proctor._model import events
from proctor._model.errors import UsageError
from proctor._model.summary import Artifact, Incident
from proctor._model.text import clean, show_duration
from proctor._store.files import write_whole

_SECOND = 10**9
_CLOCK_TICK = _SECOND // 50  # the clock by which files are stamped lags behind time.time() by up to this much
_CHUNK = 1 << 20

_Stamp = tuple[int, int, int] | None


@contextlib.contextmanager
def watching(engine: Engine, run: Run, wanted: Sequence[WantedArtifact]) -> Iterator[None]:
    """Around the execution of a step."""
    before = [_stamp(artifact.path) for artifact in wanted]
    started = time.time_ns()
    yield
    step = run.results.latest_step()
    for number, (artifact, stamp) in enumerate(zip(wanted, before, strict=True), 1):
        if engine.interrupted or step.state != "ran":  # a cancelled job has only seconds for its reports
            return
        try:
            fault = _not_fresh(artifact.path, stamp, started)
            if fault is None:
                _keep(run, artifact, f"artifacts/{len(run.results.steps)}-{number}/{artifact.path.name}")
                fault = _against_schema(artifact)
        except OSError as error:
            fault = f"cannot be read: {error.strerror}"
        if fault:
            detail = clean(f"the artifact {artifact.name} {fault}")
            incident = Incident(kind="gate", phase="run", subject=step.name, detail=detail, at=run.elapsed())
            incident.step, incident.round = step.name, step.round
            run.record(events.Happened(incident))


def _stamp(path: Path) -> _Stamp:
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_ino, found.st_mtime_ns, found.st_size


def _not_fresh(path: Path, before: _Stamp, started: int) -> str | None:
    if not path.exists():
        return "is missing"
    found = path.stat()
    if not stat.S_ISREG(found.st_mode):
        return "is not a file"
    slack = 2 * _SECOND if found.st_mtime_ns % _SECOND == 0 else _CLOCK_TICK  # FAT keeps even seconds
    if found.st_mtime_ns < started - slack:
        return f"is older than its step, by {show_duration(max((started - found.st_mtime_ns) / _SECOND, 0.01))}"
    return "is older than its step, which did not write it" if _stamp(path) == before else None


def _keep(run: Run, artifact: WantedArtifact, name: str) -> None:
    kept = ""
    if run.directory is not None:
        try:
            write_whole(run.directory / name, _chunks(artifact.path))
            kept = name
        except OSError as error:
            run.record(events.Noted(clean(f"no copy of the artifact {artifact.name} is kept: {error.strerror}")))
    digest, size = hashlib.sha256(), 0
    for chunk in _chunks(run.directory / kept if run.directory and kept else artifact.path):
        digest.update(chunk)
        size += len(chunk)
    run.record(events.ArtifactKept(Artifact(path=artifact.name, sha256=digest.hexdigest(), size=size, kept=kept)))


def _chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK):
            yield chunk


def _against_schema(artifact: WantedArtifact) -> str | None:
    if artifact.schema is None:
        return None
    from proctor._plan.artifact_schemas import fault_in, load_validator

    try:
        return fault_in(artifact.path, load_validator(artifact.schema))
    except UsageError as error:
        return f"could not be checked against its schema: {error}"
