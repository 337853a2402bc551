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


def test_what_a_child_process_may_have_written_is_put_back_and_kept_aside(project, files):
    before = contents(project)
    project.write({"notes.md": "by someone", "core": "by someone"})
    files.put_back({"used": ["child"]})
    assert contents(project) == before
    assert [path.read_text() for path in project.path.glob(".proctor/set-aside/*/*")] == ["by someone"] * 2
    assert "core, notes.md" in next(files.remarks())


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
