"""Runs the real `proctor` command on small projects that the tests write."""

import json
import os
import shutil
import signal
import subprocess
import sys
import textwrap
import time
import uuid
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import psutil
import pytest

SCRIPTS = Path(sys.executable).parent
REPOSITORY = Path(__file__).resolve().parent.parent
PATIENCE = 120  # seconds; generous, because it is only ever used up by a test that is failing


def thorough(*values, **options):
    """Parameters that are left out unless pytest gets `-m ''`."""
    return pytest.param(*values, marks=pytest.mark.thorough, **options)


_SERIAL, _POOL, _ISOLATED = pytest.param([], id="serial"), ["-n", "2"], ["--isolate", "module"]
MODES = pytest.mark.parametrize(
    "mode", [_SERIAL, pytest.param(_POOL, id="pool"), pytest.param(_ISOLATED, id="isolated")]
)
# Isolated processes are workers too, so they stand for the pool where the fault lies within one process.
MAIN_MODES = pytest.mark.parametrize(
    "mode", [_SERIAL, thorough(_POOL, id="pool"), pytest.param(_ISOLATED, id="isolated")]
)


@dataclass
class Result:
    status: int
    output: str  # stdout and stderr together
    summary: dict | None = None
    junit: ElementTree.Element | None = None

    @property
    def verdicts(self):
        return {test["id"]: test["verdict"] for test in self.summary["tests"]}

    def incidents(self, kind=None):
        return [each for each in self.summary["incidents"] if kind in (None, each["kind"])]

    def expect(self, status):
        assert self.status == status, f"status {self.status}, not {status}:\n{self.output[-6000:]}"
        return self


class Project:
    def __init__(self, path):
        self.path = path
        self.scripts = SCRIPTS
        self.unused_plugins = ["anyio", "hypothesispytest", "pytest_cov"]  # they would double each session's start-up
        self._tag = uuid.uuid4().hex
        (path / ".git").mkdir(parents=True)  # so that no folder above it is taken for the project

    def write(self, files):
        """Write {relative path: text}, dedented. A file that starts with #! is made executable."""
        for name, text in files.items():
            file = self.path / name
            file.parent.mkdir(parents=True, exist_ok=True)
            text = textwrap.dedent(text).lstrip("\n")
            file.write_text(text, encoding="utf-8", newline="")
            if text.startswith("#!"):
                file.chmod(0o755)
        return self

    def read(self, name):
        return (self.path / name).read_text(encoding="utf-8")

    def environment(self, extra=None):
        foreign = ("PYTEST_", "PYTHONHASHSEED", "GITHUB_", "GH_", "PROCTOR_", "CUDA_", "COV_", "COVERAGE_")
        kept = ("PROCTOR_BACKEND",)
        env = {name: value for name, value in os.environ.items() if not name.startswith(foreign) or name in kept}
        env |= {
            "PATH": f"{self.scripts}{os.pathsep}{os.environ['PATH']}",
            "COLUMNS": "200",
            "STARTED_BY_TEST": self._tag,
        }
        env["PYTEST_ADDOPTS"] = " ".join(f"-p no:{name}" for name in self.unused_plugins)
        return env | (extra or {})

    def start(self, *argv, env=None, **options):
        """Start a command, with its output going to a file that `finish` reads."""
        program, *words = map(str, argv)
        env = self.environment(env)
        if sys.platform == "win32":
            argv = [shutil.which(program, path=env["PATH"]) or program, *words]
            options = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP} | options
            env.setdefault("PYTHONIOENCODING", "utf-8")
        else:
            argv = ["sh", "-c", 'ulimit -c 0; exec "$@"', "sh", program, *words]
            options = {"start_new_session": True, "preexec_fn": _hear_signals} | options
        with open(self.path.parent / f"output-{uuid.uuid4().hex}", "wb") as log:
            options = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log, "cwd": self.path} | options
            process = subprocess.Popen(argv, env=env, **options)
        process.log = Path(log.name)
        return process

    def finish(self, process):
        try:
            status = process.wait(PATIENCE)
        finally:
            process.kill()
            process.wait()
        return Result(status, process.log.read_text(encoding="utf-8", errors="replace"))

    def command(self, *argv, **options):
        return self.finish(self.start(*argv, **options))

    def shell(self, line, **options):
        """Run a command line as a user would paste it."""
        if sys.platform != "win32":
            return self.command("sh", "-c", line, **options)
        (script := self.path.parent / "pasted.ps1").write_text(f"{line}\nexit $LASTEXITCODE", encoding="utf-8-sig")
        if "WINEPREFIX" not in os.environ:
            return self.command("powershell", "-ExecutionPolicy", "Bypass", "-File", script, **options)
        if " '" in line or "$env:" in line:
            pytest.skip("needs PowerShell, which wine lacks")
        (script := script.with_suffix(".cmd")).write_text(line)
        return self.command("cmd", "/c", script, **options)

    def proctor(self, *args, **options):
        """Run any proctor command."""
        return self.command("proctor", *args, **options)

    def run(self, *args, command="run", during=None, **options):
        """Run a running command with both reports, and check what must hold after every run.

        `during` is called with the process once it has started.
        """
        summary, junit = self.path.parent / "summary.json", self.path.parent / "junit.xml"
        process = self.start("proctor", command, "--json", summary, "--junitxml", junit, *args, **options)
        try:
            if during:
                during(process)
        finally:
            result = self.finish(process)
        assert summary.exists(), result.output[-6000:]
        assert junit.exists(), result.output[-6000:]
        result.summary, result.junit = json.loads(summary.read_bytes()), ElementTree.parse(junit).getroot()
        red = any(result.junit.find(f".//testcase/{tag}") is not None for tag in ("failure", "error"))
        not_red = (0,) if command == "exec" else (0, 5)
        assert (result.summary["exit_code"], red) == (result.status, result.status not in not_red), result.output[
            -6000:
        ]
        assert not self.survivors()
        return result

    def survivors(self):
        """The live processes that came from this project's commands."""
        found = []
        for pid in psutil.pids():
            try:
                if psutil.Process(pid).environ().get("STARTED_BY_TEST") == self._tag:
                    found.append(pid)
            except (psutil.Error, OSError):
                continue
        return found

    def wait_for(self, name):
        wait_for((self.path / name).exists)


def _hear_signals():
    """A shell hands these down ignored to what it starts in the background."""
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGTSTP):
        signal.signal(number, signal.SIG_DFL)


def wait_for(condition):
    limit = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < limit, f"{condition} never came true"
        time.sleep(0.01)
    return value
