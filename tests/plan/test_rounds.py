import json
import signal

import pytest

THIRD_TIME = """
    def test_third_time():
        with open("tries", "a") as tries:
            tries.write("x")
            print("try number", tries.tell())
            assert tries.tell() != 3
"""


def verdicts_by_round(result):
    return [(test["round"], test["verdict"]) for test in result.summary["tests"]]


def test_repeat_goes_on_after_a_failure_and_keeps_a_log_a_round(project):
    result = project.write({"test_a.py": THIRD_TIME}).run("--repeat", "4", "-s").expect(1)
    assert verdicts_by_round(result) == [(1, "passed"), (2, "passed"), (3, "failed"), (4, "passed")]
    for step in result.summary["steps"]:
        assert f"try number {step['round']}" in project.read(f".proctor/runs/{result.summary['id']}/{step['log']}")


@pytest.mark.needs("sh")
def test_until_fail_alone_has_no_limit(project):
    result = project.run("--until-fail", "sh", "-c", "echo >> n; test $(wc -l < n) -lt 12", command="exec").expect(1)
    assert verdicts_by_round(result)[-2:] == [(11, "passed"), (12, "failed")]


def test_until_fail_ends_where_nothing_can_fail(project):
    assert len(project.run("--until-fail").expect(5).summary["steps"]) == 1
    project.write({"test_a.py": "import pytest\ndef test_a(): pytest.skip()"})
    assert len(project.run("--until-fail").expect(10).summary["steps"]) == 1


@pytest.mark.needs("sh")
def test_a_commands_own_status_4_does_not_end_its_rounds(project):
    assert len(project.run("--repeat", "2", "sh", "-c", "exit 4", command="exec").expect(4).summary["steps"]) == 2


@pytest.mark.needs("sh")
def test_endless_rounds_end_at_the_deadline_or_a_signal(project):
    assert project.run("--until-fail", "--deadline", "1", "true", command="exec").expect(1).incidents("timeout")

    def interrupt(process):
        project.wait_for("ran")
        process.send_signal(signal.SIGINT)

    assert project.run("--until-fail", "touch", "ran", command="exec", during=interrupt).expect(2).incidents()


POLLUTED = """
    import os

    def test_messy():
        os.environ["MODE"] = "legacy"
    def test_victim(): assert "MODE" not in os.environ
    def test_broken(): assert False
"""


def test_recheck_informs_and_the_verdicts_stand(project):
    result = project.write({"test_a.py": POLLUTED}).run("--recheck").expect(1)
    assert [(test["verdict"], test.get("alone")) for test in result.summary["tests"]] == [
        ("passed", None),
        ("failed", "passed"),
        ("failed", "failed"),
    ]
    assert len(json.loads(project.read(".pytest_cache/v/cache/lastfailed"))) == 2
    assert len(list(project.path.glob(".proctor/runs/*"))) == 1


def test_recheck_spares_the_runs_coverage(project):
    project.unused_plugins.remove("pytest_cov")
    project.write({"test_a.py": POLLUTED}).run("--recheck", "--cov=test_a", "--cov-report=json").expect(1)
    covered = json.loads(project.read("coverage.json"))["files"]["test_a.py"]
    assert covered["missing_lines"] == []


@pytest.mark.needs("sh")
def test_recheck_runs_a_test_once_however_many_rounds_it_failed(project):
    result = project.run("--recheck", "--repeat", "2", "sh", "-c", "echo >> n; test $(wc -l < n) = 3", command="exec")
    assert [test["alone"] for test in result.expect(1).summary["tests"]] == ["passed", "passed"]


def test_recheck_under_unittest(project):
    module = """
        import os, unittest

        class Case(unittest.TestCase):
            def test_a(self): os.environ["MODE"] = "legacy"
            def test_b(self): self.assertNotIn("MODE", os.environ)
    """
    result = project.write({"test_a.py": module}).run("--recheck", command="unittest").expect(1)
    assert [test.get("alone") for test in result.summary["tests"]] == [None, "passed"]


def test_like_brings_the_selection_and_the_users_options_win(project):
    project.write({"test_a.py": POLLUTED})
    project.proctor("run", "-k", "messy", "--grace", "7", "--retries", "2", "--json", "ci.json").expect(0)
    result = project.run("--like", "ci.json", "--retries", "0").expect(0)
    assert list(result.verdicts) == ["test_a.py::test_messy"]
    assert "Like run" in result.output
    settings = result.summary["steps"][0]["settings"]
    assert settings["grace"] == 7
    assert "retries" not in settings
