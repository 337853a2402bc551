"""`proctor history add`: folders, archives, bad files, and the safety of the database."""

import contextlib
import io
import os
import sqlite3
import struct
import zipfile
from pathlib import Path

import pytest
from support import wait_for


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def test_the_same_content_in_the_same_context_counts_once(history):
    name = history.junit(test_b="pass")
    history.project.write({"copy.xml": history.project.read(name)})
    history.add(name, "copy.xml", "--label=a=1", "--label=b=2")
    assert "1 already in the history" in history.add(name, "--label=b=2", "--label=a=1", "--attempt=1")
    for other in ("--attempt=2", "--commit=abc", "--label=c=3"):
        history.add(name, "--label=a=1", "--label=b=2", other)
    assert history.counts() == {"test_b": (4, 0, 0, False)}


@pytest.mark.needs("sh")
def test_folders_archives_and_pipes(history):
    one, two, three, _ = (history.junit(name, test_b="pass") for name in ("1.xml", "2.xml", "3.xml", "in/deep/4.xml"))
    inner = zipped({"2.xml": history.project.read(two)})
    files = {
        "../../1.xml": history.project.read(one),
        "inner.zip": inner,
        "__MACOSX/._1.xml": b"\0",
        "a.png": b"\0\1\0",
    }
    (history.path / "in/results.zip").write_bytes(zipped(files))
    history.project.write({"in/README.md": "notes"})
    assert "in/README.md" in history.add("in")
    history.project.command("sh", "-c", f"cat {three} | proctor history add -").expect(0)
    assert history.counts() == {"test_b": (4, 0, 0, False)}
    assert not (history.path.parent / "1.xml").exists()


def test_githubs_archive_of_logs_has_each_job_twice(history):
    log = "=== test session starts ===\na.py::test_b PASSED\n=== 1 passed in 0.1s ===\n"
    (history.path / "logs.zip").write_bytes(zipped({"0_tests.txt": f"set up\n{log}", "tests/3_Run pytest.txt": log}))
    history.add("logs.zip")
    assert history.counts() == {"test_b": (1, 0, 0, False)}


@pytest.mark.needs("posix files")
def test_bad_files_are_named_and_add_nothing_and_the_rest_are_added(history):
    long = "".join(f'<testcase name="lost{n}"><failure message="m"/></testcase>' for n in range(40_000))
    archive = zipped({"a.xml": history.project.read(history.junit(lost="pass"))})
    bad = {
        "torn.xml": f"<testsuite>{long}<test".encode(),
        "torn.json": b'{"schema": "proctor.run/1", "exit_code": 0, "tests": [',
        "newer.json": b'{"schema": "proctor.run/2"}',
        "other.json": b'{"name": "app"}',
        "notes.txt": b"hello",
        "empty.xml": b"",
        "image.png": b"\x89PNG\r\n\x1a\n\0\0\0\r",
        "torn.zip": archive[:-10],
        "damaged.zip": archive[:45] + bytes(8) + archive[53:],
        "useless.zip": zipped({"a.txt": "hello"}),
        "mixed.zip": zipped(
            {"torn.xml": "<testsuite>", "good.xml": history.project.read(history.junit(test_b="pass"))}
        ),
    }
    for name, data in bad.items():
        (history.path / name).write_bytes(data)
    output = history.add(
        history.junit(test_b="pass"), *bad, "missing", "/dev/null", history.junit(test_b="pass"), status=4
    )
    errors = [line.split(":")[2].strip() for line in output.splitlines() if line.startswith("proctor: error:")]
    assert errors == [*bad, "missing", "/dev/null"]
    assert history.counts() == {"test_b": (3, 0, 0, False)}


def test_what_is_too_large_is_refused_unread(history):
    with open(history.path / "huge.xml", "wb") as file:
        file.truncate(50 << 30)
    bomb = bytearray(zipped({"a.xml": "<testsuite/>"}))
    struct.pack_into("<I", bomb, bomb.index(b"PK\x01\x02") + 24, 2 << 30)  # its stated size
    (history.path / "bomb.zip").write_bytes(bomb)
    (history.path / "deep.zip").write_bytes(zipped({"a.zip": zipped({"b.zip": zipped({"c.zip": zipped({})})})}))
    output = history.add("huge.xml", "bomb.zip", "deep.zip", status=4)
    assert output.count("limit of 1,000 MB") == 2
    assert "nested" in output


@pytest.mark.parametrize("option", ["--label=os", "--label==x", "--attempt=0", "--label=a=1 --label=a=2"])
def test_bad_options(history, option):
    assert option[:7] in history.add(history.junit(test_b="pass"), *option.split(), status=4)
    assert not history.database.exists()


def test_several_processes_adding_at_once(history):
    names = [history.junit(test_b="pass") for _ in range(12)]
    processes = [history.project.start("proctor", "history", "add", *names[n : n + 6]) for n in range(0, 12, 3)]
    for process in processes:
        history.project.finish(process).expect(0)
    assert history.counts() == {"test_b": (12, 0, 0, False)}


@pytest.mark.needs("posix files")
def test_a_process_killed_while_adding_leaves_the_history_as_it_was(history):
    history.add(history.junit(test_b="pass"))
    size = history.database.stat().st_size
    large = history.junit(test_b="fail", **{f"other_{n}_{'x' * 300}": "pass" for n in range(30_000)})
    os.mkfifo(history.path / "never")
    process = history.project.start("proctor", "history", "add", large, "never")
    try:
        wait_for(lambda: history.database.stat().st_size > size)  # uncommitted pages are in the file itself
    finally:
        process.kill()
        process.wait()
    assert history.counts() == {"test_b": (1, 0, 0, False)}
    history.add(large)
    assert history.tests("test_b")["test_b"]["runs"] == 2


@pytest.mark.needs("sh")
@pytest.mark.parametrize("damage, reason", [("newer", "upgrade proctor"), ("junk", "move it"), ("other", "move it")])
def test_a_database_that_cannot_be_read_is_refused_untouched(history, damage, reason):
    name = history.junit(test_b="pass")
    history.add(name)
    if damage == "junk":
        history.database.write_bytes(b"junk" * 1000)
    else:
        with contextlib.closing(sqlite3.connect(history.database)) as db:
            db.execute("PRAGMA user_version = 2" if damage == "newer" else "PRAGMA application_id = 5")
    before = history.database.read_bytes()
    for command in (["add", history.junit(test_b="fail")], ["show"]):
        assert reason in history.project.proctor("history", *command).expect(4).output
    history.project.proctor("exec", "--", "false").expect(1)
    assert history.database.read_bytes() == before


def test_the_first_version_of_the_database_still_opens(history):
    history.database.parent.mkdir()
    with contextlib.closing(sqlite3.connect(history.database)) as db:
        db.executescript(Path(__file__).with_name("version-1.sql").read_text())
    history.add(history.junit(test_b="fail", test_d="pass"))
    assert history.counts() == {"test_b": (2, 1, 0, True), "test_c": (1, 0, 1, False), "test_d": (1, 0, 0, False)}
    assert history.tests()["test_b"]["by"] == {"os": {"linux": {"runs": 1, "failures": 0}}}
