"""Putting the project's files back between experiments, without harm to what the user does meanwhile."""

import os
import sys

import pytest

from proctor._diagnose.running.project_files import ProjectFiles


@pytest.fixture
def files(project, monkeypatch):
    project.write({"data/a.txt": "a", "data/b.txt": "b", "code.py": "", "notes.md": "old"})
    monkeypatch.chdir(project.path)
    return ProjectFiles(str(project.path), str(project.path.parent / "backup"))


def contents(project):
    found = (path for path in project.path.rglob("*") if path.is_file() and ".proctor" not in path.parts)
    return {path.relative_to(project.path).as_posix(): path.read_text() for path in found}


def test_what_the_tests_did_is_undone_and_what_the_user_did_stays(project, files):
    before = contents(project)
    os.rename("data", "moved")
    project.write({"out/deep/new": "", "notes.md": "edited", "code.py": "edited", "new.py": "typed"})
    files.put_back({"wrote": ["out", "out/deep", "out/deep/new"], "moved": ["data", "moved"]})
    assert contents(project) == before | {"notes.md": "edited", "code.py": "edited", "new.py": "typed"}
    assert not os.path.exists("out")
    assert not list(files.remarks())

    project.write({"notes.md": "spoilt"})
    files.put_back({"wrote": ["notes.md"]})
    assert project.read("notes.md") == "edited"


def test_of_unseen_changes_those_that_do_not_recur_go_back_to_the_user(project, files):
    before = contents(project)
    users = {"notes.md": "edited", "docs/new.md": "typed"}
    os.remove("data/b.txt")
    doubts = []
    for changes in (users | {"out": "1", "data/core.1": ""}, {"out": "2", "data/core.2": ""}):
        project.write(changes)
        files.put_back({"used": ["child"]})
        assert contents(project) == before
        doubts.append(files.take_doubts())
    files.settle(*doubts)
    del before["data/b.txt"]
    assert contents(project) == before | users

    project.write({"out": "3", "data/core.3": "", "notes.md": "edited again"})
    files.put_back({"used": ["child"]})
    assert contents(project) == before | users | {"notes.md": "edited again"}
    assert not files.take_doubts()
    assert "data/core.1, data/core.2, data/core.3, out." in next(files.remarks())
    assert next(project.path.glob(".proctor/set-aside/*/out")).read_text() == "3"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells that a file is open")
def test_a_log_that_is_still_being_written_is_left_alone(project, files):
    with open("why.log", "w") as log:
        print("trying it alone", file=log, flush=True)
        files.put_back({"used": ["child"]})
    assert project.read("why.log") == "trying it alone\n"


@pytest.mark.parametrize("hidden", [["data/a.txt"], ["data"], ["data", "data/a.txt"], ["missing"]])
def test_hidden_files_come_back_whatever_happens(project, files, hidden):
    before = contents(project)
    with pytest.raises(KeyboardInterrupt), files.hiding(hidden, {"wrote": ["data", "data/a.txt"]}):
        assert not any(map(os.path.exists, hidden))
        project.write({"data/a.txt": "the test's"})
        raise KeyboardInterrupt
    assert contents(project) == before
    assert not list(project.path.glob(".proctor/hidden-*"))


@pytest.mark.needs("git")
def test_only_what_is_neither_tracked_nor_source_may_be_hidden(project):
    project.write({"data/kept": "", "data/left": "", "out/left": "", "package/code.py": ""})
    for args in (["init"], ["add", "data/kept"]):
        project.command("git", *args).expect(0)
    files = ProjectFiles(str(project.path), str(project.path.parent / "backup"))
    paths = [os.path.normpath(each) for each in ("data/left", "out", "data", "data/kept", "package", ".git/HEAD")]
    assert files.possible_leftovers(paths) == paths[:2]
