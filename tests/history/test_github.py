"""`proctor history github`, against a loopback server that follows GitHub's REST reference."""

import base64
import contextlib
import io
import json
import re
import threading
import time
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest

from proctor._history.github.api import Api, ApiError

TOKEN = "a-token-for-tests"


def when(seconds):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(1_750_000_000 + seconds))


def log(verdict, test="test_b"):
    lines = ["=== test session starts ===", f"test_a.py::{test} {verdict} [100%]", f"=== 1 {verdict.lower()} in 1s ==="]
    return "".join(f"{when(0)} {line}\n" for line in lines).encode()


def junit(body=""):
    return f'<testsuite><testcase classname="test_a" name="test_b">{body}</testcase></testsuite>'


class GitHub:
    """The API on one port and downloads on another. A page has two entries."""

    def __init__(self, stack):
        self.runs, self.jobs, self.artifacts, self.blobs, self.pulls = [], [], [], {}, []
        self.requests, self.download_headers = [], []
        self.interruptions = {}  # path: answers to give first
        self.url, self.downloads = self._serve(stack, self._api), self._serve(stack, self._download)

    def run(self, **facts):
        number = len(self.runs) + 1
        run = {"id": number, "run_attempt": 1, "status": "completed", "event": "push", "head_branch": "main"}
        run |= {"head_sha": f"{number:040x}", "path": ".github/workflows/ci.yml", "pull_requests": []}
        self.runs.insert(0, run | {"created_at": when(0), **facts})
        return self.runs[0]

    def job(self, run, text, name="tests", attempt=1, start=None, conclusion="success"):
        start = attempt * 1000 if start is None else start
        job = {"id": len(self.jobs) + 1, "run_id": run["id"], "run_attempt": attempt, "name": name}
        self.jobs.append(job | {"started_at": when(start), "completed_at": when(start + 100), "conclusion": conclusion})
        self.blobs[f"jobs/{job['id']}/logs"] = text
        run["run_attempt"] = max(run["run_attempt"], attempt)

    def artifact(self, run, name, files, at=1090, **facts):
        number = len(self.artifacts) + 1
        self.artifacts.append({"id": number, "run_id": run["id"], "name": name, "created_at": when(at), **facts})
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
            for member, data in files.items():
                archive.writestr(member, data)
        self.blobs[f"artifacts/{number}/zip"] = buffer.getvalue()

    def _serve(self, stack, answer):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                status, body, headers = answer(self)
                body = body if isinstance(body, bytes) else json.dumps(body).encode()
                self.send_response_only(status)
                for name, value in ({"Content-Length": len(body)} | headers).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

        server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        stack.callback(server.shutdown)
        return f"http://127.0.0.1:{server.server_port}"

    def _download(self, request):
        self.download_headers.append(str(request.headers))
        return 200, self.blobs[urlsplit(request.path).path[1:]], {}

    def _api(self, request):
        url = urlsplit(request.path)
        path, query = url.path.removeprefix("/repos/octo/shop/").removeprefix("actions/"), dict(parse_qsl(url.query))
        self.requests.append(path)

        def page(key, items):
            number = int(query.get("page", 1))
            link = f'<{self.url}{url.path}?{urlencode(query | {"page": number + 1})}>; rel="next"'
            body = {"total_count": len(items), key: items[2 * number - 2 : 2 * number]}
            return 200, body, {"Link": link} if 2 * number < len(items) else {}

        if request.headers["X-GitHub-Api-Version"]:
            return 410, {"message": "this version has been retired"}, {}
        if self.interruptions.get(path):
            return self.interruptions[path].pop(0)
        if request.headers["Authorization"] != f"Bearer {TOKEN}":
            return 401, {"message": f"Bad credentials: {request.headers['Authorization']}"}, {}
        if path.startswith("/repos/octo/renamed/"):
            return 301, {}, {"Location": request.path.replace("renamed", "shop")}
        if path in ("runs", "workflows/5/runs", "workflows/ci.yml/runs"):
            return page("workflow_runs", [run for run in self.runs if path == "runs" or "ci.yml" in run["path"]])
        if path == "workflows":
            return page("workflows", [{"id": 5, "name": "Unit tests", "path": ".github/workflows/ci.yml"}])
        if path == "pulls":
            return 200, [pull for pull in self.pulls if pull["head"] == query["head"] and query["state"] == "all"], {}
        if found := re.fullmatch(r"runs/(\d+)/attempts/(\d+)/jobs", path):
            return page("jobs", [j for j in self.jobs if (str(j["run_id"]), str(j["run_attempt"])) == found.groups()])
        if found := re.fullmatch(r"runs/(\d+)/artifacts", path):
            return page("artifacts", [each for each in self.artifacts if str(each["run_id"]) == found[1]])
        if self.blobs.get(path):
            return 302, b"", {"Location": f"{self.downloads}/{path}?sig=x", "Set-Cookie": "session=secret"}
        return 410 if path in self.blobs else 404, {"message": "Not Found"}, {}


