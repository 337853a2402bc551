"""Takes every attempt of a repository's recent runs: from artifacts where they hold results, else from job logs."""

import itertools
import re
import sqlite3
import tempfile
from collections.abc import Callable, Iterator, Sequence
from urllib.parse import quote, urlencode

from proctor._history.github import shapes
from proctor._history.github.api import Api, ApiError
from proctor._history.github.downloads import Download, Harvest, Shelf
from proctor._history.github.shapes import Artifact, Job, PullRequest, WorkflowRun
from proctor._history.results import Refused
from proctor._history.runs import Context
from proctor._model.errors import UsageError, nearest

_LARGEST_STRANGER = 50_000_000  # bytes of an artifact whose name does not suggest results; it is likely a build
_SUGGESTS_RESULTS = re.compile(r"test|junit|result|report|log|proctor|summary", re.IGNORECASE)
_MOST_FAULTS = 5  # in a row; then the server is down


class Sweep:
    def __init__(self, db: sqlite3.Connection, api: Api, repository: str) -> None:
        self.harvest = Harvest()
        self._shelf = Shelf(db, repository, self.harvest)
        self._api = api
        self._repository = repository
        self._pull_requests: dict[str, list[PullRequest]] = {}  # by OWNER:BRANCH
        self._put_off = 0
        self._faults_in_a_row = 0

    def take_recent(self, workflow: str | None, count: int, progress: Callable[[int, int], None]) -> None:
        runs = list(itertools.islice(self._recent_runs(workflow), count))
        for run in runs:
            self.harvest.runs += 1
            progress(self.harvest.runs, len(runs))
            finished = run.status in ("completed", None)
            self.harvest.unfinished += not finished
            # An attempt that was read stays so: a rerun deletes its artifacts, and its logs would then count again.
            attempts = [
                attempt
                for attempt in range(1, run.run_attempt + finished)
                if self._shelf.gave_results(_attempt_path(run, attempt)) is None
            ]
            self.harvest.known += finished and not attempts
            try:
                if attempts:
                    self._take_run(run, attempts)
            except ApiError as error:
                if error.is_gone:  # the run was deleted since it was listed
                    self.harvest.expired_logs += 1
                else:
                    self._try_next_time(error)

    def _recent_runs(self, workflow: str | None) -> Iterator[WorkflowRun]:
        # Any filter would end the list at 1,000. A run that starts meanwhile pushes one onto the next page again.
        path = f"workflows/{self._workflow_id(workflow)}/runs" if workflow else "runs"
        seen = set()
        for page in self._api.pages(self._path(path), shapes.RunsPage):
            for run in page.workflow_runs:
                if run.id not in seen:
                    seen.add(run.id)
                    yield run

    def _workflow_id(self, workflow: str) -> str:
        """The API takes an id or a file's name; people also know a workflow by its own name."""
        if workflow.isdecimal() or workflow.endswith((".yml", ".yaml")):
            return quote(workflow.rpartition("/")[2], safe="")
        pages = self._api.pages(self._path("workflows"), shapes.WorkflowsPage)
        known = [each for page in pages for each in page.workflows]
        files = {each.path.rpartition("/")[2].rpartition(".")[0]: each.id for each in known}
        ids = {name.lower(): number for name, number in (files | {each.name: each.id for each in known}).items()}
        if workflow.lower() not in ids:
            hint = "".join(f"; the nearest is {name!r}" for name in nearest(workflow, [each.name for each in known]))
            raise UsageError(f"--workflow: there is none named {workflow!r}{hint}")
        return str(ids[workflow.lower()])

    def _take_run(self, run: WorkflowRun, attempts: Sequence[int]) -> None:
        jobs = shapes.jobs_that_ran(list(self._jobs(run)))
        artifacts = list(self._artifacts(run))
        for attempt in attempts:
            put_off = self._put_off
            own_jobs = [job for job in jobs if job.run_attempt == attempt]
            for artifact in artifacts:
                if shapes.attempt_of(artifact, jobs) == attempt:
                    self._take_artifact(run, attempt, artifact, own_jobs)
            for job in own_jobs:
                self._take_log(run, job)
            if put_off == self._put_off:
                self._shelf.mark([_attempt_path(run, attempt)])

    def _jobs(self, run: WorkflowRun) -> Iterator[Job]:
        for attempt in range(1, run.run_attempt + 1):
            for page in self._api.pages(self._path(f"{_attempt_path(run, attempt)}/jobs"), shapes.JobsPage):
                for job in page.jobs:
                    job.run_attempt = attempt
                    yield job

    def _artifacts(self, run: WorkflowRun) -> Iterator[Artifact]:
        try:
            for page in self._api.pages(self._path(f"runs/{run.id}/artifacts"), shapes.ArtifactsPage):
                yield from page.artifacts
        except ApiError as error:
            if not error.is_gone:
                raise

    def _take_artifact(self, run: WorkflowRun, attempt: int, artifact: Artifact, jobs: Sequence[Job]) -> None:
        path, makers = f"artifacts/{artifact.id}/zip", shapes.makers_of(artifact, jobs)
        # A job that ended before the maker began may have handed its results on, to be merged.
        logs = [_log_path(job) for job in jobs if job in makers or all(job.end < maker.start for maker in makers)]
        if self._shelf.gave_results(path) is not None or any(map(self._shelf.gave_results, logs)):
            return
        if artifact.expired:
            self.harvest.expired_artifacts += 1
        elif artifact.size_in_bytes > _LARGEST_STRANGER and not _SUGGESTS_RESULTS.search(artifact.name):
            self.harvest.large_artifacts += 1
        else:
            context = self._context(run, attempt, makers[0].name if len(makers) == 1 else artifact.name)
            source = f"{self._address(run)}/artifacts/{artifact.id}"
            time = min((job.start for job in makers), default=None)
            gave_results = self._take(Download(path, source, time, context, replaces=logs))
            self.harvest.artifacts += bool(gave_results)
            self.harvest.expired_artifacts += gave_results is None

    def _take_log(self, run: WorkflowRun, job: Job) -> None:
        if self._shelf.gave_results(_log_path(job)) is None:
            context = self._context(run, job.run_attempt, job.name)
            gave_results = self._take(
                Download(_log_path(job), f"{self._address(run)}/job/{job.id}", job.start, context)
            )
            self.harvest.logs += bool(gave_results)
            self.harvest.expired_logs += gave_results is None

    def _take(self, download: Download) -> bool | None:
        """Whether it gave results; None if it has expired."""
        with tempfile.TemporaryFile() as file:
            try:
                self._api.download(self._path(download.path), file)
            except Refused as error:
                self.harvest.problems.append(f"{download.source}: {error}")
                self._shelf.mark([download.path])
                return False
            except ApiError as error:
                if error.is_gone:
                    self._shelf.mark([download.path])
                    return None
                self._try_next_time(error)
                return False
            self._faults_in_a_row = 0
            return self._shelf.store(download, file)

    def _try_next_time(self, error: ApiError) -> None:
        self._put_off += 1
        self._faults_in_a_row += 1
        if error.is_lasting or self._faults_in_a_row >= _MOST_FAULTS:
            raise error
        self.harvest.problems.append(f"{error}; the next sweep will try it again")

    def _context(self, run: WorkflowRun, attempt: int, job: str) -> Context:
        labels = {
            "event": run.event,
            "branch": run.head_branch,
            "pull_request": self._pull_request(run),
            "job": job,
            "workflow": run.path.partition("@")[0].rpartition("/")[2],
        }
        return Context(run.head_sha or None, attempt, {name: value for name, value in labels.items() if value})

    def _pull_request(self, run: WorkflowRun) -> str | None:
        """A run lists no pull request that came from a fork or has been closed, so those are looked up."""
        if not run.event.startswith("pull_request"):
            return None
        if listed := [pull.number for pull in run.pull_requests or [] if pull]:
            return str(listed[0])
        if not run.head_branch:
            return None
        owner = (run.head_repository and run.head_repository.full_name) or self._repository
        head = f"{owner.partition('/')[0]}:{run.head_branch}"
        if head not in self._pull_requests:
            query = urlencode({"head": head, "state": "all"})
            try:
                self._pull_requests[head] = self._api.get(f"repos/{self._repository}/pulls?{query}", list[PullRequest])
            except ApiError:
                self._pull_requests[head] = []  # the token may be good for actions alone
        # A branch may serve one pull request after another. They come newest first.
        opened = (
            pull.number for pull in self._pull_requests[head] if (pull.created_at or "") <= (run.created_at or "~")
        )
        return str(next(opened, head))

    def _path(self, path: str) -> str:
        return f"repos/{self._repository}/actions/{path}"

    def _address(self, run: WorkflowRun) -> str:
        return run.html_url or f"{self._repository}/actions/runs/{run.id}"


def _attempt_path(run: WorkflowRun, attempt: int) -> str:
    return f"runs/{run.id}/attempts/{attempt}"


def _log_path(job: Job) -> str:
    return f"jobs/{job.id}/logs"
