"""What release 0.1 stored still opens whole. The files were written by it, with only paths and the host changed."""

import contextlib
import json
import shutil
import sqlite3
from pathlib import Path

import msgspec
import pytest

from proctor._config.file import load_settings_file
from proctor._config.resolve import resolve
from proctor._store import durations
from proctor._store.runs import load_run, recorded_runs

WRITTEN = Path(__file__).with_name("written-by-0.1")


@pytest.fixture(autouse=True)
def old_project(project, monkeypatch):
    shutil.copytree(WRITTEN / "state", project.path / ".proctor")
    shutil.copy(WRITTEN / "settings.toml", project.path / "proctor.toml")
    with contextlib.closing(sqlite3.connect(project.path / ".proctor/history.sqlite")) as database:
        database.executescript((WRITTEN / "history.sql").read_text(encoding="utf-8"))
    monkeypatch.chdir(project.path)


def test_a_summary_loses_nothing(project):
    [run] = recorded_runs()
    assert "proctor: red: 1 failed, 4 passed" in project.proctor("report", "--html", "page.html").expect(0).output
    assert json.loads(msgspec.json.encode(load_run(None))) == json.loads((run / "summary.json").read_bytes())


def test_a_journal_gives_the_same_summary():
    [run] = recorded_runs()
    summary = load_run(run.name)
    (run / "summary.json").unlink()
    reason = "test_a.py::test_fails failed: assert 1 == 2"
    assert load_run(run.name) == msgspec.structs.replace(summary, reason=reason)


def test_durations():
    assert durations.load() == {"test_a.py::test_slow": 0.3, "test_a.py": 0.31}


def test_settings():
    file = load_settings_file()
    settings = resolve(file=file)
    assert (settings.timeout, settings.shutdown_timeout, settings.leaks) == (120, 30, "kill")
    assert [step.name for step in file.plans["ci"].steps] == ["build", "unit"]


def test_history(project):
    project.proctor("history", "show", "--json", "history.json").expect(0)
    tests = {test["id"]: test for test in json.loads(project.read("history.json"))["tests"]}
    assert len(tests) == 6
    assert tests["test_a.py::test_dies_once"]["flaky"]
    assert tests["test_a.py::test_fails"]["failures"] == 1
