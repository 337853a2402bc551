"""The jobs. Every change is one step under one lock, so a job is never PROCESSING without an owner."""

import logging
import threading

MOST_TRIES = 3

log = logging.getLogger(__name__)


class JobTable:
    def __init__(self):
        self._jobs = []
        self._changed = threading.Condition()

    def submit(self, request):
        with self._changed:
            number = len(self._jobs)
            self._jobs.append({**request, "id": number, "state": "QUEUED", "owner": None, "tries": 0})
            self._changed.notify()
        log.info("job %d queued", number)
        return number

    def status(self, number):
        with self._changed:
            return dict(self._jobs[number])

    def claim(self, owner, patience):
        """Take the oldest queued job, and name its owner in the same step. None if there is none in time."""
        with self._changed:
            job = self._changed.wait_for(self._oldest_queued, patience)
            if job is None:
                return None
            job.update(state="PROCESSING", owner=owner, tries=job["tries"] + 1)
            log.info("job %d claimed by worker %d", job["id"], owner)
            return dict(job)

    def end(self, number, state, **facts):
        """Give a job its final state, unless it has one. Returns the worker that held it, if any did."""
        with self._changed:
            job = self._jobs[number]
            if job["state"] not in ("QUEUED", "PROCESSING"):
                return None
            job.update(state=state, **facts)
            log.info("job %d %s %s", number, state, facts or "")
            return job["owner"]

    def release(self, owner):
        """Take back what a dead worker held."""
        with self._changed:
            for job in self._jobs:
                if (job["state"], job["owner"]) != ("PROCESSING", owner):
                    continue
                if job["tries"] < MOST_TRIES:
                    job.update(state="QUEUED", owner=None)
                    log.info("job %d queued again: worker %d died with it", job["id"], owner)
                else:
                    self.end(job["id"], "FAILED", reason=f"{MOST_TRIES} workers died with it")

    def _oldest_queued(self):
        return next((job for job in self._jobs if job["state"] == "QUEUED"), None)
