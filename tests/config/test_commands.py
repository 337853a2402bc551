import json
import os
import re
import subprocess

import pytest
from support import REPOSITORY

from proctor import __version__
from proctor._config.options import OPTIONS

ONE_TEST = {"test_a.py": "def test_ok(): open('ran', 'w').close()"}


def test_version(project):
    assert project.proctor("--version").expect(0).output == f"proctor {__version__}\n"


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ([], "name a command"),
        (["rnu"], "the nearest is run"),
        (["-x"], "proctor run -x"),
        (["exec"], "no command"),
        (["schema"], "summary"),
        (["doctor", "--all"], "--all"),
        (["plan"], "no settings file"),
        (["plan", "--ful"], "the nearest is --full"),
    ],
)
def test_a_usage_error_is_one_line(project, args, words):
    (line,) = project.proctor(*args).expect(4).output.splitlines()
    assert line.startswith("proctor: error: ")
    assert words in line


@pytest.mark.parametrize("command", ["run", "unittest", "exec", "plan"])
def test_help_lists_every_option(project, command):
    project.write({"proctor.toml": 'require = "gpus>=64"\nuntil-fail = true'})
    output = project.proctor(command, "--help").expect(0).output
    assert all(f"  {option.spelling} " in output for option in OPTIONS)
    assert ("--last-failed" in output) == (command == "run")
    assert not list(project.path.glob(".proctor/runs/*"))


def test_the_manual_lists_every_option():
    manual = (REPOSITORY / "docs/settings.md").read_text()
    assert [option.key for option in OPTIONS if not re.search(f"`{option.spelling}[ `]", manual)] == []


def test_a_closed_stdout_is_no_traceback(project):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as closed:
        assert project.proctor("--help", stdout=closed).output == ""


@pytest.mark.needs("linux tools")
def test_a_full_stdout_is_one_line(project):
    with open("/dev/full", "w") as full:
        (line,) = project.proctor("schema", "summary", stdout=full).expect(3).output.splitlines()
    assert "No space left" in line


@pytest.mark.needs("sh")
def test_a_plain_run_loads_no_heavy_library(project):
    project.write({"pyproject.toml": "[tool.other]"})
    code = """
import sys
from proctor._cli.main import dispatch
status = dispatch(["exec", "true"])
heavy = {"jsonschema_rs", "watchdog", "jinja2", "urllib3", "pynvml", "pytest", "tomllib"}
print(status, heavy & set(sys.modules))
"""
    assert project.command("python", "-c", code, stderr=subprocess.DEVNULL).output == "0 set()\n"


def test_doctor_reports_a_broken_settings_file_and_leaves_no_trace(project):
    project.write({"proctor.toml": "timout = 1"})
    output = project.proctor("doctor").expect(0).output
    assert re.search(r"^no +settings .*timout", output, re.M)
    assert re.search(r"^yes +pytest", output, re.M)
    assert "subreaper" in output
    assert not (project.path / ".proctor").exists()


@pytest.mark.parametrize("mistake", [["--timeout", "soon"], ["--cpus", "9999"], ["--python", "./absent"]])
def test_a_refused_run_leaves_red_reports(project, mistake):
    result = project.write(ONE_TEST).run(*mistake).expect(4)
    assert mistake[0] in result.incidents("error")[0]["detail"]
    assert not (project.path / "ran").exists()


def test_a_broken_settings_file_leaves_no_stale_report(project):
    project.write({"proctor.toml": 'json = "out.json"\ntimout = 1', "out.json": '{"exit_code": 0}'})
    project.proctor("run").expect(4)
    assert json.loads(project.read("out.json"))["exit_code"] == 4


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["--json", "."], "is a directory"),
        (["--json", "test_a.py/out.json"], "not a directory"),
        (["--json", "out", "--junitxml", "./out"], "the same file"),
    ],
)
def test_a_report_that_plainly_cannot_be_written_is_refused_first(project, args, words):
    assert words in project.write(ONE_TEST).proctor("run", *args).expect(4).output
    assert not (project.path / "ran").exists()


@pytest.mark.needs("sh")
def test_a_report_that_cannot_be_written_in_the_end_is_not_green(project):
    result = project.proctor("exec", "--json", "a.json", "--junitxml", "out/j.xml", "touch", "out").expect(3)
    assert "out/j.xml" in result.output
    assert json.loads(project.read("a.json"))["exit_code"] == 3


def test_reports_are_gone_while_the_run_goes(project):
    project.write({"out.json": "stale"})
    project.proctor("exec", "--json", "out.json", "test", "!", "-e", "out.json").expect(0)


@pytest.mark.needs("affinity")
def test_a_summary_can_be_read_and_replaced_by_one_run(project):
    project.write(ONE_TEST).proctor("run", "--json", "last.json").expect(0)
    project.proctor("run", "--shard", "1/1", "--shard-by", "last.json", "--json", "last.json").expect(0)
    before = project.read("last.json")
    project.proctor("run", "--like", "last.json", "--json", "last.json", "--cpus", "9999").expect(4)
    assert project.read("last.json") == before


@pytest.mark.needs("sh")
@pytest.mark.parametrize(("rounds", "output"), [("1", "out\n"), ("2", "out\nout\n")])
def test_exec_keeps_stdout_for_the_command(project, rounds, output):
    assert project.proctor("exec", "--repeat", rounds, "echo", "out", stderr=subprocess.DEVNULL).output == output
