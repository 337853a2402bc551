"""A full disk, a closed pipe or a torn record ends in a clear message or a correct run."""

import json
import subprocess

import pytest

MIXED = {"test_a.py": "import os\ndef test_ok(): pass\ndef test_dies(): os.abort()\ndef test_last(): pass"}


def test_where_the_state_directory_cannot_be_made_a_temporary_one_serves(project, tmp_path):
    result = project.write(MIXED | {".proctor": "a file in the way"}).run(env={"TMPDIR": str(tmp_path)}).expect(1)
    assert list(result.verdicts.values()) == ["passed", "crashed", "passed"]
    (directory,) = tmp_path.glob("proctor-*-2*")
    assert str(directory) in result.output and "test_dies" in project.proctor("report", directory).expect(0).output


@pytest.mark.needs("rlimits")
@pytest.mark.parametrize("mode", ["", "-n 2"])
def test_a_disk_that_fills_up_changes_no_verdict(project, mode):
    project.write({"test_a.py": "import pytest\n@pytest.mark.parametrize('n', range(300))\ndef test_n(n): assert n"})
    command = f"(ulimit -f 16; proctor run -q -p no:cacheprovider {mode}; echo status $?) 2>&1 | cat"
    output = project.command("sh", "-c", command, env={"PYTHONDONTWRITEBYTECODE": "1"}).output  # it would be torn
    assert "1 failed, 299 passed" in output and "status 1" in output and "Traceback" not in output
    assert "journal stops short" in output
    project.proctor("report", "--json", "later.json").expect(0)
    assert json.loads(project.read("later.json"))["exit_code"] not in (0, 5)


@pytest.mark.needs("linux tools")
@pytest.mark.parametrize("mode", [[], ["-n", "2"]])
@pytest.mark.parametrize("stream", ["closed", "full"])
def test_output_that_cannot_be_written_ends_the_run_red(project, mode, stream):
    project.write({"test_a.py": "def test_a(): pass"})
    with open("/dev/full", "wb") as full:
        during = (lambda process: process.stdout.close()) if stream == "closed" else None
        result = project.run(*mode, stdout=subprocess.PIPE if during else full, during=during)
    assert result.status in (2, 3) and "Traceback" not in result.output and not result.incidents("crash")


def test_two_runs_share_a_directory(project):
    project.write({"test_a.py": """
        import os, time
        def test_meets_the_other():
            os.makedirs(f"room/{os.getpid()}")
            end = time.monotonic() + 100
            while len(os.listdir("room")) < 2: assert time.monotonic() < end
            assert os.environ["GOOD"]
    """})  # fmt: skip
    both = [project.start("proctor", "run", env={"GOOD": good}) for good in ("yes", "")]
    assert [project.finish(each).status for each in both] == [0, 1]
    assert len(list(project.path.glob(".proctor/runs/*/summary.json"))) == 2


def test_the_journal_alone_gives_the_summary_and_cut_anywhere_is_not_green(project):
    from proctor._model.errors import UsageError
    from proctor._store import runs as store

    project.write({"test_a.py": "def test_a(): pass\ndef test_b(): pass"}).run().expect(0)
    (directory,) = project.path.glob(".proctor/runs/*")
    written = store.load_run(str(directory))
    (directory / "summary.json").unlink()
    assert store.load_run(str(directory)) == written
    whole = (directory / "journal.jsonl").read_bytes()
    for size in range(0, len(whole) - 1, 37):
        (directory / "journal.jsonl").write_bytes(whole[:size])
        try:
            assert store.load_run(str(directory)).exit_code == 2
        except UsageError:
            assert size < whole.index(b"\n")


@pytest.mark.needs("sh")
def test_old_runs_are_pruned_and_git_ignores_them(project):
    for number in range(30):
        project.write({f".proctor/runs/2000-{number:02}/journal.jsonl": ""})
    project.run("true", command="exec").expect(0)
    assert len(list(project.path.glob(".proctor/runs/*"))) == 20
    assert project.read(".proctor/.gitignore") == "*\n"


def test_secrets_stay_out_of_the_record(project):
    project.write(
        {"test_a.py": "import os\ndef test_a(): assert os.environ['API_TOKEN'] + os.environ['DB_PASSWORD'] == ''"}
    )
    result = project.run("--env", "DB_PASSWORD=quince77", env={"API_TOKEN": "hunter22"}).expect(1)
    record = json.dumps(result.summary) + next(project.path.glob(".proctor/runs/*/journal.jsonl")).read_text()
    assert "API_TOKEN" in record and "hunter22" not in record and "quince77" not in record
