"""Coverage over all shares. Each sends its data, and the reports and the threshold wait for the whole."""

import argparse
import os
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from proctor._engine.engine import Engine
from proctor._model.job import Job
from proctor._model.settings import Settings
from proctor._model.summary import Incident
from proctor._model.verdicts import GREEN, NOTHING_COLLECTED
from proctor._report.terminal.console import Terminal

_DATA = "coverage"  # in a host's scratch folder
_WITH_VALUE = ("--cov-report", "--cov-config", "--cov-fail-under", "--cov-precision")


# On a host.


def measuring_into(folder: Path, job: Job, with_pytest_cov: bool) -> Job:
    data_file = str(folder / _DATA)
    if job.coverage:
        job = replace(job, coverage=job.coverage | {"data_file": data_file})
    if with_pytest_cov:
        end = job.args.index("--") if "--" in job.args else len(job.args)
        args = [*job.args[:end], "--cov-fail-under=0", *job.args[end:]]
        job = replace(
            job, args=args, settings=replace(job.settings, env=job.settings.env | {"COVERAGE_FILE": data_file})
        )
    return job


def data_files(folder: Path, to_client: Callable[[str], str]) -> tuple[bytes, ...]:
    files = []
    for path in folder.glob(f"{_DATA}*"):
        from coverage import CoverageData, CoverageException

        measured, moved = CoverageData(str(path)), CoverageData(no_disk=True)
        try:
            measured.read()
            moved.update(measured, map_path=to_client)
        except CoverageException:  # its process was killed while it wrote
            continue
        files.append(moved.dumps())
    return tuple(files)


# On the client.


class Combined:
    def __init__(self, job: Job, words: Sequence[str]) -> None:
        """`words` are pytest's arguments, with its `addopts`."""
        self._job = job
        self._options = _pytest_cov_options(words)
        self.uses_pytest_cov = bool(self._options.cov) and not self._options.no_cov
        self._data: Any = None

    def add(self, dumped: bytes) -> None:
        from coverage import CoverageData

        part = CoverageData(no_disk=True)
        part.loads(dumped)
        if self._data is None:
            self._data = self._open()
        self._data.update(part)

    def _open(self) -> Any:
        from coverage import Coverage, CoverageData

        if not self.uses_pytest_cov:  # under `coverage run`, which takes in the files that are named so
            return CoverageData(self._job.coverage["data_file"], suffix=True)
        configured = Coverage(config_file=self._options.cov_config or True).get_option("run:data_file")
        data = CoverageData(self._job.settings.env.get("COVERAGE_FILE", str(configured)))
        if self._options.cov_append:
            data.read()
        else:
            data.erase()
        return data

    def report(self, engine: Engine, terminal: Terminal) -> Incident | None:
        """pytest-cov reports and judges, in a session that has the data and no test."""
        if self._data is None or not self.uses_pytest_cov:
            return None
        with tempfile.TemporaryDirectory(prefix="proctor-") as empty, terminal.section(None):
            args = [empty, "-c", os.devnull, "--noconftest", "-qq", "-pno:cacheprovider", "-ppytest_cov"]
            args.append("-Wignore::coverage.exceptions.CoverageWarning")  # that this session has measured nothing
            env = {"PYTEST_ADDOPTS": "", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
            settings = Settings(env=self._job.settings.env | env, min_ran=0)
            run = engine.open_run(console=terminal, keep=False)
            step = run.execute(Job("pytest", [*args, *self._report_words()], settings, output="tee"))
            summary = run.finish()
        if step.runner_status in (GREEN, NOTHING_COLLECTED) and summary.exit_code in (GREEN, NOTHING_COLLECTED):
            return None
        return Incident(kind="error", phase="shutdown", detail=summary.reason, fatal=True)

    def _report_words(self) -> list[str]:
        options = self._options
        words = ["--cov-append", *("--cov" if source is None else f"--cov={source}" for source in options.cov)]
        words += (f"{name}={value}" for name in _WITH_VALUE for value in options.given.get(name, ()))
        return words + ["--cov-branch"] * self._data.has_arcs()


def _pytest_cov_options(words: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--cov", action="append", nargs="?", default=[])
    parser.add_argument("--cov-reset", action="store_const", const=[], dest="cov")
    for name in ("--no-cov", "--cov-append"):
        parser.add_argument(name, action="store_true")
    for name in _WITH_VALUE:
        parser.add_argument(name, action="append", nargs="?", default=[], dest=name)
    options = parser.parse_known_args(words)[0]
    options.given = {name: getattr(options, name) for name in _WITH_VALUE}
    options.cov_config = options.given["--cov-config"][-1] if options.given["--cov-config"] else None
    return options
