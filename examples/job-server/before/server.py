"""The server with the fault: a job is claimed in one step, and gets its owner in another."""

import contextlib
import json
import os
import subprocess
import sys
import threading
import time

from protocol import serve

MONITOR_INTERVAL = float(os.environ.get("MONITOR_INTERVAL", "0.01"))


class Server:
    def __init__(self):
        self.jobs = []
        self.spawn()
        threading.Thread(target=self.monitor, daemon=True).start()

    def submit(self, request):
        job = {**request, "id": len(self.jobs), "state": "QUEUED", "owner": None}
        self.jobs.append(job)
        self.dispatch(job)
        return job["id"]

    def status(self, number):
        return self.jobs[number]

    def cancel(self, number):
        job = self.jobs[number]
        if job["state"] == "PROCESSING":
            job["state"] = "CANCELLED"
            self.worker.kill()
        return job

    def dispatch(self, job):
        job["state"] = "PROCESSING"  # the owner follows when the worker answers, which a killed one never does
        with contextlib.suppress(BrokenPipeError):
            self.worker.stdin.write(json.dumps(job).encode() + b"\n")

    def spawn(self):
        argv = [sys.executable, "worker.py"]
        self.worker = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        threading.Thread(target=self.listen, args=(self.worker,), daemon=True).start()

    def listen(self, worker):
        for message in map(json.loads, worker.stdout):
            if message["event"] == "started":
                self.jobs[message["job"]]["owner"] = message["pid"]
            elif message["event"] == "finished":
                self.jobs[message["job"]].update(state="COMPLETED", result=message["result"])

    def monitor(self):
        while True:
            time.sleep(MONITOR_INTERVAL)
            if (dead := self.worker).poll() is not None:
                print(f"worker {dead.pid} ended with {dead.returncode}; respawning", flush=True)
                self.spawn()
                for job in self.jobs:
                    if job["state"] == "PROCESSING" and job["owner"] == dead.pid:
                        self.dispatch(job)


if __name__ == "__main__":
    server = Server()
    serve(sys.argv[1], {"Submit": server.submit, "Status": server.status, "Cancel": server.cancel})
