import json

import pytest


@pytest.mark.needs("sh")
@pytest.mark.parametrize(
    ("script", "status", "verdict"),
    [("exit 0", 0, "passed"), ("exit 7", 7, "failed"), ("exit 5", 5, "failed"), ("kill -SEGV $$", 1, "crashed")],
)
def test_a_commands_end_is_its_verdict(project, script, status, verdict):
    result = project.proctor("exec", "--json", "out.json", "--", "sh", "-c", f"echo $((6 * 7)); {script}").expect(
        status
    )
    assert result.output.startswith("42\n") and f'"verdict":"{verdict}"' in project.read("out.json").replace(" ", "")


@pytest.mark.needs("linux tools")
def test_a_timeout_ends_the_whole_tree_and_names_ranks(project):
    script = "RANK=1 setsid sleep 100 & trap '' TERM; sleep 100"
    result = project.run("--timeout", "1", "--grace", "0.2", "--", "sh", "-c", script, command="exec").expect(1)
    assert list(result.verdicts.values()) == ["timeout"] and "[rank 1]" in result.output


@pytest.mark.needs("linux tools")
def test_what_a_command_leaves_is_a_leak(project):
    result = project.run("--leaks", "fail", "--", "sh", "-c", "setsid sleep 100 &", command="exec").expect(1)
    assert "sleep 100" in result.incidents("leak")[0]["detail"]


@pytest.mark.needs("sh")
def test_a_crash_is_retried_with_a_new_private_directory(project):
    project.write(
        {"tool": '#!/bin/sh\n[ -e "$CACHE/torn" ] && exit 9\ntouch "$CACHE/torn"\nmkdir once && kill -ABRT $$\nexit 0'}
    )
    result = project.run("--retries", "2", "--private", "CACHE", "./tool", command="exec").expect(0)
    assert [each["verdict"] for each in result.summary["tests"][0]["attempts"]] == ["crashed", "passed"]


def test_a_missing_program_is_named(project):
    assert "absent-tool could not be started" in project.run("absent-tool", command="exec").expect(127).output


@pytest.mark.needs("sh")
def test_the_streams_stay_apart_and_a_failure_keeps_their_ends(project):
    script = "seq 100000; echo no licence >&2; exit 3"
    project.command("sh", "-c", f"proctor exec --json out.json -- sh -c '{script}' >out 2>err").expect(3)
    assert project.read("out").split() == [str(number) for number in range(1, 100_001)]
    assert project.read("err").startswith("no licence\n")
    output = json.loads(project.read("out.json"))["tests"][0]["attempts"][0]["output"]
    assert output["stderr"] == "no licence\n"
    assert output["stdout"].endswith("99999\n100000\n")
    assert len(output["stdout"]) < 20_000


@pytest.mark.needs("sh")
def test_a_command_finds_out_that_its_reader_has_gone(project):
    project.command("sh", "-c", "proctor exec --json out.json -- seq 1000000000 | head -1").expect(0)
    assert json.loads(project.read("out.json"))["tests"][0]["attempts"][0]["signal"] == "SIGPIPE"