@pytest.fixture
def github(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with contextlib.ExitStack() as stack:
        yield GitHub(stack)


@pytest.fixture
def sweep(history, github, monkeypatch):
    def run(*options, status=0, repository="octo/shop", token=TOKEN):
        monkeypatch.setenv("GH_TOKEN", token)
        output = history.command("github", repository, "--api-url", github.url, *options, status=status)
        assert token not in output
        return output

    return run


def by(history, label):
    return {value: (c["runs"], c["failures"]) for value, c in history.tests()["test_b"]["by"][label].items()}


def test_every_attempt_is_read_once_and_the_token_stays_with_the_api(github, sweep, history):
    for text in (log("PASSED"), None, None, log("PASSED")):
        github.job(github.run(event="schedule"), text)
    pull = github.run(event="pull_request", head_branch="cart", pull_requests=[{"number": 7}])
    github.job(pull, log("FAILED"), "linux", conclusion="failure")
    github.job(pull, log("PASSED"), "mac")
    github.job(pull, b"ruff: all is well\n", "lint")
    github.job(pull, None, "deploy", conclusion="skipped")
    github.job(pull, log("PASSED"), "linux", attempt=2)
    github.job(pull, log("PASSED"), "mac", attempt=2, start=1000)  # not run again, but listed again
    assert "passed over 2 expired logs" in sweep()
    assert history.counts() == {"test_b": (5, 1, 0, True)}
    assert by(history, "job") == {"tests": (2, 0), "linux": (2, 1), "mac": (1, 0)}
    assert (by(history, "pull_request"), by(history, "event")["schedule"]) == ({"7": (3, 1)}, (2, 0))
    assert github.download_headers
    assert not re.search(f"{TOKEN}|secret", "".join(github.download_headers))

    github.requests.clear()
    assert "5 already in the history" in sweep()
    assert set(github.requests) == {"runs"}


def test_artifacts_serve_where_they_hold_results_and_logs_elsewhere(github, sweep, history):
    run = github.run()
    for name in ("tests (3.11)", "tests (3.12)", "tests (3.13)", "tests (3.14)"):
        github.job(run, log("PASSED"), name)
    github.job(run, log("SKIPPED"), "tests (3.11)", attempt=2)
    github.artifact(run, "junit-3.11", {"j.xml": junit("<failure/>"), "a.log": log("FAILED"), "c.xml": "<coverage/>"})
    github.artifact(run, "junit-3.11", {"j.xml": junit("<skipped/>")}, at=2090)
    github.artifact(run, "coverage-3.12", {"c.xml": "<coverage/>", "index.html": "<!doctype html>"})
    github.artifact(run, "junit-3.13", {"j.xml": junit("<failure/>")}, expired=True)
    github.artifact(run, "image", {"j.xml": junit("<failure/>")}, size_in_bytes=10**9)
    output = sweep()
    assert "2 artifacts and 3 job logs" in output
    assert "1 expired artifact" in output
    assert "1 large artifact" in output
    marks = {(m["labels"]["job"][7:-1], m["attempt"]): m["outcome"] for m in history.tests()["test_b"]["strip"]}
    assert marks == {
        ("3.11", 1): "failed",
        ("3.11", 2): "skipped",
        **{(v, 1): "passed" for v in ("3.12", "3.13", "3.14")},
    }


@pytest.mark.parametrize("start", [0, 1000], ids=["before", "beside"])
@pytest.mark.parametrize("verdict, test", [("FAILED", "test_b"), ("PASSED", "test_b"), ("FAILED", "test_c")])
def test_a_job_without_an_artifact_keeps_its_log(github, sweep, history, start, verdict, test):
    github.job(run := github.run(), log(verdict, test), "unit", start=start)
    github.job(run, log("PASSED"), "browser")
    github.artifact(run, "results", {"j.xml": junit()})
    sweep()
    assert sum(each["runs"] for each in history.tests().values()) == 2
    assert history.tests()[test]["failures"] == (verdict == "FAILED")


def test_results_that_a_later_job_merges_count_once(github, sweep, history):
    github.job(run := github.run(), log("PASSED"), "unit", start=0)
    github.job(run, b"merging the reports\n", "merge")
    github.artifact(run, "results", {"j.xml": junit()})
    sweep()
    assert history.counts() == {"test_b": (1, 0, 0, False)}


def test_a_jobs_log_adds_what_its_artifact_lacks(github, sweep, history):
    rerun = log("PASSED").replace(b"test_a.py", b"test_a.py::test_b RERUN\ntest_a.py")
    github.job(run := github.run(), rerun + log("FAILED", "test_c"))
    github.artifact(run, "results", {"j.xml": junit()})
    sweep()
    assert history.counts() == {"test_b": (1, 0, 0, True), "test_c": (1, 1, 0, False)}


@pytest.mark.parametrize(
    "event, flaky",
    [("schedule", True), ("pull_request", False), ("pull_request_target", False), ("workflow_run", False)],
)
def test_only_some_events_test_their_head_sha(github, sweep, history, event, flaky):
    for each, verdict in (("push", "PASSED"), (event, "FAILED"), (event, "PASSED")):
        github.job(github.run(event=each, head_sha="a" * 40), log(verdict))
    sweep()
    assert history.counts() == {"test_b": (3, 1, 0, flaky)}


def test_a_proxy_in_the_environment_is_used_unless_the_host_is_exempt(github, sweep, history, monkeypatch):
    github.job(github.run(), log("PASSED"))
    github.blobs["repos/octo/shop/actions/runs"] = b'{"workflow_runs": []}'  # the download server plays the proxy
    monkeypatch.setenv("http_proxy", github.downloads.replace("//", "//me:p%40ss@"))
    monkeypatch.setenv("no_proxy", "example.invalid")
    assert "0 runs" in sweep()
    assert f"Basic {base64.b64encode(b'me:p@ss').decode()}" in github.download_headers[0]
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    assert "1 run;" in sweep()


def test_a_torn_artifact_is_named_and_the_log_serves(github, sweep, history):
    github.job(run := github.run(), log("PASSED"))
    github.artifact(run, "junit", {"j.xml": junit("<failure/>")[:-3]})
    assert "j.xml: torn" in sweep(status=4)
    assert history.counts() == {"test_b": (1, 0, 0, False)}


def test_a_run_or_its_artifacts_may_vanish_during_the_sweep(github, sweep, history):
    for _ in range(2):
        github.job(github.run(), log("PASSED"))
    github.interruptions = {"runs/1/artifacts": [(404, {}, {})], "runs/2/attempts/1/jobs": [(404, {}, {})]}
    assert "1 expired log" in sweep()
    assert history.counts() == {"test_b": (1, 0, 0, False)}


def test_a_later_rerun_adds_only_the_new_attempt(github, sweep, history):
    github.job(run := github.run(), log("FAILED"))
    github.artifact(run, "junit", {"j.xml": junit("<failure/>")})
    sweep()
    github.artifacts.clear()  # as a rerun of all jobs does
    github.job(run, log("PASSED"), attempt=2)
    run["status"] = "in_progress"
    assert "1 unfinished run" in sweep()
    assert history.counts() == {"test_b": (1, 1, 0, False)}
    run["status"] = "completed"
    sweep()
    assert history.counts() == {"test_b": (2, 1, 0, True)}


def test_a_stopped_sweep_resumes(github, sweep, history):
    for _ in range(3):
        github.job(run := github.run(), log("PASSED"), "one")
        github.job(run, log("PASSED"), "two")
    github.interruptions["jobs/4/logs"] = [(401, {"message": "Bad credentials"}, {})]
    assert "the same command goes on" in sweep(status=4)
    assert history.counts() == {"test_b": (3, 0, 0, False)}
    sweep()
    assert history.counts() == {"test_b": (6, 0, 0, False)}
    assert len(github.download_headers) == 6


def test_pull_requests_that_a_run_does_not_list_are_looked_up(github, sweep, history):
    github.pulls = [{"number": n, "head": "guest:fix", "created_at": when(at)} for n, at in ((9, 500), (8, -500))]
    for branch in ("fix", "gone"):
        fork = {"full_name": "guest/shop"}
        github.job(github.run(event="pull_request", head_branch=branch, head_repository=fork), log("PASSED"))
    sweep()
    assert by(history, "pull_request") == {"8": (1, 0), "guest:gone": (1, 0)}


@pytest.mark.parametrize("workflow", ["5", "ci.yml", ".github/workflows/ci.yml", "unit tests"])
def test_the_latest_runs_of_one_workflow(github, sweep, history, workflow):
    for verdict, file in (("FAILED", "ci.yml"), ("PASSED", "ci.yml"), ("FAILED", "docs.yml")):
        github.job(github.run(path=f".github/workflows/{file}"), log(verdict))
    sweep("--workflow", workflow, "--runs=1", repository="octo/renamed")
    assert history.counts() == {"test_b": (1, 0, 0, False)}


def test_mistakes_are_named(github, sweep):
    assert "OWNER/REPO" in sweep(repository="octo/..", status=4)
    assert "404 Not Found; check the name" in sweep(repository="octo/other", status=4)
    assert "401 Bad credentials" in sweep(token="a-wrong-token", status=4)
    assert "the nearest is Unit tests" in sweep("--workflow=units", status=4)
    github.interruptions["runs"] = [(200, b"<html>a proxy's page</html>", {})]
    assert "not an answer of GitHub's API" in sweep(status=4)


@pytest.fixture
def client(github):
    """The client, and the waits that it asks for."""
    waits = []
    return Api(f"{github.url}/repos/octo/shop/actions", TOKEN, print, waits.append), waits


SPENT = {"x-ratelimit-remaining": 0, "x-ratelimit-reset": 1_750_000_030, "Date": "Sun, 15 Jun 2025 15:06:40 GMT"}


@pytest.mark.parametrize(
    "answers, expected",
    [
        ([(429, {}, {"Retry-After": 7, **SPENT})], [7]),
        ([(403, {}, SPENT)], [31]),
        ([(403, {"message": "You have exceeded a secondary rate limit"}, {})] * 3, [60, 120, 240]),
        ([(502, b"", {}), (200, b"{", {"Content-Length": 99})], [0.5, 1]),
    ],
)
def test_limits_and_faults_are_waited_out(github, client, answers, expected):
    api, waits = client
    github.interruptions["runs"] = list(answers)
    assert (list(api.items("runs", "workflow_runs", dict)), waits) == ([], expected)


@pytest.mark.parametrize("answer, tries", [((403, {"message": "no"}, {}), 1), ((429, {}, {}), 7), ((500, {}, {}), 4)])
def test_waiting_has_an_end(github, client, answer, tries):
    github.interruptions["runs"] = [answer] * 20
    with pytest.raises(ApiError, match=str(answer[0])):
        next(client[0].items("runs", "workflow_runs", dict))
    assert len(github.requests) == tries


def test_a_next_page_on_another_host_gets_no_token(github, client):
    github.blobs["more"] = b"[2]"
    github.interruptions["runs"] = [(200, [1], {"Link": f'<{github.downloads}/more>; rel="next"'})]
    assert list(client[0].items("runs", None, int)) == [1, 2]
    assert TOKEN not in github.download_headers[0]
