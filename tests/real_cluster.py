"""Real `dask scheduler` and `dask worker` processes, on loopback unless a network namespace is named."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time

import psutil

_PATIENCE = 120  # seconds


class RealCluster:
    def __init__(self, folder, env, host="127.0.0.1", prefix=(), options=()):
        """`prefix` stands before the scheduler's command."""
        self.folder, self.env = folder, env
        self.file = folder / "scheduler.json"
        self.workers = []
        self._processes = []
        folder.mkdir(exist_ok=True)
        self.scheduler = self._start("scheduler", host, ["--port=0", f"--scheduler-file={self.file}", *options], prefix)
        self._wait(self.scheduler, "Scheduler at")
        self._wait_until(lambda: self.file.exists() and self.file.read_text().endswith("}"), self.scheduler)
        self.address = json.loads(self.file.read_text())["address"]

    def add_worker(self, *options, env=None, host="127.0.0.1", prefix=(), python=sys.executable, nanny=False):
        """It may not have joined until `wait_for_workers` returns."""
        options = [self.address, "--nthreads=1", "--memory-limit=0", f"--local-directory={self.folder}", *options]
        options.append("--nanny" if nanny else "--no-nanny")
        self.workers.append(self._start("worker", host, options, prefix, env, python))
        return self.workers[-1]

    def wait_for_workers(self):
        for worker in self.workers:
            self._wait(worker, "Registered to")
        return self

    def supervised(self):
        """The live processes that stand in a copy of a project: supervisors, tests and what they started."""
        found = []
        for process in psutil.process_iter(["cwd"]):
            if (process.info["cwd"] or "").startswith(str(self.folder / "dask-scratch-space")):
                found.append(process.pid)
        return found

    def close(self):
        for process in reversed(self._processes):
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def _start(self, role, host, options, prefix, env=None, python=sys.executable):
        log = self.folder / f"{role}-{len(self._processes)}.log"
        argv = [python, "-m", f"distributed.cli.dask_{role}", f"--host={host}", "--no-dashboard"]
        argv += [f"--dashboard-address={host}:0", *options]  # it has an HTTP port even so
        with log.open("wb") as file:
            streams = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file}
            env = self.env | (env or {})
            process = subprocess.Popen([*prefix, *argv], cwd=self.folder, env=env, start_new_session=True, **streams)
        process.log = log
        self._processes.append(process)
        return process

    def _wait(self, process, text):
        self._wait_until(lambda: text in process.log.read_text(), process)

    def _wait_until(self, condition, process):
        limit = time.monotonic() + _PATIENCE
        while not condition():
            assert process.poll() is None, process.log.read_text()
            assert time.monotonic() < limit, process.log.read_text()
            time.sleep(0.02)
