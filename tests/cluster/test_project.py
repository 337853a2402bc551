"""What travels to the hosts, and how the scheduler is named."""

import json
import os
import subprocess
import tarfile

import pytest

from proctor._cluster import project as packing
from proctor._cluster.connection import scheduler_address
from proctor._cluster.copy import Copy
from proctor._config.addopts import with_addopts
from proctor._model.errors import UsageError


def git(folder, *args):
    subprocess.run(["git", "-c", "user.name=a", "-c", "user.email=a@b.c", *args], cwd=folder, check=True)


def sent(tmp_path):
    (tmp_path / "archive").write_bytes(packing.Project().archive)
    with tarfile.open(tmp_path / "archive") as tar:
        return {entry.name: entry for entry in tar}


@pytest.fixture(autouse=True)
def inside(project, monkeypatch):
    monkeypatch.chdir(project.path)


@pytest.mark.needs("posix files")
@pytest.mark.parametrize("repository", ["none", "own", "one above that ignores it"])
def test_all_files_travel_but_those_that_git_ignores(project, tmp_path, repository):
    project.write({".gitignore": ".env\nbuild/\n", ".env": "", "build/a": "", "__pycache__/a.pyc": "", "ü x/a": ""})
    project.write({"run.sh": "#!/bin/sh", "inner/.gitignore": "secret", "inner/secret": "", "inner/a": ""})
    (project.path / "link").symlink_to(project.path / "ü x")
    git(project.path / "inner", "init", "-q")
    if repository == "own":
        git(project.path, "init", "-q")
    elif repository != "none":
        git(tmp_path, "init", "-q")
        (tmp_path / ".gitignore").write_text("project\n")
    files = sent(tmp_path)
    assert set(files) == {".gitignore", "ü x/a", "run.sh", "link", "inner/.gitignore", "inner/a"}
    assert files["link"].linkname == "ü x"
    assert files["run.sh"].mode == 0o755


def test_a_tracked_file_travels_unless_it_is_deleted(project, tmp_path):
    project.write({"kept.log": "", "deleted": "", "private": ""})
    git(project.path, "init", "-q")
    git(project.path, "add", "kept.log", "deleted")
    (project.path / "deleted").unlink()
    project.write({".git/info/exclude": "private\n*.log\n"})
    assert set(sent(tmp_path)) == {"kept.log"}


def test_the_key_follows_the_content_and_not_the_time(project):
    project.write({"a": "1"})
    before = packing.Project().key
    os.utime(project.path / "a", (1, 1))
    assert packing.Project().key == before
    project.write({"a": "2"})
    assert packing.Project().key != before


def test_a_project_past_the_limit_is_refused_unread(project):
    with project.write({"data/a": ""}).path.joinpath("data/a").open("wb") as file:
        file.truncate(packing.LARGEST_PROJECT + 1)
    with pytest.raises(UsageError, match=r"the largest parts are data \(1"):
        packing.Project()


def test_a_home_directory_is_no_project(project, monkeypatch):
    monkeypatch.setenv("HOME", str(project.path))
    with pytest.raises(UsageError, match="would send all of"):
        packing.Project()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_scheduler_file_however_it_was_saved(tmp_path, encoding):
    (tmp_path / "s.json").write_text(json.dumps({"address": "tcp://a:1"}, indent=2), encoding, newline="\r\n")
    assert scheduler_address(str(tmp_path / "s.json")) == "tcp://a:1"


@pytest.mark.parametrize("text", ["", "{", "[]", "{}", '{"address": null}'])
def test_a_file_that_is_no_scheduler_file(tmp_path, text):
    (tmp_path / "s.json").write_text(text)
    with pytest.raises(UsageError, match="not a Dask scheduler file"):
        scheduler_address(str(tmp_path / "s.json"))


@pytest.mark.parametrize(
    "args, addopts",
    [([], "--top"), (["inner/test_a.py::test"], "--inner"), (["-c", "ci.toml"], "--ci"), (["-o", "addopts=-q"], "-q")],
)
def test_the_addopts_that_pytest_will_use_are_known_beforehand(project, args, addopts):
    project.write({"tox.ini": "[pytest]\naddopts = --top", "ci.toml": "[tool.pytest.ini_options]\naddopts = '--ci'"})
    project.write({"inner/pytest.ini": "[pytest]\naddopts = --inner", "inner/test_a.py": ""})
    assert with_addopts(args, {"PYTEST_ADDOPTS": "-x"}) == [addopts, "-x", *args]


def test_paths_into_the_project_lead_into_the_copy(project, tmp_path, monkeypatch):
    project.write({"tests/test_a.py": ""})
    monkeypatch.chdir(project.path / "tests")
    packed, root = packing.Project(), project.path
    (tmp_path / "archive").write_bytes(packed.archive)
    monkeypatch.setenv("PWD", "")  # so that it is put back
    monkeypatch.chdir(tmp_path)
    copy = Copy(str(tmp_path / "archive"), packed.setup)
    assert os.listdir() == ["test_a.py"]
    assert copy.inward(f"--rootdir={root} '{root}/a'") == f"--rootdir={copy.root} '{copy.root}/a'"
    assert copy.inward(f"/data{root} {root}-two") == f"/data{root} {root}-two"
