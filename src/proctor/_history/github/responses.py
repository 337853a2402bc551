"""The parts of GitHub's answers that the sweep uses, and which job an artifact came from."""

import re
from collections.abc import Sequence

from msgspec import Struct

from proctor._history.readers.bursts import parse_time

_CLOCK_SLACK = 2.0  # seconds; jobs and artifacts are timed by different services


class Repository(Struct):
    full_name: str = ""


class PullRequest(Struct):
    number: int
    created_at: str | None = None


class WorkflowRun(Struct):
    id: int
    run_attempt: int = 1
    path: str = ""  # of the workflow's file
    status: str | None = None
    event: str = ""
    head_sha: str = ""
    head_branch: str | None = None
    created_at: str | None = None
    html_url: str | None = None
    pull_requests: list[PullRequest | None] | None = None
    head_repository: Repository | None = None


class Job(Struct):
    id: int
    name: str = ""
    run_attempt: int = 1
    conclusion: str | None = None
    started_at: str | None = None
    completed_at: str | None = None

    @property
    def start(self) -> float:
        return parse_time(self.started_at or "") or 0.0

    @property
    def end(self) -> float:
        return parse_time(self.completed_at or "") or self.start


class Artifact(Struct):
    id: int
    name: str = ""
    size_in_bytes: int = 0
    expired: bool = False
    created_at: str | None = None

    @property
    def time(self) -> float:
        return parse_time(self.created_at or "") or float("inf")


class Workflow(Struct):
    id: int
    name: str = ""
    path: str = ""


def jobs_that_ran(jobs: Sequence[Job]) -> list[Job]:
    """A rerun of the failed jobs lists the others again, with new ids and their old times."""
    first: dict[tuple[object, ...], int] = {}
    return [
        job
        for job in sorted(jobs, key=lambda job: job.run_attempt)
        if job.conclusion != "skipped"
        and first.setdefault((job.name, job.started_at or job.id, job.completed_at, job.conclusion), job.run_attempt)
        == job.run_attempt
    ]


def attempt_of(artifact: Artifact, jobs: Sequence[Job]) -> int:
    """An artifact names its run and not its attempt: that is the last one to have begun before it was made."""
    return max((job.run_attempt for job in jobs if 0 < job.start <= artifact.time), default=1)


def uploaders_of(artifact: Artifact, jobs: Sequence[Job]) -> list[Job]:
    """Those of an attempt's jobs that may have uploaded it: by time, and then by the words that their names share."""
    running = [job for job in jobs if job.start - _CLOCK_SLACK <= artifact.time <= job.end + _CLOCK_SLACK] or jobs
    words = _words(artifact.name)
    shared = {job.id: len(words & _words(job.name)) for job in running}
    return [job for job in running if shared[job.id] == max(shared.values())]


def _words(name: str) -> set[str]:
    return set(re.findall(r"[a-z]+|\d+(?:\.\d+)*", name.lower()))
