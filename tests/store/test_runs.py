import json
import os

import pytest

from proctor._model.errors import UsageError
from proctor._store import runs


@pytest.mark.needs("sh")
def test_an_open_state_directory_is_made_private_and_ignored_again(project):
    project.write({".proctor/.gitignore": ""})
    (project.path / ".proctor").chmod(0o755)
    project.proctor("exec", "true").expect(0)
    assert (project.path / ".proctor").stat().st_mode & 0o777 == 0o700
    assert project.read(".proctor/.gitignore") == "*\n"


@pytest.mark.needs("sh")
def test_a_run_that_had_to_be_recorded_elsewhere_is_still_the_latest(project, tmp_path_factory):
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    env = {"TMPDIR": str(elsewhere)}
    project.proctor("exec", "true", env=env).expect(0)
    kept = project.path / ".proctor/runs"
    kept.rename(kept.with_name("aside"))
    kept.touch()  # nothing can be made in it, not even by root
    project.proctor("exec", "false", env=env).expect(1)
    kept.unlink()
    kept.with_name("aside").rename(kept)
    project.proctor("report", "--json", "latest.json", env=env).expect(0)
    assert json.loads(project.read("latest.json"))["exit_code"] == 1
    [folder] = elsewhere.glob("proctor-*/journal.jsonl")
    assert folder.parent.stat().st_mode & 0o777 == 0o700


@pytest.mark.needs("sh")
def test_another_users_run_is_not_taken_for_the_latest(project, monkeypatch):
    project.proctor("exec", "true").expect(0)
    monkeypatch.chdir(project.path)
    monkeypatch.setattr(runs, "_is_mine", lambda path: False)
    monkeypatch.setattr(os, "access", lambda path, mode: False)
    with pytest.raises(UsageError, match="another user's"):
        runs.load_run(None)


def test_a_huge_summary_is_refused_unread(tmp_path):
    with open(tmp_path / "big.json", "wb") as file:
        file.truncate(runs.LARGEST_SUMMARY + 1)
    with pytest.raises(UsageError, match="the limit is 1G"):
        runs.load_summary(tmp_path / "big.json")


@pytest.mark.needs("rlimits")
def test_too_few_descriptors_are_refused_in_one_line(project):
    project.write({"out.json": "stale"})
    result = project.command("sh", "-c", "ulimit -n 16; exec proctor run --json out.json").expect(4)
    [line] = result.output.splitlines()
    assert "ulimit -n" in line
    assert json.loads(project.read("out.json"))["exit_code"] == 4
