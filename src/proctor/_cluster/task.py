"""What runs in a Dask worker: it keeps projects, and one task holds a supervisor for as long as the client wants it."""

import asyncio
import contextlib
import io
import os
import pickle
import platform
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any, NamedTuple

import psutil
from distributed import get_worker
from distributed.core import Status

from proctor import __version__
from proctor._cluster.messages import Beat
from proctor._engine.provenance import packages
from proctor._os import gpus, machine
from proctor._os.files import remove_tree

TOPIC = "proctor"  # one for all runs, since a scheduler keeps the last thousand events of each topic for ever
BEAT_INTERVAL = 5.0  # seconds

_CHUNK = 2**16  # bytes in one event, which bounds what the scheduler keeps
_TICK = 0.05  # seconds between looks at whether the task is still wanted
_EXIT_PATIENCE = 15.0  # seconds for a supervisor to end its tests and leave
_KEPT_PROJECTS = 8
_SET_BY_NANNY = {
    "PYTHONHASHSEED": "6640",
    "MALLOC_TRIM_THRESHOLD_": "65536",
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}


class Description(NamedTuple):
    version: str  # proctor's; it comes first, and stays first in every release
    worker_id: str
    machine: str
    python: str
    packages: dict[str, str]
    hash_seed: str | None
    gpu_resource: tuple[str, int] | None  # as the worker declares it
    visible_gpus: list[tuple[str, str]] | None  # each one's id and what tells it from others; None if nothing says
    cache: str  # the folder in which it keeps projects
    has_project: bool


class _Line(NamedTuple):
    """A running supervisor, as the client's calls find it."""

    stream: io.BufferedWriter
    dismissed: threading.Event
    ended: threading.Event


_lines: dict[str, _Line] = {}  # by the task's key


async def describe(project: str, dask_worker: Any) -> tuple[Any, ...]:
    """A plain tuple, which any release of the client can read."""
    return tuple(await asyncio.to_thread(_describe, project, dask_worker))


def _describe(project: str, worker: Any) -> Description:
    env, archive = _own_environment(worker), _archive_path(project, worker)
    declared = [(name, int(count)) for name, count in worker.state.total_resources.items() if name.upper() == "GPU"]
    return Description(
        version=__version__,
        worker_id=worker.id,
        machine=machine.host(),
        python=platform.python_version(),
        packages=packages(sys.path),
        hash_seed=env.get("PYTHONHASHSEED"),
        gpu_resource=declared[0] if declared else None,
        visible_gpus=_visible_gpus(env) if declared else None,
        cache=str(archive.parent),
        has_project=has_project(project, worker),
    )


def _visible_gpus(env: dict[str, str]) -> list[tuple[str, str]] | None:
    if found := gpus.visible_gpus(env):
        return [(gpu.id, gpu.uuid or gpu.id) for gpu in found]
    listed = env.get("CUDA_VISIBLE_DEVICES")
    return None if listed is None else [(word, word) for word in listed.split(",") if word]


def _own_environment(worker: Any) -> dict[str, str]:
    """The environment that the worker was started with. Its nanny's process still shows what the user had set."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("DASK_")}
    if worker.nanny:
        original = {}
        with contextlib.suppress(psutil.Error):
            original = psutil.Process(os.getppid()).environ()
        for name, value in _SET_BY_NANNY.items():
            if env.get(name) == value:
                del env[name]
                env |= {name: original[name]} if name in original else {}
    return env


def _archive_path(project: str, worker: Any) -> Path:
    """Beside the worker's own directory, where all the workers of a machine find it."""
    return Path(worker.local_directory).parent / f"proctor-{project}.tar.gz"


def has_project(project: str, dask_worker: Any) -> bool:
    try:
        os.utime(_archive_path(project, dask_worker))  # it counts as recently used
    except OSError:
        return False
    return True


async def store_project(project: str, archive: bytes, dask_worker: Any) -> None:
    await asyncio.to_thread(_store, _archive_path(project, dask_worker), archive)


def _store(path: Path, archive: bytes) -> None:
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, path.name)
        draft.touch(0o600)
        draft.write_bytes(archive)
        draft.replace(path)
    with contextlib.suppress(OSError):  # another worker is pruning too
        for old in sorted(path.parent.glob("proctor-*.tar.gz"), key=os.path.getmtime)[:-_KEPT_PROJECTS]:
            old.unlink()


def supervise(worker_id: str, project: str, setup: bytes, pause: float) -> str:
    """The task. It returns why it ended. `pause` is the time for which messages are gathered into one event."""
    worker: Any = get_worker()
    name = worker.get_current_task()
    if worker.id != worker_id:  # Dask runs a dead worker's task again on a new one that has the same address
        return "its Dask worker was restarted"
    folder = tempfile.mkdtemp(prefix="proctor-", dir=worker.local_directory)
    argv = [sys.executable, "-m", "proctor._cluster.supervisor", str(_archive_path(project, worker))]
    with contextlib.ExitStack() as stack:
        stack.callback(remove_tree, folder)
        errors = stack.enter_context(tempfile.TemporaryFile())
        process: Any = subprocess.Popen(
            argv,
            cwd=folder,
            env=_own_environment(worker),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            start_new_session=True,  # Ctrl-C at the worker's terminal is for the worker
        )
        line = _lines[name] = _Line(process.stdin, threading.Event(), threading.Event())
        stack.callback(_lines.pop, name)
        stack.callback(line.ended.set)
        _write(line, setup)
        reader = threading.Thread(target=_pass_on, args=(process.stdout, worker, name, pause), daemon=True)
        reader.start()
        _wait_while_wanted(process, line, worker, name)
        status = _end(process)
        reader.join(_EXIT_PATIENCE)
        errors.seek(0)
        last_words = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
        return f"its supervisor ended with status {status}" + (f": {last_words}" if last_words else "")


def _pass_on(stream: io.BufferedReader, worker: Any, name: str, pause: float) -> None:
    with stream:
        while chunk := stream.read1(_CHUNK):
            worker.log_event(TOPIC, (name, chunk))
            time.sleep(pause if len(chunk) < _CHUNK // 2 else 0)


def _wait_while_wanted(process: "subprocess.Popen[bytes]", line: _Line, worker: Any, name: str) -> None:
    """Dask cancels the tasks of a client that is gone, and closes a worker that has lost its scheduler."""
    next_beat = 0.0
    while process.poll() is None and not line.dismissed.wait(_TICK):
        task = worker.state.tasks.get(name)
        if task is None or task.state == "cancelled" or worker.status in (Status.closing, Status.closed, Status.failed):
            return
        if time.monotonic() >= next_beat:
            _write(line, pickle.dumps(Beat()))
            next_beat = time.monotonic() + BEAT_INTERVAL


def _end(process: Any) -> int:
    with contextlib.suppress(OSError):
        process.stdin.close()
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(_EXIT_PATIENCE)
    process.kill()  # its keepers then end the tests
    return int(process.wait())


def _write(line: _Line, data: bytes) -> None:
    with contextlib.suppress(OSError, ValueError):  # the supervisor has ended, and the task is about to say so
        line.stream.write(data)
        line.stream.flush()


async def deliver(name: str, command: bytes) -> None:
    if line := _lines.get(name):
        await asyncio.to_thread(_write, line, command)


async def dismiss(prefix: str) -> None:
    """End the supervisor of one client, and wait for that."""
    for line in [line for name, line in list(_lines.items()) if name.startswith(prefix)]:
        line.dismissed.set()
        await asyncio.to_thread(line.ended.wait)
