"""Takes every attempt of a repository's recent runs: the results in its artifacts, and the rest from its job logs."""

import contextlib
import re
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath
from urllib.parse import quote, urlencode

from msgspec.structs import replace

from proctor._history.github import responses
from proctor._history.github.api import Api, ApiError, T
from proctor._history.github.responses import Artifact, Job, PullRequest, Workflow, WorkflowRun
from proctor._history.github.store import Download, Store, SweepResult
from proctor._history.results import Refused
from proctor._history.runs import Context
from proctor._model.errors import UsageError, hint

_LARGE_ARTIFACT = 50_000_000  # bytes; a larger one is likely a build, unless its name suggests results
_SUGGESTS_RESULTS = re.compile(r"test|junit|result|report|log|proctor|summary", re.IGNORECASE)
_MOST_FAULTS = 5  # in a row; then the server is down


class Sweep:
    def __init__(self, db: sqlite3.Connection, api: Api, repository: str) -> None:
        self.result = SweepResult()
        self._store = Store(db, repository, self.result)
        self._api = api
        self._repository = repository
        self._pull_requests: dict[str, list[PullRequest]] = {}  # by OWNER:BRANCH
        self._postponed = 0
        self._faults_in_a_row = 0

    def take_recent(self, workflow: str | None, count: int, progress: Callable[[int, int], None]) -> None:
        # A filter would end the list at 1,000. If a run starts meanwhile, the next page repeats one.
        path = f"workflows/{self._workflow_id(workflow)}/runs" if workflow else "runs"
        runs = {}
        for run in self._list(path, "workflow_runs", WorkflowRun):
            runs[run.id] = run
            if len(runs) == count:
                break
        for run in runs.values():
            self.result.runs += 1
            progress(self.result.runs, len(runs))
            try:
                self._take_run(run)
            except ApiError as error:
                if error.is_gone:  # the run was deleted since it was listed
                    self.result.expired_logs += 1
                else:
                    self._try_next_time(error)

    def _workflow_id(self, workflow: str) -> str:
        """The API takes an id or a file's name; people also know a workflow by its own name."""
        if workflow.isdecimal() or workflow.endswith((".yml", ".yaml")):
            return quote(workflow.rpartition("/")[2], safe="")
        known = list(self._list("workflows", "workflows", Workflow))
        ids = {PurePosixPath(w.path).stem.lower(): w.id for w in known} | {w.name.lower(): w.id for w in known}
        if workflow.lower() not in ids:
            raise UsageError(f"--workflow: there is none named {workflow!r}{hint(workflow, [w.name for w in known])}")
        return str(ids[workflow.lower()])

    def _take_run(self, run: WorkflowRun) -> None:
        finished = run.status in ("completed", None)
        paths = {attempt: f"runs/{run.id}/attempts/{attempt}" for attempt in range(1, run.run_attempt + 1)}
        # An attempt is never read twice: a rerun deletes its artifacts, and its logs would then count again.
        unread = [n for n, path in paths.items() if (finished or n < run.run_attempt) and not self._store.has(path)]
        self.result.unfinished += not finished
        self.result.known += finished and not unread
        if not unread:
            return
        jobs = responses.jobs_that_ran(
            [
                replace(job, run_attempt=n)
                for n, path in paths.items()
                for job in self._list(f"{path}/jobs", "jobs", Job)
            ]
        )
        try:
            artifacts = list(self._list(f"runs/{run.id}/artifacts", "artifacts", Artifact))
        except ApiError as error:
            if not error.is_gone:
                raise
            artifacts = []
        for attempt in unread:
            postponed = self._postponed
            uploaded = [artifact for artifact in artifacts if responses.attempt_of(artifact, jobs) == attempt]
            self._take_attempt(run, attempt, uploaded, [job for job in jobs if job.run_attempt == attempt])
            if postponed == self._postponed:
                self._store.mark(paths[attempt])

    def _take_attempt(self, run: WorkflowRun, attempt: int, artifacts: list[Artifact], jobs: list[Job]) -> None:
        """The artifacts, and then each job's log for whatever they do not hold."""
        address = run.html_url or f"{self._repository}/actions/runs/{run.id}"
        uploads, postponed = [], self._postponed
        for artifact in artifacts:
            path, uploaders = f"artifacts/{artifact.id}/zip", responses.uploaders_of(artifact, jobs)
            if self._store.has(path):
                pass
            elif artifact.expired:
                self.result.expired_artifacts += 1
            elif artifact.size_in_bytes > _LARGE_ARTIFACT and not _SUGGESTS_RESULTS.search(artifact.name):
                self.result.large_artifacts += 1
            else:
                context = self._context(run, attempt, uploaders[0].name if len(uploaders) == 1 else artifact.name)
                time = min((job.start for job in uploaders), default=None)
                gave_results = self._take(Download(path, f"{address}/artifacts/{artifact.id}", time, context))
                self.result.artifacts += bool(gave_results)
                self.result.expired_artifacts += gave_results is None
            if upload := self._store.upload(path):
                uploads.append((upload, uploaders))
        if self._postponed > postponed:
            return  # the logs wait for that artifact, or its results would count twice
        # Later jobs go first: only a job that ran no tests itself can have uploaded the results of earlier ones.
        for job in sorted(jobs, key=lambda job: -job.end):
            if not self._store.has(path := f"jobs/{job.id}/logs"):
                log = Download(path, f"{address}/job/{job.id}", job.start, self._context(run, attempt, job.name))
                log.own_uploads = [upload for upload, uploaders in uploads if uploaders == [job]]
                log.other_uploads = [
                    upload
                    for upload, uploaders in uploads
                    if (job in uploaders and len(uploaders) > 1) or all(job.end < each.start for each in uploaders)
                ]
                gave_results = self._take(log)
                self.result.logs += bool(gave_results)
                self.result.expired_logs += gave_results is None

    def _take(self, download: Download) -> bool | None:
        """Whether it gave results; None if it has expired."""
        with tempfile.TemporaryFile() as file:
            try:
                self._api.download(f"repos/{self._repository}/actions/{download.path}", file)
            except Refused as error:
                self.result.problems.append(f"{download.source}: {error}")
                self._store.mark(download.path)
                return False
            except ApiError as error:
                if error.is_gone:
                    self._store.mark(download.path)
                    return None
                self._try_next_time(error)
                return False
            self._faults_in_a_row = 0
            return self._store.add(download, file)

    def _try_next_time(self, error: ApiError) -> None:
        self._postponed += 1
        self._faults_in_a_row += 1
        if error.is_lasting or self._faults_in_a_row >= _MOST_FAULTS:
            raise error
        self.result.problems.append(f"{error}; the next sweep will try it again")

    def _context(self, run: WorkflowRun, attempt: int, job: str) -> Context:
        labels = {
            "event": run.event,
            "branch": run.head_branch,
            "pull_request": self._pull_request(run) if run.event.startswith("pull_request") else None,
            "job": job,
            "workflow": run.path.partition("@")[0].rpartition("/")[2],
        }
        return Context(run.head_sha or None, attempt, {name: value for name, value in labels.items() if value})

    def _pull_request(self, run: WorkflowRun) -> str | None:
        """A run lists no pull request that came from a fork or has been closed, so those are looked up."""
        if listed := [pull.number for pull in run.pull_requests or [] if pull]:
            return str(listed[0])
        if not run.head_branch:
            return None
        owner = (run.head_repository and run.head_repository.full_name) or self._repository
        head = f"{owner.partition('/')[0]}:{run.head_branch}"
        if head not in self._pull_requests:
            path = f"repos/{self._repository}/pulls?{urlencode({'head': head, 'state': 'all'})}"
            self._pull_requests[head] = []
            with contextlib.suppress(ApiError):  # the token may be good for actions alone
                self._pull_requests[head] += self._api.items(path, None, PullRequest)
        # A branch may serve one pull request after another. They come newest first.
        opened = (pull for pull in self._pull_requests[head] if (pull.created_at or "") <= (run.created_at or "~"))
        return next((str(pull.number) for pull in opened), head)

    def _list(self, path: str, key: str, item_type: type[T]) -> Iterator[T]:
        return self._api.items(f"repos/{self._repository}/actions/{path}", key, item_type)
