"""The mended server: it logs, says when it is ready, watches each job, and respawns its worker with backoff."""

import argparse
import contextlib
import json
import logging
import select
import subprocess
import sys
import threading
import time

import grpc
from after.table import JobTable
from protocol import serve

FIRST_BACKOFF, LONGEST_BACKOFF = 0.05, 2.0
START_TIMEOUT = 30
SERVING, NOT_SERVING = b"\x08\x01", b"\x08\x02"  # grpc.health.v1.HealthCheckResponse, encoded

log = logging.getLogger(__name__)


class Worker:
    def __init__(self):
        argv = [sys.executable, "worker.py"]
        self.process = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        self.pid = self.process.pid
        self.ready = False

    def send(self, job):
        with contextlib.suppress(BrokenPipeError):  # `expect` will see that it is dead
            self.process.stdin.write(json.dumps(job).encode() + b"\n")

    def expect(self, event, timeout):
        """The next message of this kind. Raises EOFError if the worker dies first, or TimeoutError."""
        deadline = time.monotonic() + timeout
        while select.select([self.process.stdout], [], [], max(0, deadline - time.monotonic()))[0]:
            if not (line := self.process.stdout.readline()):
                raise EOFError
            if (message := json.loads(line))["event"] == event:
                return message
        raise TimeoutError

    def kill(self):
        self.ready = False
        self.process.kill()


class Server:
    def __init__(self, job_timeout):
        self.jobs = JobTable()
        self.job_timeout = job_timeout
        self.backoff = FIRST_BACKOFF
        self.worker = Worker()
        threading.Thread(target=self.supervise, daemon=True).start()

    def cancel(self, number):
        owner, worker = self.jobs.end(number, "CANCELLED"), self.worker
        if owner == worker.pid:
            log.info("killing worker %d, which holds job %d", owner, number)
            worker.kill()
        return self.jobs.status(number)

    def health(self, request, context):
        return SERVING if self.worker.ready and self.worker.process.poll() is None else NOT_SERVING

    def supervise(self):
        while True:
            with contextlib.suppress(EOFError, TimeoutError), self.worker.process:
                try:
                    self.use(self.worker)
                finally:
                    self.worker.kill()
            pid, status = self.worker.pid, self.worker.process.returncode
            log.info("worker %d ended with %d; respawning in %.2fs", pid, status, self.backoff)
            self.jobs.release(pid)
            time.sleep(self.backoff)
            self.backoff = min(self.backoff * 2, LONGEST_BACKOFF)
            self.worker = Worker()

    def use(self, worker):
        """Give a worker one job after another, for as long as it lives."""
        worker.expect("ready", START_TIMEOUT)
        log.info("worker %d ready", worker.pid)
        worker.ready = True
        while worker.process.poll() is None:
            if job := self.jobs.claim(worker.pid, patience=0.1):
                worker.send(job)
                try:
                    answer = worker.expect("finished", self.job_timeout)
                except TimeoutError:
                    self.jobs.end(job["id"], "FAILED", reason=f"watchdog: no answer in {self.job_timeout:g}s")
                    return
                self.backoff = FIRST_BACKOFF
                self.jobs.end(job["id"], "COMPLETED", result=answer["result"])


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("port", type=int)
    parser.add_argument("--job-timeout", type=float, default=90)
    options = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(relativeCreated)6d ms  %(message)s")
    server = Server(options.job_timeout)
    check = {"Check": grpc.unary_unary_rpc_method_handler(server.health)}
    methods = {"Submit": server.jobs.submit, "Status": server.jobs.status, "Cancel": server.cancel}
    serve(options.port, methods, grpc.method_handlers_generic_handler("grpc.health.v1.Health", check))


if __name__ == "__main__":
    main()
